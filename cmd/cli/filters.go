package cli

import (
	"github.com/spf13/cobra"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
)

// filterFlags gives cmd the filters of stuck. The result reads them.
func filterFlags(cmd *cobra.Command) func() (filter admin.Filter, given bool) {
	var f admin.Filter
	flags := cmd.Flags()
	reasons := flags.StringSlice("reason", nil, "only these `reasons`, separated by commas")
	flags.StringVar(&f.Provider, "provider", "", "only this provider's, by `name`")
	flags.StringVar(&f.Merchant, "merchant", "", "only the payments that name this merchant's `id`")
	account := accountFlag(cmd)
	flags.Var((*durationFlag)(&f.OlderThan), "older-than", "only what has been open this long, such as 15m or 2d")
	refuseEmpty(cmd, "reason", "provider", "merchant")
	completeFlag(cmd, "reason", admin.Reasons())
	completeFlag(cmd, "provider", admin.BuiltInProviders())
	return func() (admin.Filter, bool) {
		f.Reasons = nil
		for _, reason := range *reasons {
			f.Reasons = append(f.Reasons, engine.Reason(reason))
		}
		if name, all := account(); !all {
			f.Account = &name
		}
		return f, len(f.Reasons) > 0 || f.Provider != "" || f.Merchant != "" || f.Account != nil || flags.Changed("older-than")
	}
}

// accountFlag gives cmd --account. The empty account is one like any other, so
// only leaving the flag out means all.
func accountFlag(cmd *cobra.Command) func() (account string, all bool) {
	account := cmd.Flags().String("account", "", "only this account's; '' is the default account")
	return func() (string, bool) { return *account, !cmd.Flags().Changed("account") }
}
