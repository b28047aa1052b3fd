package payment

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// report is what a provider has said of one operation, however it reached us.
type report struct {
	provider.Outcome
	// at is a notice's time. It is zero for a reply, which therefore never
	// overturns a takeback.
	at time.Time
	// first marks a success that came before any takeback, whatever its time.
	first bool
	// mayRepeat marks a takeback that may be an earlier one, whatever its time.
	mayRepeat bool
	// byOperator says that a person stands behind it, so it may overturn a failure.
	byOperator bool
}

// verdict is what a report changes. The zero verdict is "nothing new".
type verdict struct {
	commit bool
	draft  draft
	// again means that the same report has more to book after this.
	again bool
	// later means that something else must be learnt first.
	later bool
	// isEvidence means that money has moved which the books do not show.
	isEvidence bool
	// review is set if the report contradicts the books.
	review Reason
	detail string
}

var notYet = verdict{later: true, isEvidence: true}

func committing(d draft) verdict { return verdict{commit: true, draft: d} }

func contradiction(reason Reason, format string, args ...any) verdict {
	return verdict{review: reason, detail: fmt.Sprintf(format, args...)}
}

// applyOutcome decides what a provider's report on o changes. It is the only way
// in which an outcome enters the books.
func (d *decision) applyOutcome(p *Payment, o *Op, r report) verdict {
	v, found := d.bookedAlready(p, o, r)
	if found {
		return v
	}
	isAuth, hasAmount := o.Kind == provider.Authorise, r.Amount.Currency != ""
	if isAuth && p.nextDebitFailed(r) {
		return committing(p.openingVoid(draft{Entry: Entry{KeyID: o.Key}}, p.held()))
	}
	if failed := r.Status == provider.Declined || r.Status == provider.Lapsed; isAuth && failed && p.collected() {
		if v, goesOn := d.failedAttempt(p, r); goesOn {
			return v
		}
	}
	// Money that was taken is booked as it is, and a hold's figure follows its increases.
	mayDiffer := o.Kind == provider.Void ||
		isAuth && r.Amount.Currency == p.Amount.Currency && (r.Captured && r.Amount.Minor > 0 || p.wasRaisedTo(r.Amount.Minor))
	switch {
	case r.Status == provider.Absent:
	case r.Status == provider.Lapsed:
		v = p.lapsed(o, states.Expire)
	case r.Status == provider.Declined && o.Kind == provider.Void && o.Open() && d.neverAnswered(p):
		return committing(p.presumeReleased(o))
	case r.Status == provider.Declined, r.Status == provider.TakenBack && !o.movesMoney():
		v = p.declined(o, r)
	case !mayDiffer && hasAmount && r.Amount != p.Money(o.Amount):
		v = p.mismatched(o, r)
	case o.Status == states.OpMismatch && !hasAmount: // only a figure answers a figure
	case r.Status == provider.Succeeded:
		v = d.succeeded(p, o, r)
	case r.Status == provider.TakenBack:
		// A reply was true at some time after its call began, however late it is committed.
		r.at = cmp.Or(r.at, d.in.call.started.UTC())
		v = p.tookBack(o, r)
	default:
		v = p.underWay(o, r)
	}
	if change := &v.draft; v.commit && change.Op == o.No {
		// In a session that takes many attempts, only a success is surely the payment.
		mayBeAnAttempt := isAuth && p.hasLooseSession() && r.Status != provider.Succeeded
		if o.Ref == "" && !mayBeAnAttempt {
			change.Ref = r.Ref
		}
		if why := (Explanation{r.Advice, r.Param, r.RequestID}); change.Status != states.OpSucceeded && (r.Code != "" || why != Explanation{}) {
			change.detail().Code, change.detail().Explanation = r.Code, why
		}
	}
	if r.first {
		return v
	}
	return v.dated(r.at)
}

// dated keeps a notice's time where a later notice may have to be ordered by it.
func (v verdict) dated(at time.Time) verdict {
	change := &v.draft
	ordersOthers := change.Status == states.OpSucceeded || change.Status == states.OpTakenBack || change.Releases()
	if v.commit && !at.IsZero() && ordersOthers {
		change.detail().ReportedAt = at
	}
	return v
}

