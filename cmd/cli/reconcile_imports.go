package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/lists"
	"github.com/payonce/payonce/reconcile"
)

func (a *app) importsCommand() *cobra.Command {
	var limit, before int
	cmd := &cobra.Command{
		Use:     "imports [ID]",
		Short:   "List the imports, newest first, or show one",
		Example: "  payonce reconcile imports\n  payonce reconcile imports 12",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.reading(func(ctx context.Context, eng *engine.Engine, args []string) error {
			if len(args) == 1 {
				return a.showImport(ctx, eng, args[0])
			}
			if limit < 1 || limit > reconcile.MaxImports {
				return badUsage("--limit must be from 1 to %d", reconcile.MaxImports)
			}
			imports, err := reconcile.Imports(ctx, eng, int64(before), limit)
			if err != nil {
				return err
			}
			if len(imports) == limit {
				defer a.note("There may be more: repeat this with --before %d", imports[limit-1].ID)
			}
			header := []string{"ID", "STATE", "AT", "WHO", "FILE", "LINES", "POSTED", "OPENED"}
			return printList(a, imports, header, func(m reconcile.Import) []string {
				return []string{fmt.Sprint(m.ID), string(m.State), timestamp(m.At), m.Who, m.Name, strconv.Itoa(m.Lines), postedBy(&m), strconv.Itoa(m.Opened)}
			})
		}),
	}
	a.jsonFlag(cmd)
	countVar(cmd.Flags(), &limit, "limit", 50, "list this many at most")
	countVar(cmd.Flags(), &before, "before", 0, "list only those with a lower `id`")
	return cmd
}

func postedBy(m *reconcile.Import) string {
	totals := lists.Map(m.Posted, func(t reconcile.ImportTotal) string { return fmt.Sprintf("%d %s (%s)", t.Entries, t.Kind, t.Amount) })
	return cmp.Or(strings.Join(totals, ", "), "nothing")
}

func (a *app) importID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, badUsage("%.40q is not an import's number: %s lists them", text, a.suggest("reconcile", "imports"))
	}
	return id, nil
}

func (a *app) showImport(ctx context.Context, eng *engine.Engine, text string) error {
	id, err := a.importID(text)
	if err != nil {
		return err
	}
	m, findings, err := reconcile.ImportByID(ctx, eng, id)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			*reconcile.Import
			Findings []reconcile.ImportFinding `json:"findings"`
		}{m, findings})
	}
	a.say("Import %d is %s: %s, %s, with %d lines", m.ID, m.State, m.Name, m.Format, m.Lines)
	a.say("SHA-256: %s", m.Hash)
	a.say("Read by %s at %s.", m.Who, timestamp(m.At))
	if m.Why != "" {
		a.say("Reason: %s", m.Why)
	}
	if m.ConfirmedBy != "" {
		a.say("Confirmed by %s.", m.ConfirmedBy)
	}
	if m.UndoneBy != "" {
		a.say("Undone by %s at %s: %s", m.UndoneBy, timestamp(m.UndoneAt), m.UndoneWhy)
	}
	for _, check := range m.Skipped {
		a.say("Not checked: whether %s. Reconcile the file again to see what would let it be.", admin.CheckTitle(check))
	}
	a.say("Posted: %s. Reviews opened: %d.", postedBy(m), m.Opened)
	return a.printImportFindings(findings)
}

func (a *app) printImportFindings(findings []reconcile.ImportFinding) error {
	if len(findings) == 0 {
		return nil
	}
	return a.table([]string{"KIND", "PAYMENT", "REVIEW", "STATE", "DETAIL"}, lists.Map(findings, func(f reconcile.ImportFinding) []string {
		return []string{string(f.Kind), f.PaymentID, f.ReviewID, string(f.Review), f.Detail}
	}))
}

// changingBooks makes cmd one that needs --why, and one argument.
func (a *app) changingBooks(cmd *cobra.Command, act func(context.Context, *engine.Engine, engine.Operator, string) error) *cobra.Command {
	by := a.operatorFlags(cmd)
	require(cmd, "why")
	cmd.Args = takes(1)
	cmd.RunE = a.reading(func(ctx context.Context, eng *engine.Engine, args []string) error {
		if err := checkWhy(by.Why); err != nil {
			return err
		}
		return act(ctx, eng, *by, args[0])
	})
	return cmd
}

func (a *app) undoCommand() *cobra.Command {
	cmd := a.changingBooks(&cobra.Command{
		Use:   "undo ID",
		Short: "Take an import back",
		Long: `Reverse the ledger entries that only this import holds, and withdraw the reviews
that no longer hold. Its file can then be read again.

It changes no payment. It lists what the import settled, for you to check.`,
		Example: "  payonce reconcile undo 12 --why 'the wrong month'",
	}, func(ctx context.Context, eng *engine.Engine, by engine.Operator, text string) error {
		id, err := a.importID(text)
		if err != nil {
			return err
		}
		undone, err := admin.New(eng).UndoImport(ctx, by, id)
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(undone)
		}
		if undone.Replayed {
			a.say("Import %d (%s) was undone already, by %s. Nothing was done.", id, undone.Import.Name, undone.Import.UndoneBy)
			return nil
		}
		a.say("Import %d (%s) is undone. New ledger entries: %d. Reviews withdrawn: %d.", id, undone.Import.Name, undone.Entries, undone.Withdrawn)
		if len(undone.Settled) > 0 {
			a.say("These may have changed their payments, which stay as they are:")
		}
		err = a.printImportFindings(undone.Settled)
		a.printFindings(undone.Findings)
		return err
	})
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) acceptCommand() *cobra.Command {
	return a.changingBooks(&cobra.Command{
		Use:     "accept REVIEW",
		Short:   "Book a bank's entry as the payout that a review proposes",
		Example: "  payonce reconcile accept rev_… --why 'the bank confirms the sender'",
	}, func(ctx context.Context, eng *engine.Engine, by engine.Operator, review string) error {
		err := reconcile.Accept(ctx, eng, review, by)
		if err == nil {
			a.say("The payout is booked as arrived.")
		}
		return err
	})
}
