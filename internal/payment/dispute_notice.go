package payment

import (
	"cmp"
	"slices"
	"time"

	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// parts splits a notice into facts that are each booked by one entry. A dispute
// is opened first and ended last, so that its events show its money.
func parts(n provider.Notice) []provider.Notice {
	if n.Dispute == nil || n.Status != provider.Accepted {
		return []provider.Notice{n}
	}
	news := *n.Dispute
	news.Movements = nil
	opening, ending := n, n
	opening.Dispute, ending.Dispute = new(news), &news
	if news.Status.Ended() {
		opening.Dispute.Status = ""
	}
	all := []provider.Notice{opening}
	for _, m := range n.Dispute.Movements {
		part := n
		part.Dispute = &provider.Dispute{Ref: news.Ref, Amount: news.Amount, Movements: []provider.Movement{m}}
		if part.Status, part.Ref, part.Amount = provider.Succeeded, m.ID, m.Amount; m.Amount.Minor < 0 {
			part.Status, part.Amount.Minor = provider.TakenBack, -m.Amount.Minor
		}
		all = append(all, part)
	}
	return append(all, ending)
}

// matchDispute handles one of the [parts] of a dispute's notice.
func (d *decision) matchDispute(n *provider.Notice, r report) verdict {
	dispute := d.p.disputeOf(n.Dispute)
	if len(n.Dispute.Movements) > 0 {
		return d.matchMovement(dispute, n, r)
	}
	change := draft{Entry: Entry{KeyID: d.p.ID, Detail: &Detail{ReportedAt: n.At}}}
	known := &Dispute{}
	if dispute != nil {
		known, change.Detail.InDispute = dispute, dispute.No
	} else if len(d.p.Disputes) >= maxOperations {
		return contradiction(ReasonConflictingReport, "the provider reports more disputes than a payment can have")
	}
	news := known.news(n.Dispute, n.At)
	change.Detail.Dispute = &news
	return verdict{commit: dispute == nil || news != DisputeNews{}, draft: change}
}

// disputeOf returns the dispute that a notice speaks of, or nil for a new one.
// Where either lacks the provider's reference, the amount decides.
func (p *Payment) disputeOf(said *provider.Dispute) *Dispute {
	unnamed := func(d *Dispute) bool { return said.Ref == "" || d.Ref == "" || d.Ref == p.Auth().Ref }
	return cmp.Or(p.disputeWithRef(said.Ref), p.findDispute(func(d *Dispute) bool {
		return unnamed(d) && (d.Amount == said.Amount || said.Amount.Minor == 0 || d.Amount.Minor == 0)
	}), p.findDispute(func(d *Dispute) bool {
		isOfAPart := said.Ref == "" && isLess(said.Amount, d.Amount) && !opensDispute(said.Status)
		return isOfAPart || d.mayBePartOf(said)
	}))
}

// mayBePartOf reports whether all that we have heard of d may be of a part of a larger
// dispute, such as its return, which has overtaken the notice that opens it.
func (d *Dispute) mayBePartOf(said *provider.Dispute) bool {
	heardOnlyLaterStages := len(d.heard) > 0 && !slices.ContainsFunc(d.heard, opensDispute)
	return d.Ref == "" && isLess(d.Amount, said.Amount) && heardOnlyLaterStages
}

func isLess(a, b money.Amount) bool { return a.Currency == b.Currency && a.Minor < b.Minor }

func opensDispute(status provider.DisputeStatus) bool {
	return status == provider.DisputeInquiry || status == provider.DisputeNeedsResponse
}

// news returns what is new in what the provider said at a time.
func (d *Dispute) news(said *provider.Dispute, at time.Time) (news DisputeNews) {
	if said.Ref != d.Ref {
		news.Ref = said.Ref
	}
	if d.Reason == "" {
		news.Reason = said.Reason
	}
	if d.Amount.Minor == 0 || d.mayBePartOf(said) {
		news.Amount = said.Amount
	}
	inquiryIsOver := said.Status == provider.DisputeInquiry && disputeStages[d.Status] >= disputeStages[provider.DisputeNeedsResponse]
	if !said.RespondBy.Equal(d.RespondBy) && (d.RespondBy.IsZero() || at.After(d.reportedAt)) && !inquiryIsOver {
		news.RespondBy = said.RespondBy
	}
	if d.movesOn(said.Status, at.After(d.statusAt)) {
		news.Status = said.Status
	}
	return news
}

// disputeStages are in the order in which a dispute goes through them.
var disputeStages = map[provider.DisputeStatus]int{
	provider.DisputeInquiry: 1, provider.DisputeClosed: 2, provider.DisputeNeedsResponse: 3, provider.DisputeUnderReview: 4,
	provider.DisputeWon: 5, provider.DisputeLost: 5,
}

// movesOn reports whether a status follows the present one. Notices come in any
// order, and a repeat may bear a later time, so the stage counts first.
func (d *Dispute) movesOn(to provider.DisputeStatus, isLater bool) bool {
	from := disputeStages[d.Status]
	switch {
	case to.Ended() && d.isTakenAgain():
		return to == provider.DisputeLost && d.Status != to
	case to == "" || slices.Contains(d.heard, to):
		return false
	case d.Status == provider.DisputeClosed && !to.Ended(): // a closed inquiry can become a chargeback
		return isLater && to != provider.DisputeInquiry
	case to == provider.DisputeClosed && from > disputeStages[to]: // a chargeback can be prevented, unless it has the money
		return isLater && !d.Status.Ended() && d.Net() <= 0
	}
	return disputeStages[to] > from || disputeStages[to] == from && isLater
}

// isTakenAgain reports whether a second chargeback has the money, which outdates any win.
func (d *Dispute) isTakenAgain() bool {
	returns := func(m Movement) bool { return m.Minor < 0 }
	return d.Net() > 0 && len(slices.DeleteFunc(slices.Clone(d.Movements), returns)) > 1
}

// matchMovement books one movement of a dispute, once.
func (d *decision) matchMovement(dispute *Dispute, n *provider.Notice, r report) verdict {
	p, said, amount := d.p, n.Dispute.Movements[0], n.Amount
	isReturn := n.Status == provider.TakenBack
	booked := p.findDispute(func(d *Dispute) bool {
		return slices.ContainsFunc(d.Movements, func(m Movement) bool { return m.ID == said.ID })
	})
	if booked != nil {
		return verdict{}
	}
	if dispute = cmp.Or(dispute, p.lastDispute()); dispute == nil {
		return notYet
	}
	var v verdict
	switch unnamed := dispute.unnamed(said); {
	case unnamed != 0 && amount.Currency == p.Amount.Currency:
		v = committing(draft{Entry: Entry{KeyID: p.ID, Detail: &Detail{NamesMovement: unnamed}}})
	case said.Inexact && !r.byOperator || amount.Currency != p.Amount.Currency:
		v = contradiction(ReasonInexactMovement, "a dispute moved about %s, and the amount in %s cannot be derived exactly", said.Amount, p.Amount.Currency)
		v.isEvidence = true
		return v
	case isReturn && amount.Minor > p.Totals.ChargedBack: // it overtook what it returns
		return notYet
	case isReturn:
		v = committing(p.draftReturn(dispute, amount.Minor))
	default:
		r.Ref, r.Amount = cmp.Or(dispute.Ref, p.Auth().Ref, said.ID), amount
		if v = d.matchExternal(&provider.Notice{Kind: provider.Chargeback, Outcome: r.Outcome}, r); !v.commit {
			return v
		}
	}
	v.draft.detail().InDispute, v.draft.detail().Movement = dispute.No, said.ID
	return v
}

// unnamed returns the version that booked a movement before the provider named
// it, as from a statement or in format 1, or 0.
func (d *Dispute) unnamed(said provider.Movement) int32 {
	for i, m := range d.Movements {
		if isTooEarly := said.Again && i == 0; m.ID == "" && m.Minor == said.Amount.Minor && !isTooEarly {
			return m.In
		}
	}
	return 0
}

// draftReturn takes back the chargeback of that very amount if there is one.
func (p *Payment) draftReturn(dispute *Dispute, minor int64) draft {
	whole := p.find(func(o *Op) bool {
		return o.dispute == dispute.No && o.Status == states.OpSucceeded && o.Amount == minor
	})
	if whole != nil {
		return update(whole, states.OpTakenBack)
	}
	return p.recordReturn(provider.Chargeback, minor, cmp.Or(dispute.Ref, p.Auth().Ref))
}
