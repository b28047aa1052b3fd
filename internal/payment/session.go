package payment

import (
	"cmp"
	"slices"
	"time"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// The shopper's side of a payment: a challenge, or a session in the browser or
// on a hosted page. Either moves without us, so the order stays taken until the
// provider can take no money.

const (
	// cancelPatience is how long a report is waited for that may never come: of
	// the cancellation of an unanswered challenge, or of a session's last attempt.
	cancelPatience = 10 * time.Minute
	// slowAction is how long a shopper has to verify a bank account, or to pay a voucher.
	slowAction = 11 * 24 * time.Hour
	// slowDebit is the longest that a bank takes to answer.
	slowDebit = 21 * 24 * time.Hour
	// maxFailedDebits is more than a shopper tries in one session.
	maxFailedDebits = 20
)

// collected reports whether the shopper gives the method in a session.
func (p *Payment) collected() bool { return p.Intents[0].Request.Collect != "" }

// oneCall reports whether the authorisation may take the money too.
func (p *Payment) oneCall() bool { return p.Terms != nil && p.Terms.OneCall }

// hasLooseSession reports whether no call can close the session. Each attempt in
// it is a payment of its own at the provider.
func (p *Payment) hasLooseSession() bool { return p.session.Ref != "" && !p.session.Cancellable }

// outlivesVoid reports whether the shopper is still in such a session.
func (p *Payment) outlivesVoid() bool {
	return p.hasLooseSession() && p.Auth().Status == states.OpActionRequired
}

// mayRevive reports whether an authorisation has failed, and the shopper can
// still try again until it is cancelled.
func (p *Payment) mayRevive() bool { return p.State == states.RequiresAction && !p.Auth().Open() }

// lostToNextDebit returns the void that was to close a failed payment, if the
// shopper had already begun another debit in it. Otherwise it is nil.
func (p *Payment) lostToNextDebit() *Op {
	if void := p.latest(provider.Void); p.mayRevive() && void != nil && void.Code == provider.CodeProcessing {
		return void
	}
	return nil
}

// nextDebitFailed reports whether that debit has failed too, so that a void can now succeed.
func (p *Payment) nextDebitFailed(r report) bool {
	void := p.lostToNextDebit()
	takesNoMoney := r.Status == provider.Declined || r.Status == provider.ActionRequired && !r.Slow
	return void != nil && takesNoMoney && (r.at.IsZero() || r.at.After(p.Entry(void.closedIn).At))
}

// closesFailedAttempt reports whether a void is only our own answer to a failure.
// The caller has not been told of that, and keeps the order, so money that beats it is wanted.
func (p *Payment) closesFailedAttempt(void *Op) bool {
	failedIn := p.Auth().closedIn
	return void.Key == p.ID && failedIn != 0 && void.No >= failedIn && p.Entry(failedIn).Status == states.OpDeclined
}

// givesUpAt is when the shopper has had their time.
func (d *decision) givesUpAt(p *Payment) time.Time {
	since, timeout := p.Entry(p.enteredIn).At, d.terms(p).ActionTimeout
	if p.collected() { // the provider is told this time, so it follows from the first entry
		since = p.Entry(1).At
	}
	if p.Auth().slow {
		timeout = max(timeout, slowAction)
	}
	if notAfter := p.Intents[0].Request.NotAfter; !notAfter.IsZero() {
		return earlier(since.Add(timeout), notAfter)
	}
	return since.Add(timeout)
}

// planUnseen ends a challenge or a session without the provider's word, where
// that will never come. It returns false if there is none such.
func (d *decision) planUnseen(p *Payment, void *Op) (_ need, applies bool) {
	auth := p.Auth()
	var due time.Time
	reason := ReasonActionRequired
	switch {
	case p.collected() && p.State == states.Created && auth.Open():
		// Nobody has been given the session, so nobody can pay in it.
		if void == nil && d.Now.Before(d.givesUpAt(p)) {
			return need{}, false
		}
	case p.outlivesVoid() && (void != nil || !d.Now.Before(d.givesUpAt(p))):
		due = cmp.Or(p.session.ExpiresAt, d.givesUpAt(p)).Add(cancelPatience)
	case void != nil && void.Status == states.OpAccepted && d.neverAnswered(p):
		reason, due = ReasonAwaitingProvider, p.Entry(void.ChangedIn).At.Add(cancelPatience)
	default:
		return need{}, false
	}
	if d.Now.Before(due) {
		return waiting(reason, due), true
	}
	return recording(p.presumeReleased(void)), true
}

// neverAnswered reports whether a challenge can only go on through us, and never
// has. Format 1 did not record that.
func (d *decision) neverAnswered(p *Payment) bool {
	onlyThroughUs := d.Provider.CanContinue && !d.Provider.CanLook && !p.collected()
	return onlyThroughUs && p.Terms != nil && !p.continued && p.Auth().Status == states.OpActionRequired
}

// presumeReleased ends the payment, and its void if one is wanted. If money
// appears after all, a hold is voided and a capture is listed.
func (p *Payment) presumeReleased(void *Op) (change draft) {
	if void != nil {
		change = p.release(update(void, states.OpSucceeded), states.Void)
	} else {
		change = p.release(update(p.Auth(), states.OpCancelled), states.Expire)
	}
	change.detail().Presumed = true
	return change
}

// planChallenge waits for the shopper, and cancels when they have left.
func (d *decision) planChallenge(p *Payment) need {
	auth, canLook := p.Auth(), d.Provider.CanLook
	// A provider that cannot be asked replays the challenge for its key.
	callerNeedsReplay := d.in.Key == p.ID && auth.Open() && d.remembered(p, auth)
	if d.in.asked != auth.No && (canLook || callerNeedsReplay) {
		return lookingUp(auth)
	}
	since, due := p.Entry(p.enteredIn).At, d.givesUpAt(p)
	switch void := p.latest(provider.Void); {
	case void == nil && !d.Now.Before(due), void != nil && void.Code == provider.CodeProcessing && auth.ChangedIn > void.closedIn:
		// The second is a debit that could not be cancelled, and has failed since.
		return recording(p.openingVoid(draft{Entry: Entry{KeyID: auth.Key}}, p.held()))
	case canLook && p.lostToNextDebit() != nil && d.Now.Before(p.Entry(void.closedIn).At.Add(slowDebit)):
		return waiting(ReasonDebitProcessing, d.nextPoll(p.Entry(void.closedIn).At, 6*time.Hour))
	case void != nil && canLook:
		return waiting(ReasonVoidRefused, d.nextPoll(since, time.Hour))
	case void != nil:
		return waiting(ReasonVoidRefused, time.Time{})
	case canLook && auth.slow:
		due = earlier(due, d.nextPoll(since, 6*time.Hour))
	case canLook:
		due = earlier(due, d.nextPoll(since, time.Minute))
	}
	return waiting(ReasonActionRequired, due)
}

// planDebit waits for a bank, which takes days and is no cause for alarm.
func (d *decision) planDebit(p *Payment, auth *Op) (_ need, inTime bool) {
	since := p.Entry(auth.ChangedIn).At
	due := since.Add(slowDebit)
	if d.Provider.CanLook {
		due = earlier(due, d.nextPoll(since, 6*time.Hour))
	}
	return waiting(ReasonDebitProcessing, due), auth.slow && auth.Status == states.OpAccepted && d.Now.Before(due)
}

// failedAttempt handles a failure that is reported of a session. It returns false
// if that ends the payment: otherwise the shopper can try again.
func (d *decision) failedAttempt(p *Payment, r report) (_ verdict, goesOn bool) {
	auth := p.Auth()
	ofThisPayment := r.Ref != "" && r.Ref == auth.Ref
	sessionIsOver := r.Session.Ref != "" && (r.Status == provider.Lapsed || !r.Revivable)
	neverOpened := p.State == states.Created && r.at.IsZero()
	debits := p.debitsUnderWay()
	isAwaited := slices.Contains(debits, r.Ref)
	ofAnotherAttempt := len(debits) > 0 && !isAwaited && !r.byOperator
	attemptEnded := r.Status == provider.Declined || p.hasLooseSession() // where one can also lapse by itself
	debitFailed := auth.Status == states.OpAccepted && attemptEnded && !ofAnotherAttempt
	hasExpired := !p.session.ExpiresAt.IsZero() && r.at.After(p.session.ExpiresAt.Add(cancelPatience))
	// Attempts can share a reference. Notices tell time in seconds.
	mayBeOlder := !r.at.IsZero() && r.at.Before(p.Entry(auth.ChangedIn).At.Truncate(time.Second))
	switch {
	case debitFailed && mayBeOlder && d.Provider.CanLook: // the next look-up will tell
	case ofThisPayment && (r.Status == provider.Lapsed || debitFailed), auth.Open() && (sessionIsOver || neverOpened):
		return verdict{}, false
	case debitFailed && len(debits) > 1 && !r.byOperator: // another may still be paid
		return p.rememberFailure(r.Ref), true
	case debitFailed && auth.slow && hasExpired, r.byOperator && auth.Status == states.OpMismatch:
		return verdict{}, false
	case debitFailed && auth.Ref == "" && p.State == states.RequiresAction && (r.byOperator || isAwaited || !r.at.Before(auth.reportedAt)):
		change := update(auth, states.OpActionRequired)
		if failed := cmp.Or(append(debits, r.Ref)...); failed != "" && p.hasLooseSession() {
			change.detail().FailedDebit = failed
		}
		return committing(change), true
	case r.Slow && p.mustRememberFailure(r.Ref):
		return p.rememberFailure(r.Ref), true
	}
	return verdict{}, true
}

func (p *Payment) rememberFailure(debit string) verdict {
	change := update(p.Auth(), p.Auth().Status)
	change.detail().FailedDebit = debit
	return committing(change)
}

// mustRememberFailure reports whether a debit has failed before we heard that it had started.
func (p *Payment) mustRememberFailure(debit string) bool {
	status, failed := p.Auth().Status, p.failedDebits()
	takesAttempts := p.hasLooseSession() && (status == states.OpActionRequired || status == states.OpAccepted)
	return takesAttempts && debit != "" && !slices.Contains(failed, debit) && len(failed) < maxFailedDebits
}

func (p *Payment) failedDebits() (refs []string) {
	for v := int32(1); v <= p.Version(); v++ {
		if ref := p.Entry(v).detail().FailedDebit; ref != "" {
			refs = append(refs, ref)
		}
	}
	return refs
}

// debitsUnderWay returns the attempts that a slow authorisation waits for. Two tabs can each begin one.
func (p *Payment) debitsUnderWay() (refs []string) {
	failed := p.failedDebits()
	for v := p.Auth().ChangedIn; v <= p.Version(); v++ {
		if ref := p.Entry(v).detail().Debit; ref != "" && !slices.Contains(failed, ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// isFurtherDebit reports whether an attempt has begun beside those that are awaited.
func (p *Payment) isFurtherDebit(r report) bool {
	awaitsDebit := p.hasLooseSession() && p.Auth().Status == states.OpAccepted
	begins := r.Slow && r.Status == provider.Accepted && r.Ref != ""
	return awaitsDebit && begins && !slices.Contains(p.debitsUnderWay(), r.Ref)
}
