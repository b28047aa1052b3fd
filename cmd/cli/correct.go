package cli

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/provider"
)

func (a *app) correctCommand() *cobra.Command {
	var (
		req  engine.CorrectRequest
		kind string
	)
	cmd := &cobra.Command{
		Use:   "correct ID --kind KIND --minor MINOR --key KEY --why REASON",
		Short: "Make a payment's books agree with the provider",
		Long: `Add to what a payment has captured, refunded or charged back, or take some off.
It moves no money, and takes your word: check the provider's dashboard first.

ID is a payment's or a review's. A review is closed with its correction, and needs
no --key. Run it again with the same key, and nothing more is posted.`,
		Example: `  payonce correct "$review" --kind capture --minor 100 --why 'the dashboard shows 51.00'
  payonce correct "$id" --kind chargeback --minor -3000 --key ticket-4414 --why 'part came back'`,
		Args:              takes(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	by, flags := a.operatorFlags(cmd), cmd.Flags()
	flags.StringVar(&kind, "kind", "", "the total to correct: capture, refund or chargeback (required)")
	flags.Var((*signedFlag)(&req.Minor), "minor", "what to add to that total, in minor `units`; negative takes some off (required)")
	flags.StringVar(&req.Key, "key", "", "names this correction, such as a ticket's number")
	flags.StringVar(&req.ProviderRef, "provider-ref", "", "the provider's `id` of what moved, so that its notice does not book it again")
	require(cmd, "kind", "minor", "why")
	a.jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := cmp.Or(checkKey(req.Key), checkPaymentOrReviewID(args[0])); err != nil {
			return err
		}
		adm, err := a.openAsOperator(cmd, by)
		if err != nil {
			return err
		}
		req.Operator, req.ID, req.Kind = *by, args[0], provider.Kind(strings.ToLower(kind))
		return a.printPayment(adm.Correct(cmd.Context(), req))
	}
	return cmd
}

// signedFlag is a whole number in decimal, which may be negative.
type signedFlag int64

func (n *signedFlag) Type() string   { return "number" }
func (n *signedFlag) String() string { return strconv.FormatInt(int64(*n), 10) }

func (n *signedFlag) Set(text string) error {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return errors.New("write a whole number, such as 1250 or -1250")
	}
	*n = signedFlag(value)
	return nil
}
