package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/internal/lists"
	"github.com/payonce/payonce/internal/sheet"
	"github.com/payonce/payonce/ledger"
)

func (a *app) closeCommand(filter *ledger.Filter) *cobra.Command {
	var month string
	cmd := &cobra.Command{
		Use:   "close",
		Short: "Show a month for each provider and currency, with what is unreconciled",
		Long: `Show what each provider held at the start and the end of a month in UTC, what moved
in between, and what is not reconciled. It locks nothing, and can be run again.`,
		Example: "  payonce ledger close --month 2026-03\n  payonce ledger close --month 2026-03 --csv > march.csv",
		Args:    cobra.NoArgs,
	}
	asCSV := a.csvFlag(cmd)
	cmd.Flags().StringVar(&month, "month", "", "the month, such as 2026-03")
	require(cmd, "month")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		start, err := time.Parse("2006-01", month)
		if err != nil {
			return badUsage("--month %.40q is not a month such as 2026-03", month)
		}
		for _, name := range []string{"from", "as-of", "account"} {
			if cmd.Flags().Changed(name) {
				return badUsage("--%s does not go with a month's end, which takes --provider and --currency", name)
			}
		}
		eng, err := a.openBooks(cmd.Context(), filter.Provider)
		if err != nil {
			return err
		}
		end, err := ledger.Close(cmd.Context(), eng, start, *filter)
		switch {
		case err != nil:
			return err
		case a.json:
			return a.printJSON(end)
		case !*asCSV:
			return a.printMonthEnd(month, end)
		}
		a.sayUnreconciled(a.note, end)
		return sheet.WriteMonth(a.stdout, end)
	}
	return cmd
}

// printMonthEnd gives each provider and currency a column, with its figures aligned.
func (a *app) printMonthEnd(month string, end *ledger.MonthEnd) error {
	const names = 2 // provider and currency
	header := []string{month}
	lines := lists.Map(sheet.MonthColumns[names:], func(name string) []string { return []string{strings.ReplaceAll(name, "_", " ")} })
	for _, row := range end.Rows {
		title, cells := cmp.Or(row.Provider, "(no provider)")+" "+row.Currency, sheet.MonthCells(row)[names:]
		width := len(title)
		for _, cell := range cells {
			width = max(width, len(cell))
		}
		header = append(header, fmt.Sprintf("%*s", width, title))
		for i, cell := range cells {
			lines[i] = append(lines[i], fmt.Sprintf("%*s", width, cell))
		}
	}
	if len(end.Rows) == 0 {
		a.say("No entries match.")
	} else if err := a.table(header, lines); err != nil {
		return err
	}
	a.sayUnreconciled(a.say, end)
	return nil
}

func (a *app) sayUnreconciled(say func(string, ...any), end *ledger.MonthEnd) {
	if end.Reconciled() {
		say("Statements cover the month's sales and refunds, its payouts have arrived, and no review is open.")
		return
	}
	say("Unreconciled:")
	for _, row := range end.Rows {
		if row.Unchecked.Minor != 0 {
			say("  No statement covers %s of sales and refunds at %s.", row.Unchecked, row.Provider)
		}
		if row.NotAtBank.Minor != 0 {
			say("  No bank statement shows %s of payouts.", row.NotAtBank)
		}
		if row.NegativePayouts.Minor != 0 {
			say("  No bank statement shows %s of negative payouts.", row.NegativePayouts)
		}
	}
	if len(end.Reviews) > 0 {
		say("  Open reviews: %s. See %s", tallied(end.Reviews), a.suggest("stuck"))
	}
	if ids := lists.Map(end.UnpostedImports, func(id int64) string { return fmt.Sprint(id) }); len(ids) > 0 {
		say("  Imports that are held or unfinished: %s. See %s", strings.Join(ids, ", "), a.suggest("reconcile", "imports"))
	}
	if ids := lists.Map(end.IncompleteImports, func(id int64) string { return fmt.Sprint(id) }); len(ids) > 0 {
		say("  Imports that skipped a check: %s. See %s", strings.Join(ids, ", "), a.suggest("reconcile", "imports", ids[0]))
	}
}