func (d *decision) succeeded(p *Payment, o *Op, r report) verdict {
	v := committing(update(o, states.OpSucceeded))
	olderThanTakeback := o.Status == states.OpTakenBack && !r.at.After(cmp.Or(o.reportedAt, p.Entry(o.ChangedIn).At))
	// A refund that has come back is not made again, so its success can only be a repeat.
	isOld := olderThanTakeback || o.Status == states.OpTakenBack && (o.Kind == provider.Refund || r.first)
	switch {
	case o.Kind == provider.Authorise && r.Captured && p.mayRevive(): // its caller has been told nothing yet
		p.learnMethod(&v.draft, r.Method)
		return committing(d.taken(p, v.draft, r))
	case o.Kind == provider.Authorise && r.Captured && (!o.Open() || p.released) && p.drawnInAll() == 0:
		return d.takenSince(p, r)
	case o.Status == states.OpSucceeded && o.Kind == provider.Authorise:
		return d.learn(p, r)
	case o.Status == states.OpSucceeded:
		// Noting a later success lets a takeback from before it be known as stale.
		v.commit = !r.first && r.at.After(o.reportedAt) && (o.Kind == provider.Capture || o.Kind == provider.Chargeback)
		return v
	case isOld && !r.byOperator, o.Kind == provider.Authorise && p.voidCovers(r):
		return verdict{}
	case o.Kind == provider.Void && !o.Open(): // its key has had its answer, but the hold is gone
		return p.lapsed(p.Auth(), states.Void)
	case o.Kind == provider.Authorise && r.Captured && p.drawnInAll() > 0:
		return verdict{}
	case o.Kind == provider.Authorise && (!o.Open() || p.released):
		return p.lateHold()
	}

	switch o.Kind {
	case provider.Authorise:
		p.learnMethod(&v.draft, r.Method)
		if r.Captured {
			v.draft = d.taken(p, v.draft, r)
		} else {
			v.draft = d.authorised(p, v.draft, r)
		}
	case provider.Capture:
		v = d.captured(p, o, v.draft)
	case provider.Void:
		v.draft = p.release(v.draft, states.Void)
		if !r.at.IsZero() && p.Auth().reportedAt.After(r.at) {
			v.review, v.detail = ReasonSuccessAfterFailure, "the provider reports an authorisation from after the void, so money may still be held"
		}
	default:
	}
	if hadFailed := o.Status == states.OpDeclined || o.Status == states.OpCancelled; hadFailed && v.review == "" {
		v.review = ReasonSuccessAfterFailure
		v.detail = fmt.Sprintf("the %s of %s is booked: it succeeded after its caller was told that it was %s", o.Kind, p.Money(o.Amount), o.Status)
	}
	return v
}

// learn takes what is new in another report of an authorisation that has succeeded.
func (d *decision) learn(p *Payment, r report) verdict {
	change := update(p.Auth(), states.OpSucceeded)
	isIdleHold := p.State == states.Authorised && p.find((*Op).Open) == nil
	if isIdleHold && p.HoldUntil.IsZero() {
		change.HoldUntil = d.deadline(r)
	}
	news := p.newGrants(r)
	granted := isIdleHold && news != provider.Grants{}
	if granted {
		change.detail().Grants = news
	}
	// Only a token is worth an entry of its own.
	saved := p.learnMethod(&change, r.Method) && change.method.Token != p.Method.Token
	return verdict{commit: !change.HoldUntil.IsZero() || granted || saved, draft: change}
}

// lateHold voids a hold that has appeared after the payment was given up.
func (p *Payment) lateHold() verdict {
	auth := p.Auth()
	switch {
	case p.lateHoldIn != 0:
		return verdict{}
	case p.openOp(provider.Void) != nil:
		return verdict{later: true}
	}
	change := update(auth, auth.Status)
	if auth.Open() {
		change.Status = states.OpCancelled
	}
	change.detail().LateHold = true
	return committing(p.openingVoid(change, auth.Amount))
}

// authorised opens what follows a hold: Pay's capture, or the void of one that
// is no longer wanted.
func (d *decision) authorised(p *Payment, change draft, r report) draft {
	auth := p.Auth()
	change.event, change.HoldUntil = states.Authorise, d.deadline(r)
	if news := p.newGrants(r); news != (provider.Grants{}) {
		change.detail().Grants = news
	}
	switch {
	case p.openOp(provider.Void) != nil:
	case p.late(d.Now) || p.latest(provider.Void) != nil:
		change = p.openingVoid(change, auth.Amount)
	case p.autoCaptures():
		change = change.opening(provider.Capture, auth.Amount)
		change.OpensFinal = true
	}
	return change
}

