package payment

import (
	"time"

	"github.com/payonce/payonce/internal/pace"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// Fate is what has become of a notice. Of its parts' fates, the greatest counts.
type Fate uint8

// The fates of a notice.
const (
	NoticeUntried   Fate = iota
	NoticeApplied        // it is in the books, now or from before
	NoticeListed         // it contradicts the books, and has a review
	NoticeEarly          // something else must be learnt first
	NoticeUnmatched      // it names no payment of ours, or not yet
)

const (
	// unmatchedPatience is how long a notice that names no payment is tried
	// again. The payment may be about to learn its reference, or be restored.
	unmatchedPatience = 72 * time.Hour
	// earlyPatience is how long a notice may wait before it is listed as well.
	earlyPatience = time.Hour
)

// RetryIn returns when to try a notice of this age again, or 0 if it needs nothing more.
// Patience is judged by its age when this try fell due: after an outage its
// payment is overdue too, and has yet to learn its reference.
func (f Fate) RetryIn(age, ageWhenDue time.Duration) time.Duration {
	if f == NoticeApplied || f == NoticeListed || f == NoticeUnmatched && ageWhenDue > unmatchedPatience {
		return 0
	}
	return min(max(age, pace.FirstBackoff), time.Hour)
}

// ApplyNotice books what a provider has reported unasked. What cannot be booked
// yet is noted as evidence, and what contradicts the books is listed.
type ApplyNotice struct {
	provider.Notice
	// Age is how long ago it was received.
	Age time.Duration
	// ByOperator says that a person has chosen to book it.
	ByOperator bool

	part int // how many of its parts are dealt with
}

func (c ApplyNotice) decide(d *decision) (_ Move, decided bool) {
	if d.Provider == nil {
		return d.refuse(d.p.LacksProvider()), true
	}
	for all := parts(c.Notice); c.part < len(all); c.part++ {
		n := all[c.part]
		v := d.match(n, c.ByOperator)
		noted := d.p.noted(&n)
		if noted != nil && noted.dismissed && !v.commit {
			v = verdict{}
		}
		if stillPending := n.Status == provider.Accepted && n.Dispute == nil; v.later && v.review == "" && c.Age > earlyPatience && !stillPending {
			v.review, v.detail = ReasonNoticeUnapplied, "the provider reports a "+describe(&n)+", which cannot be booked yet"
		}
		d.in.Command = c
		if review := d.reviewFor(v, n, nil); review != nil && !c.ByOperator {
			if v.later { // even if it fits a moment later: only its retry closes this review
				d.in.Notice = NoticeEarly
			}
			return d.openReview(review), true
		}
		d.in.Notice = max(d.in.Notice, v.fate())
		if v.isEvidence && noted == nil && !c.ByOperator && len(d.p.evidence) < maxOperations {
			n.Method = nil // personal data
			v = committing(draft{Entry: Entry{Detail: &Detail{Evidence: new(n)}}})
		}
		if v = v.clearing(noted); v.commit {
			if !v.again {
				c.part++
			}
			d.in.Command, d.in.Lane = c, d.p.laneOf(&v.draft)
			return d.commit(v.draft), true
		}
	}
	if d.in.Command = nil; c.Dispute != nil {
		d.in.Lane = MainLane
	}
	if d.in.Role == RoleRecorder && !d.in.Wrote {
		return d.answer(), true
	}
	return Move{}, false
}

func (v verdict) fate() Fate {
	switch {
	case v.later:
		return NoticeEarly
	case v.review != "" && !v.commit:
		return NoticeListed
	}
	return NoticeApplied
}

func describe(n *provider.Notice) string {
	text := string(n.Kind)
	if n.Amount.Minor != 0 {
		text += " of " + n.Amount.String()
	}
	return text + " as " + string(n.Status)
}

// match finds the operation that a notice speaks of, and applies its outcome.
func (d *decision) match(n provider.Notice, byOperator bool) verdict {
	p, auth := d.p, d.p.Auth()
	r := report{Outcome: n.Outcome, at: n.At, first: n.First, mayRepeat: n.MayRepeat, byOperator: byOperator}
	o := d.opWithKey(&n)
	ofAnotherPayment := n.PaymentRef != "" && auth.Ref != "" && n.PaymentRef != auth.Ref
	switch {
	case n.Kind == provider.Unrecognised:
		return contradiction(ReasonUnrecognisedNotice, "the provider sent an event that could not be understood: %s", n.Code)
	case n.Kind == provider.Authorise && n.Unconfirmed && !byOperator:
		return verdict{later: !p.Knows(&n)}
	case ofAnotherPayment && p.surplus(n.PaymentRef) != nil:
		if n.Kind != provider.Refund && n.Kind != provider.Chargeback {
			return verdict{}
		}
	case ofAnotherPayment && (o == nil || o.Kind != provider.Void):
		return d.secondPayment(&n, r)
	case n.Kind == provider.Void && o == nil && p.collected() && auth.Open() && n.PaymentRef != auth.Ref:
		return verdict{} // the end of one attempt
	}
	switch {
	case n.Dispute != nil:
		return d.matchDispute(&n, r)
	case n.Kind == provider.Authorise:
		return d.applyOutcome(p, auth, r)
	case n.Closing || n.Total.Minor != 0:
		return d.matchTotal(&n, o, r)
	case o == nil && n.Ref != "":
		o = p.withRef(&n)
	}
	if o != nil {
		return d.applyOutcome(p, o, r)
	}
	if n.Kind == provider.Increase {
		return d.matchIncrease(&n, r)
	}
	return d.matchUnnamed(&n, r)
}

// opWithKey returns the operation whose derived key a notice carries, or nil.
func (d *decision) opWithKey(n *provider.Notice) *Op {
	key := keyOf(n)
	if key == "" {
		return nil
	}
	return d.p.find(func(o *Op) bool {
		return o.Kind == n.Kind && !o.Merged && d.derivedKey(o) == key && !d.movedApart(o, n)
	})
}

// movedApart reports whether a notice is of other money than an operation with its
// key has booked: the provider ran the key twice, or o was matched by its amount
// with a notice of staff's. A reference that a person typed proves nothing.
func (d *decision) movedApart(o *Op, n *provider.Notice) bool {
	refsDiffer := d.refNamesOne(o) && o.Ref != "" && n.Ref != "" && o.Ref != n.Ref
	return refsDiffer && !o.Open() && d.p.Entry(o.closedIn).detail().Note == ""
}

func keyOf(n *provider.Notice) string {
	if n.Key != "" {
		return n.Key
	}
	return n.RequestKey
}

// Knows reports whether an unconfirmed notice can be applied without asking the
// provider, or has nothing to add.
func (p *Payment) Knows(n *provider.Notice) bool {
	if n.Kind == provider.Authorise {
		awaitsToken := p.Intents[0].Request.SaveMethod && p.Method.Token == ""
		return p.Auth().Status == states.OpSucceeded && !awaitsToken
	}
	return p.withRef(n) != nil
}

// withRef returns the operation that a notice's reference names, or nil.
// Several captures can share a reference, so the amount is tried too.
func (p *Payment) withRef(n *provider.Notice) *Op {
	named := func(o *Op) bool { return o.Kind == n.Kind && o.Ref == n.Ref && !o.Returns }
	if o := p.find(func(o *Op) bool { return named(o) && o.Amount == n.Amount.Minor }); o != nil {
		return o
	}
	return p.find(named)
}

// matchUnnamed handles a notice that names no operation that we know. It may be
// of one whose reply we lack, or else it is of somebody else's.
func (d *decision) matchUnnamed(n *provider.Notice, r report) verdict {
	p := d.p
	mayBeOurs := p.find(func(o *Op) bool {
		lacksReply := o.Kind == n.Kind && o.AtProvider() && o.Ref == ""
		fits := o.Amount == n.Amount.Minor || n.Amount.Minor == 0 || o.Kind == provider.Void
		return lacksReply && fits && n.Key == "" && !d.outlastsLookUps(o, n)
	})
	switch {
	case n.Kind == provider.Void && n.Status == provider.Succeeded:
		if void := p.openOp(provider.Void); void.AtProvider() { // whoever cancelled it, the hold is gone
			return d.applyOutcome(p, void, report{Outcome: provider.Outcome{Status: provider.Succeeded}, at: n.At})
		}
		return p.lapsed(p.Auth(), states.Void).dated(n.At)
	case mayBeOurs != nil && !r.byOperator:
		if d.canLearnRef(mayBeOurs) || n.Amount.Minor == 0 && n.Kind != provider.Void {
			return verdict{later: true, isEvidence: n.Status == provider.TakenBack}
		}
		return d.applyOutcome(p, mayBeOurs, r)
	case n.Kind == provider.Refund && n.Status == provider.Accepted && n.Recovered: // it reserves its amount, and is looked up
		r.at = time.Time{}
	case n.Kind == provider.Refund && n.Status == provider.Accepted:
		return notYet // staff's refund is on its way
	case n.Kind == provider.Void || n.Status != provider.Succeeded && n.Status != provider.TakenBack:
		return verdict{}
	case n.Unconfirmed && !r.byOperator:
		return notYet
	}
	return d.matchExternal(n, r)
}

// outlastsLookUps reports whether a refund is somebody else's, since look-ups would
// have shown by now that it is o. Should one still do so, the two are merged.
func (d *decision) outlastsLookUps(o *Op, n *provider.Notice) bool {
	mayLandAnyTime := o.unknown() && !o.canBeAbsent()
	staysUnknown := d.Provider.CanLook && o.Kind == provider.Refund && mayLandAnyTime && !d.canResend(d.p, o)
	return staysUnknown && n.Ref != "" && !n.At.IsZero() && d.Now.Sub(n.At) > earlyPatience
}

// canLearnRef reports whether a resend or a look-up will tell which notice is an
// operation's. Only without them does the amount decide.
func (d *decision) canLearnRef(o *Op) bool { return d.Provider.CanLook || d.canResend(d.p, o) }

// matchTotal handles a capture notice that gives the total of all captures,
// where only that tells one from another. ours is the one with its key, if any.
func (d *decision) matchTotal(n *provider.Notice, ours *Op, r report) verdict {
	p := d.p
	total, captured, open := n.Total, p.Money(p.Totals.Captured), p.openOp(provider.Capture)
	if n.Closing {
		total = n.Amount
	}
	r.Amount = total
	r.Amount.Minor -= p.drawnInAll()
	otherCurrency := total.Currency != "" && total.Currency != captured.Currency
	switch {
	case open == nil && (otherCurrency || n.Closing && total.Currency != "" && total.Minor < captured.Minor):
		return contradiction(ReasonConflictingReport, "the provider reports %s captured in all, not %s", total, captured)
	case n.Closing && total.Minor == 0: // it cannot both have succeeded and have taken nothing
		return contradiction(ReasonConflictingReport, "the provider reports that the payment is captured, with no amount")
	case r.Amount.Minor <= 0 && n.Closing:
		return p.lapsed(p.Auth(), states.Expire).dated(r.at)
	case r.Amount.Minor <= 0:
		return verdict{}
	case open != nil && open == ours && r.Amount.Minor > open.Amount && p.Intents[0].Request.MultiCapture:
		r.Amount.Minor = open.Amount // the rest is somebody else's
		v := d.applyOutcome(p, open, r)
		v.again = true
		return v
	case open != nil && (open == ours || n.Closing && (r.Amount.Minor == open.Amount || !d.Provider.CanLook)):
		return d.applyOutcome(p, open, r)
	case open.AtProvider() && !r.byOperator: // its own reply will say how much of this it took
		return notYet
	}
	return d.matchExternal(n, r)
}
