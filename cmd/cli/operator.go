package cli

import (
	"cmp"
	"context"
	"os/user"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
)

// operatorFlags gives cmd --who and --why, which fill in the result.
func (a *app) operatorFlags(cmd *cobra.Command) *engine.Operator {
	by := new(engine.Operator)
	cmd.Flags().StringVar(&by.Who, "who", a.osUser(), "the person acting, for the audit log")
	cmd.Flags().StringVar(&by.Why, "why", "", "the reason, for the audit log")
	return by
}

// osUser names the person behind sudo, rather than the account that they became.
func (a *app) osUser() string {
	name := a.getenv("USER")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return cmp.Or(a.getenv("SUDO_USER"), name, "unknown")
}

// openAsOperator returns the operators' API with whichever providers are on. The
// engine names one that a payment lacks.
func (a *app) openAsOperator(cmd *cobra.Command, by *engine.Operator) (*admin.Admin, error) {
	if err := checkWhy(by.Why); err != nil {
		return nil, err
	}
	if !cmd.Flags().Changed("log-level") {
		a.log = a.log.Level(zerolog.ErrorLevel) // the output names each failed call already
	}
	eng, err := a.openActor(cmd.Context())
	if err != nil {
		return nil, err
	}
	return admin.New(eng), nil
}

// openActor returns an engine with the shop's hook, and whichever providers are on.
func (a *app) openActor(ctx context.Context) (*engine.Engine, error) {
	providers, err := a.providers()
	if err != nil {
		return nil, err
	}
	return a.startEngine(ctx, engine.Config{
		Providers: providers, WithoutProviders: true, OnComplete: a.cfg.OnComplete, HookName: a.cfg.HookName,
	})
}

// checkPaymentIDs tells someone who gave a key or an order how to find the id.
func checkPaymentIDs(ids ...string) error {
	for _, id := range ids {
		if !admin.IsPaymentID(id) {
			return badUsage("%.80q is not a payment's id, which starts with pay_: 'payonce show' finds it from a key or an order", id)
		}
	}
	return nil
}

func checkPaymentOrReviewID(id string) error {
	if admin.IsReviewID(id) {
		return nil
	}
	return checkPaymentIDs(id)
}

func checkKey(key string) error {
	if key == standInKey {
		return badUsage("--key %s is a stand-in: give a key of your own, such as a ticket's number", key)
	}
	return nil
}

func checkWhy(why string) error {
	if why == standInReason {
		return badUsage("--why %s is a stand-in: say what you checked, or why you act", why)
	}
	return nil
}