func (d *decision) captured(p *Payment, o *Op, change draft) verdict {
	if p.State == states.Failed {
		change.event = states.Recapture
	} else if p.State == states.Authorised && o.Final {
		change.event = states.Capture
		if rest := p.held() - o.Amount; rest > 0 && d.Provider.KeepsRemainder && o.Open() && !o.External {
			change = change.opening(provider.Void, rest)
		}
	}
	v := committing(change)
	// A first completion is held and listed by the payment's own lane.
	if p.givenUp() || p.OrderFreed && p.completedIn != 0 {
		v.review, v.detail = ReasonFreedOrderCaptured, "the provider captured after the payment was given up: its order may have been paid twice"
	}
	return v
}

// deadline is when a hold may lapse. A notice may leave out what the provider
// would say if asked, and then it stays zero until it has been.
func (d *decision) deadline(r report) time.Time {
	willAsk := d.Provider.CanLook && !r.at.IsZero()
	if !r.HoldUntil.IsZero() || d.Provider.HoldLimit == 0 || willAsk {
		return r.HoldUntil
	}
	return vetTime(d.Now.Add(d.Provider.HoldLimit)) // as it will be read back
}

// voidCovers reports whether a late report that the authorisation succeeded is
// of a hold that the provider has since released, or is being asked to.
func (p *Payment) voidCovers(r report) bool {
	auth := p.Auth()
	if p.presumed || !p.releasedAt.IsZero() && r.at.After(p.releasedAt) {
		return false
	}
	return p.released && auth.Sends > 0 || p.mayRevive()
}

func (p *Payment) declined(o *Op, r report) verdict {
	if !o.Open() {
		// A challenge can fail and then pass, and its notices come in any order.
		if o.Status != states.OpSucceeded || o.Kind == provider.Void || r.Revivable || r.AlreadyDone {
			return verdict{}
		}
		return contradiction(ReasonConflictingReport,
			"the provider reports that the %s of %s failed, after it succeeded", o.Kind, p.Money(o.Amount))
	}
	change := update(o, states.OpDeclined)
	switch {
	case o.Kind == provider.Increase: // the old hold stands
	case o.Kind != provider.Authorise && (r.AlreadyDone || o.Kind != provider.Refund && p.capturedByOthers(o.No) != nil):
		change.detail().AlreadyDone = true // which is no failure of the payment
	case !p.beforeCapture():
	case o.Kind == provider.Authorise && r.Revivable && p.State == states.RequiresAction:
		// A browser has the secret, so the order stays taken until this is cancelled.
		if p.openOp(provider.Void) == nil {
			change = p.openingVoid(change, o.Amount)
		}
	case o.Kind == provider.Authorise:
		change.event, change.frees = states.Decline, true
	case o.Kind == provider.Capture && o.Final && p.ownCaptured() == 0:
		change = change.opening(provider.Void, p.held())
		change.event = states.Fail
	}
	return committing(change)
}

func (p *Payment) tookBack(o *Op, r report) verdict {
	// A refund is not made again, so it failed after its success, whatever date a repeat of that bore.
	refundFails := o.Kind == provider.Refund && !o.wasTakenBack
	stale := !r.at.IsZero() && r.at.Before(o.reportedAt) && !refundFails
	neverMoved := o.Status == states.OpDeclined || o.Status == states.OpCancelled
	repeated := o.Status == states.OpTakenBack && !r.at.After(o.reportedAt)
	if stale || neverMoved || repeated {
		return verdict{}
	}
	if recaptured := o.wasTakenBack && o.Status == states.OpSucceeded; recaptured && r.mayRepeat && !r.byOperator {
		return contradiction(ReasonConflictingReport,
			"the provider reports that the capture of %s failed, after it was made again: this is a second failure, or a repeat of the first", p.Money(o.Amount))
	}
	v := committing(update(o, states.OpTakenBack))
	if !o.isOwnCapture() {
		return v
	}
	left := p.ownCaptured() - o.Booked()
	closesHold := p.State == states.Authorised && o.Final // it overtook its own success
	switch {
	case left == 0 && (closesHold || p.State == states.Captured || p.State == states.Completed):
		v.draft.event = states.Fail // which its own lane lists
		return v
	case closesHold:
		v.draft.event = states.Capture
	}
	if o.Status != states.OpTakenBack {
		v.review = ReasonCaptureTakenBack
		v.detail = fmt.Sprintf("the provider took back a capture of %s; %s is left", p.Money(o.Amount), p.Money(left))
	}
	return v
}

