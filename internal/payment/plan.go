package payment

import (
	"cmp"
	"time"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// need is what one lane of a payment needs next, whoever is to provide it.
type need struct {
	kind   needKind
	op     *Op       // to send or look up
	draft  draft     // to record
	reason Reason    // to wait for
	due    time.Time // when to stop waiting; zero is never
}

type needKind uint8

const (
	needNothing needKind = iota
	needEntry
	needSend
	needLookUp
	needHook
	needWait
)

func recording(d draft) need { return need{kind: needEntry, draft: d} }

func lookingUp(o *Op) need { return need{kind: needLookUp, op: o} }

func waiting(reason Reason, due time.Time) need {
	return need{kind: needWait, reason: reason, due: due}
}

// plan says what the input's lane of p needs.
func (d *decision) plan(p *Payment) need {
	if dispute := p.Dispute(d.in.Lane); dispute != nil {
		return d.planDispute(p, dispute)
	}
	if d.in.Lane != MainLane {
		return d.planRefund(p, p.Op(d.in.Lane))
	}
	if change, ripe := d.planEvidence(p); ripe {
		return recording(change)
	}
	auth, capture, void := p.Auth(), p.openOp(provider.Capture), p.openOp(provider.Void)
	increase, frozen := p.openOp(provider.Increase), &p.Intents[0].Request
	awaitsAuthorisation := auth.Open() && auth.Status != states.OpActionRequired
	voidsAMismatch := auth.Status == states.OpMismatch && void != nil
	switch {
	// The end of the hold leaves these with nothing to do.
	case !p.beforeCapture() && auth.Open():
		return recording(update(auth, states.OpCancelled))
	case capture.unsent() && (!p.beforeCapture() || capture.Amount > p.held()):
		change := update(capture, states.OpCancelled)
		if p.capturedByOthers(capture.No) != nil {
			change.detail().AlreadyDone = true
		}
		return recording(change)
	case !p.beforeCapture() && increase.unsent():
		return recording(update(increase, states.OpCancelled))
	case void != nil && p.closedByOthers(void.No):
		return recording(overtaken(void))
	case void.unsent() && (p.released || p.State == states.Declined && p.lateHoldIn == 0):
		return recording(update(void, states.OpSucceeded))

	// What the provider has not heard of can simply be withdrawn.
	case auth.unsent() && (p.latest(provider.Void) != nil || p.late(d.Now)):
		return recording(p.release(update(auth, states.OpCancelled), states.Void))
	case capture.unsent() && p.tooLateFor(capture, d.Now):
		return recording(update(capture, states.OpCancelled).opening(provider.Void, p.held()))

	case auth.unsent() && d.Now.Before(frozen.NotBefore):
		return waiting(ReasonScheduled, frozen.NotBefore)
	}
	if n, applies := d.planUnseen(p, void); applies {
		return n
	}
	switch {
	// A void that is wanted waits until the authorisation is known.
	case awaitsAuthorisation && !voidsAMismatch:
		return d.pursue(p, auth)
	case capture != nil || increase != nil:
		return d.pursue(p, cmp.Or(capture, increase))
	case void != nil && (p.State != states.Captured || void.unsent()): // the hook does not wait for its answer
		return d.pursue(p, void)
	}
	switch p.State {
	case states.RequiresAction:
		return d.planChallenge(p)
	case states.Authorised:
		return d.planHold(p)
	case states.Captured:
		return d.planCompletion(p)
	default:
		return planEnded(p)
	}
}

func (d *decision) planRefund(p *Payment, refund *Op) need {
	switch {
	case refund != nil && refund.Unclaimed && !refund.Open():
		return waiting(ReasonUnclaimed, time.Time{})
	case refund == nil || !refund.Open():
		return need{}
	case refund.unsent() && p.refundable() < 0: // the money has gone back another way
		return recording(update(refund, states.OpCancelled))
	}
	return d.pursue(p, refund)
}

// pursue works towards the outcome of an open operation.
func (d *decision) pursue(p *Payment, o *Op) need {
	if o.unsent() || d.canResend(p, o) {
		return need{kind: needSend, op: o}
	}
	reason := ReasonOutcomeUnknown
	switch o.Status {
	case states.OpAccepted:
		reason = ReasonAwaitingProvider
	case states.OpMismatch:
		reason = ReasonAmountMismatch
	default:
	}
	switch debit, inTime := d.planDebit(p, o); {
	case d.shouldAsk(o):
		return lookingUp(o)
	case inTime:
		return debit
	// A send's driver may yet commit its answer and die, so that lane keeps a due time.
	case !d.Provider.CanLook && o.Status != states.OpSent:
		return waiting(reason, time.Time{})
	}
	return waiting(reason, d.nextPoll(p.Entry(o.ChangedIn).At, time.Hour))
}

func (d *decision) shouldAsk(o *Op) bool { return d.Provider.CanLook && d.in.asked != o.No }

// canResend reports whether sending an unknown operation's key again is safe,
// and of any use. The first send may not have arrived, so a resend can move money.
func (d *decision) canResend(p *Payment, o *Op) bool {
	takesUnwantedMoney := p.tooLateFor(o, d.Now) || o.Kind == provider.Authorise && p.oneCall() && p.latest(provider.Void) != nil
	return o.Status == states.OpSent && d.remembered(p, o) && !takesUnwantedMoney
}

// remembered reports whether the provider will still know an operation's key
// when a call that starts now arrives. The tenth is for the provider's clock.
func (d *decision) remembered(p *Payment, o *Op) bool {
	window := d.Provider.KeyWindow - d.Provider.KeyWindow/10 - d.Process.CallTimeout
	return window > 0 && d.Now.Before(p.sent(o).First.Add(window))
}

// landsBy is the time after which no send of o can still take effect unseen.
func (d *decision) landsBy(o *Op) time.Time {
	return d.p.sent(o).Last.Add(MaxCallTimeout).Add(d.Provider.LandsWithin)
}

// provesAbsence reports whether a look-up that started at a time and found
// nothing shows that o never happened, so that it can be sent as if for the first time.
func (d *decision) provesAbsence(o *Op, started time.Time) bool {
	return o.canBeAbsent() && d.Provider.LandsWithin > 0 && started.After(d.landsBy(o))
}

// canBeAbsent is false for an unknown operation that may land at any time.
func (o *Op) canBeAbsent() bool {
	return (o.Status == states.OpSent || o.Status == states.OpDoubted) && !o.lingers
}

// planHold waits for the shop. It expires a hold only on the provider's report,
// or past the provider's own limit where it cannot be asked.
func (d *decision) planHold(p *Payment) need {
	auth, psp := p.Auth(), d.Provider
	heldSince := p.Entry(auth.closedIn).At
	if p.HoldUntil.IsZero() && psp.CanLook && psp.HoldLimit > 0 { // the notice that told of it gave no deadline
		if d.shouldAsk(auth) {
			return lookingUp(auth)
		}
		return waiting(ReasonHold, d.nextPoll(heldSince, time.Hour))
	}
	if p.HoldUntil.IsZero() || d.Now.Before(p.HoldUntil) {
		switch last := p.find(func(o *Op) bool { return !o.External }); {
		case p.hasUnclaimedCapture():
			return waiting(ReasonUnclaimed, p.HoldUntil)
		case last.alreadyDone && psp.CanLook && p.capturedByOthers(last.No) == nil: // the notice of it may be lost
			if d.shouldAsk(auth) {
				return lookingUp(auth)
			}
			return waiting(ReasonOvertaken, d.nextPoll(p.Entry(last.closedIn).At, time.Hour))
		case last.alreadyDone && (p.autoCaptures() || p.capturedByOthers(last.No) == nil):
			return waiting(ReasonOvertaken, p.HoldUntil)
		case last.Kind == provider.Void:
			return waiting(ReasonVoidRefused, p.HoldUntil)
		}
		return waiting(ReasonHold, p.HoldUntil)
	}
	limit := heldSince.Add(psp.HoldLimit)
	switch {
	case d.shouldAsk(auth):
		return lookingUp(auth)
	case psp.CanLook:
		return waiting(ReasonHoldOverdue, d.nextPoll(p.HoldUntil, time.Hour))
	case psp.HoldLimit == 0:
		return waiting(ReasonHoldOverdue, time.Time{})
	case d.Now.Before(limit):
		return waiting(ReasonHoldOverdue, limit)
	}
	return recording(p.release(draft{}, states.Expire))
}

// planCompletion does the merchant's side of a captured payment.
func (d *decision) planCompletion(p *Payment) need {
	switch reason := d.holdsCompletion(p, p.completedIn == 0); {
	case reason == ReasonCapturedUnwanted || reason == ReasonUnclaimed:
		return waiting(reason, time.Time{})
	case reason != "": // a refund may yet fail, and evidence be dismissed
		return waiting(reason, d.nextPoll(p.Entry(p.enteredIn).At, time.Hour))
	case !d.needsHook(p):
		return recording(draft{event: states.Complete})
	case !d.hasHookFor(p):
		return waiting(ReasonHookMissing, d.Now)
	}
	return need{kind: needHook}
}

// holdsCompletion says why the order of a payment that has just been captured
// must not be shipped, or not without a person. Only the first completion ships.
func (d *decision) holdsCompletion(p *Payment, isFirst bool) Reason {
	if !isFirst {
		return ""
	}
	returned := p.find(func(o *Op) bool {
		returns := o.Kind == provider.Refund || o.Kind == provider.Chargeback
		return returns && o.No > p.enteredIn && (o.Open() || o.Status == states.OpSucceeded)
	}) != nil && p.returned()+p.Totals.Reserved > 0
	hasHook, reviewed := p.NeedsHook || d.hasHookFor(p), p.reviewedIn > p.enteredIn
	switch {
	case d.withReviews(p).unbooked("") > 0:
		return ReasonEvidenceUnbooked
	case p.hasUnclaimedCapture():
		return ReasonUnclaimed
	case reviewed:
	case hasHook && (returned || p.undone()), returned && p.undone():
		return ReasonRefundedBeforeHook
	case p.unwanted():
		return ReasonCapturedUnwanted
	}
	return ""
}

// planEnded lists a payment that has ended badly until a person has seen it.
func planEnded(p *Payment) need {
	back := p.takenBack()
	switch {
	case p.State == states.Failed && back != nil && p.reviewedIn < back.ChangedIn:
		return waiting(ReasonCaptureTakenBack, time.Time{})
	case p.keepsUnwantedHold() && p.reviewedIn < max(p.enteredIn, p.lateHoldIn):
		return waiting(ReasonVoidRefused, time.Time{})
	}
	return need{}
}

func (d *decision) needsHook(p *Payment) bool {
	return p.completedIn == 0 && (p.NeedsHook || d.hasHookFor(p))
}

func (d *decision) hasHookFor(p *Payment) bool {
	return d.Process.HasHook && d.terms(p).Hook == d.Process.Hook
}

// terms are the payment's own. Format 1 recorded none, so this process's stand in.
func (d *decision) terms(p *Payment) *Terms {
	if p.Terms == nil {
		return &d.Process.Terms
	}
	return p.Terms
}

// nextPoll asks less often the longer something has gone on.
func (d *decision) nextPoll(since time.Time, atMost time.Duration) time.Time {
	return d.Now.Add(min(max(d.Now.Sub(since)/4, 2*time.Second), atMost))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
