package console

import (
	"bytes"
	"cmp"
	"time"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/internal/sheet"
	"github.com/payonce/payonce/ledger"
	"github.com/payonce/payonce/money"
)

// ledgerFilter is what the URL selects of the ledger, which is the whole installation's.
func (v *visit) ledgerFilter() (f ledger.Filter, err error) {
	v.readFilters()
	f.Provider, f.Mode = v.Param("provider"), ledger.Mode(v.Param("mode"))
	if f.Provider != "" {
		err = v.admin.CheckProvider(v.ctx, f.Provider)
	}
	return f, err
}

func (v *visit) balances() error {
	filter, err := v.ledgerFilter()
	if err == nil {
		filter.Before, err = v.time("until")
	}
	var balances []ledger.Balance
	if err == nil {
		balances, err = ledger.Balances(v.ctx, v.c.eng, filter)
	}
	if err != nil && !v.blameFilter(err) {
		return err
	}
	byCurrency := map[string][]ledger.Balance{}
	for _, b := range balances {
		byCurrency[b.Balance.Currency] = append(byCurrency[b.Balance.Currency], b)
	}
	return v.render("balances", "Books", byCurrency)
}

const monthLayout = "2006-01"

type monthPage struct {
	*ledger.MonthEnd
	Month string
}

func (v *visit) month() error {
	page := monthPage{Month: cmp.Or(v.Param("month"), v.Now.Format(monthLayout))}
	filter, err := v.ledgerFilter()
	start, unreadable := time.Parse(monthLayout, page.Month)
	if unreadable != nil {
		err = badField("month", "must be one such as 2026-03")
	}
	if err == nil {
		page.MonthEnd, err = ledger.Close(v.ctx, v.c.eng, start, filter)
	}
	if err != nil && !v.blameFilter(err) {
		return err
	}
	if err != nil || v.Param("format") != "csv" {
		return v.render("month", "Books", page)
	}
	var file bytes.Buffer
	if err := sheet.WriteMonth(&file, page.MonthEnd); err != nil {
		return err
	}
	return v.download("month-"+start.Format(monthLayout)+".csv", &file)
}

// monthLine is one figure, for each provider and currency.
type monthLine struct {
	Title   string
	Total   bool
	Amounts []money.Amount
}

func (p monthPage) Lines() []monthLine {
	lines := []monthLine{
		{Title: "Opening balance", Total: true}, {Title: "Sales"}, {Title: "Refunds"}, {Title: "Disputes"}, {Title: "Fees"},
		{Title: "Other systems"}, {Title: "Adjustments"}, {Title: "Payouts"}, {Title: "Closing balance", Total: true},
		{Title: "In transit to the bank"}, {Title: "Not on a bank statement"}, {Title: "Not covered by a statement"}, {Title: "In question"},
	}
	for _, r := range p.Rows {
		for i, figure := range []money.Amount{
			r.Opening, r.Sales, r.Refunds, r.Disputes, r.Fees, r.OtherSystems, r.Adjustments, r.Payouts, r.Closing,
			r.InTransit, r.NotAtBank, r.Unchecked, r.InQuestion,
		} {
			lines[i].Amounts = append(lines[i].Amounts, figure)
		}
	}
	return lines
}

func (v *visit) findings() error {
	page, err := v.openItems(admin.Filter{Reasons: admin.StatementReasons()})
	if err != nil {
		return err
	}
	return v.render("findings", "Books", page)
}
