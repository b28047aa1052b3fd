package sim

import (
	"fmt"
	"slices"

	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// Harm is a way in which a promise can be broken.
type Harm string

// The harms.
const (
	MovedTwice  Harm = "moved twice"
	Overdrawn   Harm = "asked for more than there was"
	Forgotten   Harm = "forgotten"
	Unrecorded  Harm = "sent but not recorded"
	WrongAnswer Harm = "wrong answer"
	WrongBooks  Harm = "wrong books"
	WrongHook   Harm = "wrong hook"
	WrongEvents Harm = "wrong events"
	FalseAlarm  Harm = "false alarm"
	TooLate     Harm = "sent at the wrong time"
	Unbounded   Harm = "unbounded journal"
	Panicked    Harm = "panic"
)

// Finding is a broken promise.
type Finding struct {
	Seed uint64
	Harm Harm
	Text string

	plan plan
}

// fail ends the run with its first finding.
func (w *world) fail(harm Harm, format string, args ...any) {
	if w.finding == nil {
		w.finding = &Finding{w.plan.seed, harm, fmt.Sprintf(format, args...), w.plan}
	}
}

// What one operation may add to the journal, however long its provider is down.
const maxSendsEntered, maxEntries = 5, 40

func (w *world) auditCreation(r *row, k *key) {
	r.audit = account{publicID: r.record.ID.PaymentID(), keys: []*key{k}, ops: make([]*booking, 0, 4)}
	r.audit.enter(1, r.record.Entries[0], w.now)
	if w.telling {
		w.tell("%s is recorded", r)
	}
	w.auditLanes(r)
}

// auditCommit checks a write that has just been committed.
func (w *world) auditCommit(r *row, j *job, write *payment.Write) {
	a := &r.audit
	wasCompleted := a.completed
	if write.NewKey != nil {
		a.keys = append(a.keys, w.key(write.NewKey.ID))
	}
	if write.Lead != nil {
		w.auditEntry(r, j, write.Lead)
	}
	w.auditEntry(r, j, &write.Addition)
	w.auditRelease(r, write)
	w.auditHook(r, j, write.Entry(), !wasCompleted && a.completed)
	w.auditLanes(r)
	w.auditAnswers(r, write.After)
}

func (w *world) auditEntry(r *row, j *job, added *payment.Addition) {
	a, e, version := &r.audit, added.Entry(), added.After.Version()
	if w.telling {
		w.tell("%s commits version %d of %s: %s", j, version, r, describeEntry(added.After))
	}
	before := a.state
	reported, opened := a.enter(version, e, w.now)
	if completesAtOnce := e.State == states.Completed && states.Leads(before, states.Captured); e.State != before &&
		!states.Leads(before, e.State) && !completesAtOnce {
		w.fail(WrongBooks, "%s goes from %s to %s", r, before, e.State)
	}
	if opened != nil && !opened.external && !opened.implicit {
		w.auditOpening(r, opened)
	}
	if reported != nil {
		w.auditReport(r, reported, e)
	}
	w.auditLedger(r, added)
	w.auditEvents(r, added, e.State != before)
}

func (w *world) auditOpening(r *row, o *booking) {
	t := r.audit.sum()
	switch {
	case r.audit.sentAs(o.key) != o:
		w.fail(WrongAnswer, "two operations share the key %s, so the second would get the first's answer", o.key)
	case o.kind == provider.Capture && r.audit.asked() > t.Authorised:
		w.fail(Overdrawn, "captures of %d in all are recorded on a hold of %d", r.audit.asked(), t.Authorised)
	case o.kind == provider.Refund && t.Refunded+t.Reserved+t.ChargedBack > t.Captured:
		w.fail(Overdrawn, "a refund brings what goes back to %d, of %d captured", t.Refunded+t.Reserved+t.ChargedBack, t.Captured)
	}
}

// auditReport checks an operation's new status against the provider's books.
func (w *world) auditReport(r *row, o *booking, e *payment.Entry) {
	if o.sendsEntered > maxSendsEntered || o.entries > maxEntries {
		w.fail(Unbounded, "%s has %d entries, %d of them sends", o.key, o.entries, o.sendsEntered)
	}
	a, c, m := &r.audit, w.provider.chargeOf(r), w.movementOf(r, o)
	borneOut := true
	switch o.status {
	case states.OpRecorded:
		if e.Detail != nil && e.Detail.Code == string(provider.Absent) {
			w.saw(absenceProved)
		}
		w.auditUnsent(o)
	case states.OpSucceeded:
		borneOut = m.tookEffect() && m.amount == o.amount
		switch {
		case o.kind == provider.Void:
			lostToAll := m != nil && m.lostTo == provider.CodeAlreadyCaptured && w.provider.countsTotals && c.drawn() == c.total
			borneOut = !c.mayTakeMoney() && !lostToAll
		case o.kind == provider.Capture && w.provider.countsTotals && c.staffMade(o.kind): // only their total is known
			borneOut = r.audit.sum().Captured <= c.drawn()
		}
	case states.OpDeclined, states.OpCancelled:
		if o.kind == provider.Void && e.Detail != nil && e.Detail.AlreadyDone {
			w.saw(voidLost)
		}
		borneOut = m == nil || m.state == failed || m.state == lapsed
		switch o.kind {
		case provider.Authorise: // a hold may have come and gone, or the shopper have tried again
			borneOut = borneOut || !c.mayTakeMoney() && (c.drawn() == 0 || w.outrunByStaff(c)) || c.shown && w.provider.revives && !c.inSession() ||
				(c.takesAttempts() || c.debitFailed) && a.state == states.RequiresAction || c.session != nil && a.tookNothing()
		case provider.Void:
			borneOut = borneOut || (c.staffMade(provider.Capture) || c.taken != nil) && e.Detail != nil && e.Detail.AlreadyDone
		case provider.Capture:
			borneOut = borneOut || m.state == underWay && c.state == closed
			if o.status == states.OpCancelled && e.Opens == provider.Void {
				w.saw(withdrawnTooLate)
			}
		default:
		}
	case states.OpTakenBack:
		borneOut = m != nil && m.irregular
	default:
	}
	if !borneOut {
		w.fail(WrongBooks, "the %s of %d is booked as %s, but the provider has %s", o.kind, o.amount, o.status, m)
	}
}

// movementOf returns what the provider has of an operation, or nil.
func (w *world) movementOf(r *row, o *booking) *movement {
	psp := w.provider
	c := psp.chargeOf(r)
	if o.paymentRef != "" {
		c = psp.chargeWithRef(o.paymentRef)
	}
	switch {
	case c == nil:
		return nil
	case o.kind == provider.Authorise:
		return c.auth
	case o.kind == provider.Capture && c.taken != nil && o.status == states.OpSucceeded:
		return c.taken
	case o.external:
	case psp.CanLook || !c.staffMade(o.kind) || o.ref == "" || o.kind == provider.Void:
		return psp.movement(o.key)
	default: // with no way to ask, staff's of the same amount can be taken for it
	}
	for _, m := range c.movements {
		if m.kind == o.kind && m.ref == o.ref {
			return m
		}
	}
	return nil
}

func (w *world) auditLedger(r *row, write *payment.Addition) {
	a := &r.audit
	if write.Posted != 0 {
		a.posted[slices.Index(sentKinds[:], write.OpKind)] += write.Posted
	}
	t := a.sum()
	if write.After.Totals != t {
		w.fail(WrongBooks, "an entry has the totals %+v, but its operations add up to %+v", write.After.Totals, t)
	}
	if want := [...]int64{0, t.Captured, 0, t.Refunded, t.ChargedBack, 0}; a.posted != want {
		w.fail(WrongBooks, "the ledger has %v for %v, but the operations add up to %v", a.posted, sentKinds, want)
	}

	if hasMoney := a.state == states.Captured || a.state == states.Completed; a.tookNothing() && t.Captured != 0 && len(w.provider.paidWithoutUs(r)) == 0 && !w.outrunByStaff(w.provider.chargeOf(r)) || hasMoney && t.Captured == 0 {
		w.fail(WrongBooks, "%s is %s with %d captured", r, a.state, t.Captured)
	}
}

// auditRelease checks that a hold is given up only when it can take no more.
func (w *world) auditRelease(r *row, write *payment.Write) {
	a, e, c := &r.audit, write.Entry(), w.provider.chargeOf(r)
	if e.Detail != nil && e.Detail.Reviewed {
		a.closedByOperator, a.freedByOperator = true, a.freedByOperator || write.FreesOrder
		return
	}
	withBank := func(ref string) bool { return w.provider.chargeWithRef(ref).state == debiting }
	// An attempt that succeeds after a decline is judged at the end of the run.
	switch ended := e.Releases() || write.FreesOrder || a.state == states.Declined && (c == nil || c.session == nil); {
	case ended && c.mayTakeMoney():
		w.fail(WrongBooks, "%s is booked as %s with nothing held, but it can still take money", r, a.state)
	case ended && a.ops[0].ref == "" && slices.ContainsFunc(a.debits, withBank):
		w.fail(WrongBooks, "%s is booked as %s, although it has been told of a debit that is still under way", r, a.state)
	case write.FreesOrder && c != nil && c.drawn() > 0 && !w.outrunByStaff(c):
		w.fail(MovedTwice, "the order is free to be paid again, although %s has taken %d", r, c.drawn())
	}
}

// outrunByStaff reports whether the end of a hold may be heard of before staff's
// capture of a part. The end of the run checks that this is listed.
func (w *world) outrunByStaff(c *charge) bool {
	return c != nil && c.staffMade(provider.Capture) && !w.provider.countsTotals
}

func (w *world) auditHook(r *row, j *job, e *payment.Entry, completes bool) {
	a, header := &r.audit, r.record.Header
	if j.move.Do == payment.DoShareHook {
		w.saw(hookShared)
	} else if j.move.Do != payment.DoRunHook {
		a.hookWaived = a.hookWaived || completes && e.Detail != nil && e.Detail.Reviewed
		if completes && header.NeedsHook && !a.hookWaived {
			w.fail(WrongHook, "%s is completed without its hook", r)
		}
		return
	}
	t := a.sum()
	switch a.hookRuns++; {
	case !completes:
		w.fail(WrongHook, "the hook of %s commits without completing it, or for a second time", r)
	case !j.process.HasHook || j.process.Hook != header.Terms.Hook:
		w.fail(WrongHook, "%s was recorded for the hook %q, and is completed by %q", r, header.Terms.Hook, j.process.Hook)
	case len(a.unbooked) > 0:
		w.fail(WrongHook, "the hook fulfils %s, although version %d has noted that money went back", r, a.unbooked[0])
	case r.record.OrderFreed && !a.closedByOperator:
		w.fail(WrongHook, "the hook fulfils %s, whose order has been freed", r)
	case r.record.Intents[0].Verb == payment.VerbPay && a.asked() < header.Amount.Minor && !a.closedByOperator && !w.acceptedLess(r):
		w.fail(WrongHook, "the hook fulfils %s, of which only %d is paid", r, a.asked())
	case t.Refunded+t.ChargedBack >= t.Captured && !a.closedByOperator:
		w.fail(WrongHook, "the hook fulfils %s, all of whose money has gone back", r)
	}
}

// auditLanes checks that whatever is unfinished has a lane that will be seen to.
func (w *world) auditLanes(r *row) {
	for _, o := range r.audit.ops {
		if o.status.Open() && r.lane(o.lane()) == nil {
			w.fail(Forgotten, "the %s of %s is %s, and has no lane", o.kind, r, o.status)
		}
	}
	if (mayHold(r) || r.audit.state == states.Captured) && r.lane(payment.MainLane) == nil {
		w.fail(Forgotten, "%s is %s, and has no lane", r, r.audit.state)
	}
	for i := range r.lanes {
		switch lane := &r.lanes[i]; {
		case lane.Holder != 0 && lane.due == never:
			w.fail(Forgotten, "lane %d of %s has a lease without an end", lane.No, r)
		case lane.Holder == 0 && (!lane.outdated || lane.due == never) && !r.audit.waitsFor(lane.No, lane.Reason):
			w.fail(Forgotten, "lane %d of %s rests as %q, which is not what it waits for", lane.No, r, lane.Reason)
		}
	}
}

// acceptedLess reports whether the shop has asked for a capture of its own, or an operator resolved one of another amount.
func (w *world) acceptedLess(r *row) bool {
	askedToCapture := slices.ContainsFunc(r.record.Intents, func(i payment.Intent) bool { return i.Verb == payment.VerbCapture })
	return askedToCapture || slices.ContainsFunc(r.record.Entries, func(e *payment.Entry) bool {
		return e.Detail != nil && e.Detail.Note != "" && e.Detail.Reported.Minor != 0
	})
}
