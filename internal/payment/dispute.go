package payment

import (
	"cmp"
	"slices"
	"time"

	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
)

// DisputeUnknown is the status of a dispute of which only the money is known.
const DisputeUnknown provider.DisputeStatus = "unknown"

// quietDispute is how long an open dispute stays listed without news. Not every
// provider reports the end of each.
const quietDispute = 120 * 24 * time.Hour

// DisputeNews is what an entry says of a dispute. An empty field is no news.
type DisputeNews struct {
	Ref       string                 `json:"ref,omitempty"`
	Status    provider.DisputeStatus `json:"status,omitempty"`
	Reason    string                 `json:"reason,omitempty"`
	Amount    money.Amount           `json:"amount,omitzero"`
	RespondBy time.Time              `json:"respond_by,omitzero"`
}

// Dispute is what the journal adds up to for one dispute. Its money is in
// operations of the kind chargeback.
type Dispute struct {
	No int32 // the version that opened it, which also names its lane
	DisputeNews
	Movements []Movement
	ChangedIn int32

	openedIn, closedIn int32 // the latest of each, if they were news
	heard              []provider.DisputeStatus
	reportedAt         time.Time // of the latest news of any kind
	statusAt           time.Time // of the status that stands
}

// Movement is money that a dispute took or, if negative, returned.
type Movement struct {
	ID    string // empty if the provider has not named it
	Minor int64
	In    int32
}

// ID returns the public id of one of p's disputes.
func (d *Dispute) ID(p *Payment) string { return p.ID.DisputeID(d.No) }

// Net is what the dispute has taken, all told.
func (d *Dispute) Net() (sum int64) {
	for _, m := range d.Movements {
		sum = add(sum, m.Minor)
	}
	return sum
}

// Dispute returns the dispute that a version opened, or nil.
func (p *Payment) Dispute(no int32) *Dispute {
	return p.findDispute(func(d *Dispute) bool { return d.No == no })
}

func (p *Payment) disputeWithRef(ref string) *Dispute {
	return p.findDispute(func(d *Dispute) bool { return ref != "" && d.Ref == ref })
}

func (p *Payment) lastDispute() *Dispute { return p.findDispute(func(*Dispute) bool { return true }) }

// findDispute returns the latest that matches, or nil.
func (p *Payment) findDispute(match func(*Dispute) bool) *Dispute {
	for _, d := range slices.Backward(p.Disputes) {
		if match(d) {
			return d
		}
	}
	return nil
}

// applyDispute takes in entry v. chargeback is the operation that it reports on,
// if that is one, and posted what it moved.
func (p *Payment) applyDispute(v int32, detail *Detail, chargeback *Op, posted int64) {
	was := p.Dispute(detail.InDispute)
	if was == nil && chargeback != nil { // a notice that gave only the money
		was = cmp.Or(p.Dispute(chargeback.dispute), p.disputeWithRef(chargeback.Ref))
	}
	d := &Dispute{No: v, DisputeNews: DisputeNews{Status: DisputeUnknown}}
	if p.Disputes = slices.Clone(p.Disputes); was == nil {
		p.Disputes = append(p.Disputes, d)
	} else {
		*d = *was
		d.Movements = slices.Clone(was.Movements)
		p.Disputes[slices.Index(p.Disputes, was)] = d
	}
	d.ChangedIn = v

	if chargeback != nil {
		if chargeback.dispute = d.No; was == nil {
			d.Ref, d.Reason, d.Amount = chargeback.Ref, detail.Code, p.Money(chargeback.Amount)
		}
	}
	if posted != 0 {
		d.Movements = append(d.Movements, Movement{detail.Movement, posted, v})
	} else if i := slices.IndexFunc(d.Movements, func(m Movement) bool { return m.In == detail.NamesMovement }); i >= 0 {
		d.Movements[i].ID = detail.Movement
	}
	if news := detail.Dispute; news != nil {
		d.applyNews(v, news, detail.ReportedAt)
	}
}

func (d *Dispute) applyNews(v int32, news *DisputeNews, at time.Time) {
	ended := d.Status.Ended()
	d.DisputeNews = DisputeNews{
		cmp.Or(news.Ref, d.Ref), cmp.Or(news.Status, d.Status), cmp.Or(news.Reason, d.Reason),
		cmp.Or(news.Amount, d.Amount), cmp.Or(news.RespondBy, d.RespondBy),
	}
	if d.No == v || ended && !d.Status.Ended() {
		d.openedIn = v
	}
	if news.Status.Ended() {
		d.closedIn = v
	}
	if news.Status != "" {
		d.heard, d.statusAt = append(slices.Clip(d.heard), news.Status), cmp.Or(at, d.statusAt)
	}
	if at.After(d.reportedAt) {
		d.reportedAt = at
	}
}

// planDispute keeps a dispute listed while it is open.
func (d *decision) planDispute(p *Payment, dispute *Dispute) need {
	awaitsUs := opensDispute(dispute.Status)
	switch quiet := p.Entry(dispute.ChangedIn).At.Add(quietDispute); {
	case dispute.Status.Ended() || dispute.Status == DisputeUnknown:
	case awaitsUs && d.Now.Before(dispute.RespondBy):
		return waiting(ReasonDisputeResponse, dispute.RespondBy)
	case d.Now.Before(quiet):
		return waiting(ReasonDisputeOpen, quiet)
	}
	return need{}
}