// lapsed handles the provider's report, heard through o, that the hold is gone.
// how is the event for a hold that nobody here was voiding.
func (p *Payment) lapsed(o *Op, how states.Event) verdict {
	capture, void := p.openOp(provider.Capture), p.openOp(provider.Void)
	switch {
	case o.Kind == provider.Refund || o.Kind == provider.Chargeback:
		return p.declined(o, report{})
	case o == capture, o.Kind == provider.Increase && o.Open():
		return committing(p.release(update(o, states.OpDeclined), how))
	case capture.AtProvider():
		return verdict{later: true}
	case void.AtProvider() && p.closedByOthers(void.No): // it ended in their capture, not in our void
		return committing(overtaken(void))
	case void.AtProvider():
		return committing(p.release(update(void, states.OpSucceeded), states.Void))
	case p.released || !p.beforeCapture() && p.State != states.Failed && p.lateHoldIn == 0:
		return verdict{}
	case p.Auth().Open():
		return committing(p.release(update(p.Auth(), states.OpCancelled), how))
	}
	return committing(p.release(draft{}, how))
}

// release ends the hold, on the provider's report that it can take no more. A
// payment that took nothing ends by the event unused, and frees its order.
func (p *Payment) release(change draft, unused states.Event) draft {
	change.detail().Released = true
	tookBack := p.takenBack() != nil
	switch {
	case !p.beforeCapture():
		change.frees = p.State == states.Failed && !tookBack
	case p.ownCaptured() > 0:
		change.event = states.Capture
	case tookBack:
		change.event = states.Fail
	case p.Auth().Status == states.OpDeclined:
		change.event, change.frees = states.Decline, true
	default:
		change.event, change.frees = unused, true
	}
	return change
}

func (p *Payment) mismatched(o *Op, r report) verdict {
	if o.Kind == provider.Capture && r.at.IsZero() && !o.Open() && p.latest(provider.Capture) != o {
		return verdict{} // a slow reply, whose figure may come from a total that has since grown
	}
	if !o.Open() {
		return contradiction(ReasonConflictingReport,
			"the provider reports %s as %s for the %s of %s", r.Amount, r.Status, o.Kind, p.Money(o.Amount))
	}
	change := update(o, states.OpMismatch)
	change.detail().Reported = r.Amount
	// The notice is kept until the figure is booked, since it may be a takeback, or outdate one.
	keep := !r.at.IsZero() && o.Kind != provider.Authorise
	return verdict{commit: o.Status != states.OpMismatch, draft: change, later: keep}
}

// underWay handles an answer that is not final.
func (p *Payment) underWay(o *Op, r report) verdict {
	if r.Slow && slices.Contains(p.failedDebits(), r.Ref) {
		return verdict{}
	}
	change := update(o, states.OpAccepted)
	if r.Status == provider.ActionRequired && o.Kind == provider.Authorise {
		change.Status = states.OpActionRequired
		if p.State == states.Created {
			change.event = states.Challenge
		}
	}
	// A notice may be old, so it cannot turn one of these answers into the other.
	replyDiffers := r.at.IsZero() && o.Open() && o.Status != states.OpMismatch && o.Status != change.Status
	// A shopper's debit is the exception: it starts, or needs a bank account verified, without us.
	debitStarts := o.Status == states.OpActionRequired && change.Status == states.OpAccepted
	turnsSlow := r.Slow && (debitStarts || !o.slow && change.Status == o.Status)
	if r.Slow {
		change.detail().Slow = true
	}
	if r.Slow && p.collected() { // so that an earlier attempt's failure is not taken for the debit's
		if change.detail().ReportedAt = r.at; p.hasLooseSession() {
			change.Detail.Debit = r.Ref
		}
	}
	if r.Session != (provider.Session{}) && r.Session.Ref != p.session.Ref {
		change.detail().Session = r.Session
	}
	addsDebit := o.Kind == provider.Authorise && p.isFurtherDebit(r)
	return verdict{commit: o.unknown() || replyDiffers || turnsSlow || addsDebit, draft: change}
}
