package stripe

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/internal/stripefmt"
)

var disputeStatuses = map[string]provider.DisputeStatus{
	"warning_needs_response": provider.DisputeInquiry,
	"warning_under_review":   provider.DisputeInquiry,
	"warning_closed":         provider.DisputeClosed,
	"prevented":              provider.DisputeClosed,
	"charge_refunded":        provider.DisputeClosed, // Only on old API versions.
	"needs_response":         provider.DisputeNeedsResponse,
	"under_review":           provider.DisputeUnderReview,
	"won":                    provider.DisputeWon,
	"lost":                   provider.DisputeLost,
}

type dispute struct {
	object
	Reason   string `json:"reason"`
	Evidence struct {
		DueBy int64 `json:"due_by"`
	} `json:"evidence_details"`
	// Transactions are in the settlement currency, and negative for a withdrawal.
	Transactions []object `json:"balance_transactions"`
}

// disputeNotice takes the money from the balance transactions, never from the
// status: a dispute that is lost can still return some.
func disputeNotice(e *event) (provider.Notice, error) {
	var d dispute
	if json.Unmarshal(e.Data.Object, &d) != nil || d.ID == "" || disputeStatuses[d.Status] == "" {
		return provider.Notice{}, errMalformed
	}
	disputed, err := stripefmt.Amount(d.Amount, string(d.Currency))
	if err != nil {
		return provider.Notice{}, err
	}
	withdrawals, returns := d.split()
	if e.Type == "charge.dispute.funds_withdrawn" && len(withdrawals) == 0 || e.Type == "charge.dispute.funds_reinstated" && len(returns) == 0 {
		return provider.Notice{}, errMalformed
	}
	news := &provider.Dispute{
		Ref: string(d.ID), Status: disputeStatuses[d.Status], Reason: code(d.Reason), Amount: disputed, RespondBy: timeOf(d.Evidence.DueBy),
	}
	for _, t := range slices.Concat(withdrawals, returns) {
		m, err := d.movement(t, disputed)
		if err != nil || t.ID == "" {
			return provider.Notice{}, errMalformed
		}
		if t.Amount > 0 {
			m.Amount.Minor = -m.Amount.Minor
		}
		news.Movements = append(news.Movements, m)
	}
	if keepsMoney := len(withdrawals) > len(returns); keepsMoney && news.Status == provider.DisputeClosed {
		news.Status = provider.DisputeLost // It was prevented by paying the cardholder.
	}
	return provider.Notice{Kind: provider.Chargeback, Outcome: provider.Outcome{Status: provider.Accepted}, Dispute: news}, nil
}

// split leaves out the transactions that are only fees.
func (d *dispute) split() (withdrawals, returns []object) {
	for _, t := range d.Transactions {
		if t.Amount < 0 {
			withdrawals = append(withdrawals, t)
		} else if t.Amount > 0 {
			returns = append(returns, t)
		}
	}
	return withdrawals, returns
}

// movement gives the size of a transaction in the currency charged. Across
// currencies, only a movement of the whole disputed amount is known exactly.
func (d *dispute) movement(t object, disputed money.Amount) (m provider.Movement, err error) {
	m = provider.Movement{ID: string(t.ID), Amount: disputed}
	if t.Currency == d.Currency {
		m.Amount, err = stripefmt.Amount(max(t.Amount, -t.Amount), string(t.Currency))
		return m, err
	}
	withdrawals, returns := d.split()
	if len(withdrawals) == 0 {
		m.Inexact = true
		return m, nil
	}
	whole := withdrawals[0]
	wonBack := t.Amount > 0 && len(returns) == 1 && d.Status == "won" // At that day's rate.
	sameSize := t.Currency == whole.Currency && (t.Amount == whole.Amount || t.Amount == -whole.Amount)
	if !wonBack && !sameSize {
		share := min(math.Abs(float64(t.Amount)/float64(whole.Amount)), 1)
		m.Amount.Minor, m.Inexact = int64(math.Round(share*float64(disputed.Minor))), true
	}
	return m, nil
}
