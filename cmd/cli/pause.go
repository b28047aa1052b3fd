package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
)

// providerAction pauses or resumes a provider.
type providerAction func(ctx context.Context, adm *admin.Admin, by engine.Operator, provider, merchant string) (admin.PauseResult, error)

// providerCommand adds what pause and resume share.
func (a *app) providerCommand(cmd *cobra.Command, act providerAction) *cobra.Command {
	by := a.operatorFlags(cmd)
	a.jsonFlag(cmd)
	merchant := cmd.Flags().String("merchant", "", "only the payments that name this merchant's `id`")
	refuseEmpty(cmd, "merchant")
	cmd.Args, cmd.ValidArgs = takes(1), admin.BuiltInProviders()
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		adm, err := a.openAsOperator(cmd, by)
		if err != nil {
			return err
		}
		result, err := act(cmd.Context(), adm, *by, args[0], *merchant)
		pause := admin.Pause{Provider: result.Provider, Merchant: result.Merchant}
		switch {
		case err != nil:
			return err
		case a.json:
			return a.printJSON(result)
		case result.Paused && result.Changed:
			a.say("Recovery is paused for %s. To undo: %s", pause.Subject(), a.suggestResume(pause))
		case result.Paused:
			a.say("Recovery was paused for %s already.", pause.Subject())
		case result.Changed:
			a.say("Recovery has resumed for %s.", pause.Subject())
		default:
			a.say("Recovery was not paused for %s.", pause.Subject())
		}
		return nil
	}
	return cmd
}

func (a *app) suggestResume(p admin.Pause) string {
	if p.Merchant != "" {
		return a.suggest("resume", p.Provider, "--merchant", p.Merchant)
	}
	return a.suggest("resume", p.Provider)
}

func (a *app) pauseCommand() *cobra.Command {
	return a.providerCommand(&cobra.Command{
		Use:   "pause PROVIDER",
		Short: "Hold recovery for a provider",
		Long: `Keep every daemon from taking up the provider's open payments. Calls under way
finish. Checkout, callers' own retries and webhooks carry on.`,
		Example: "  payonce pause stripe --why 'outage at the provider'",
	}, func(ctx context.Context, adm *admin.Admin, by engine.Operator, provider, merchant string) (admin.PauseResult, error) {
		return adm.PauseMerchant(ctx, by, provider, merchant)
	})
}

func (a *app) resumeCommand() *cobra.Command {
	var restoredFrom time.Time
	cmd := a.providerCommand(&cobra.Command{
		Use:   "resume PROVIDER",
		Short: "Let recovery go on, after a pause or a restore from backup",
		Long: `End a pause.

A database restored from a backup has forgotten the calls made since. With
--restored-from, every open operation of the provider is first marked as possibly
sent at that time, so that recovery resends it only while the provider still
knows its key, and otherwise asks. Stripe is then searched for the payments,
captures and refunds that the backup lacks. They are kept as unclaimed, so that a
retry of their keys moves no money. The pause ends only when all that is done.`,
		Example: `  payonce resume stripe
  payonce resume stripe --restored-from 2026-03-01T02:00:00Z --why 'restored last night'`,
	}, func(ctx context.Context, adm *admin.Admin, by engine.Operator, provider, merchant string) (admin.PauseResult, error) {
		result, err := adm.Resume(ctx, admin.ResumeRequest{Operator: by, Provider: provider, Merchant: merchant, RestoredFrom: restoredFrom})
		if err == nil && !restoredFrom.IsZero() {
			a.note("Marked %d open payments as restored.", result.Marked)
			a.noteLost(result.Lost)
		}
		return result, err
	})
	cmd.Flags().Var((*timeFlag)(&restoredFrom), "restored-from", "when the backup was taken; if unsure, give an earlier time")
	return cmd
}

func (a *app) noteLost(lost *admin.Lost) {
	if lost != nil {
		a.note("Unclaimed: %d payments, and %d captures and refunds. See: %s",
			lost.Payments, lost.Operations, a.suggest("stuck", "--reason", string(engine.ReasonUnclaimed)))
		for _, merchant := range lost.Unsearched {
			a.note("The merchant %s could not be searched. Once it can, run this again with --merchant %[1]s.", merchant)
		}
	}
	if lost == nil || lost.Incomplete {
		a.note("The provider could not show all that the backup lacks. Reconcile its statements before any key is retried.")
	}
}
