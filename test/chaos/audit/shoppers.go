package audit

import (
	"slices"
	"strings"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
)

// In a session that cannot be cancelled, each attempt is a payment of its own at
// the provider. So a shopper can pay twice, or after payonce has given up. Such
// money must be booked and listed, and such a hold voided or listed.

// looseSession returns the session that no call could close, if the payment has one.
func (j *judge) looseSession() (_ sandbox.Payment, found bool) {
	for _, r := range j.books {
		if r.Payment.Loose {
			return r.Payment, true
		}
	}
	return sandbox.Payment{}, false
}

// knows reports whether the journal has a provider's payment as its own, or as a second one.
func (j *judge) knows(ref string) (own, second bool) {
	for _, e := range j.entries {
		own, second = own || e.op == 1 && e.ref == ref, second || e.facts.PaymentRef == ref
	}
	return own, second
}

// listed reports whether a review of this reason was opened, and names a reference.
func (j *judge) listed(reason, ref string) bool {
	return slices.ContainsFunc(j.reviews, func(r review) bool { return r.reason == reason && strings.Contains(r.detail, ref) })
}

// checkAttempts judges each attempt that succeeded and is not the payment's own.
// It then leaves in j.moves only what the journal must account for.
func (j *judge) checkAttempts() {
	for _, r := range j.books {
		ref := r.Payment.Ref
		own, second := j.knows(ref)
		if r.Operation.Kind != provider.Authorise || r.Payment.SessionRef == "" || !r.Payment.Authorised || own {
			continue
		}
		r.Operation.Status = provider.Succeeded
		switch untold := j.provider.missed(r.Operation) && !second; {
		case untold:
		case !j.listed("second_payment", ref):
			j.failf(MovedTwice, "the shopper also paid as %s, which is not listed", ref)
		case r.Payment.CapturedAtOnce() && !second:
			j.failf(Unbooked, "the second payment %s took money that is not booked", ref)
		}
		j.moves = slices.DeleteFunc(j.moves, func(m move) bool {
			return m.paymentRef == ref && (!second || m.kind == sandbox.MoveHold)
		})
		for i := range j.moves {
			m := &j.moves[i]
			m.surplus = m.surplus || m.paymentRef == ref && m.kind == sandbox.MoveCapture
		}
	}
}

// attributeCaptures says who made each capture that came with its authorisation.
// While that has no outcome, both are judged with its lane.
func (j *judge) attributeCaptures() {
	hasOwnCapture := j.find(func(o *operation) bool { return o.kind == "capture" && !o.external }) != nil
	for i := range j.moves {
		if m := &j.moves[i]; m.automatic && (m.surplus || !hasOwnCapture && !j.ops[0].open()) {
			m.byOthers = true
		}
	}
}

// checkGivingUp wants a session that cannot be cancelled to be waited for, once a shopper may have it.
func (j *judge) checkGivingUp() {
	session, loose := j.looseSession()
	for i, e := range j.entries[1:] {
		wasShown := j.entries[i].state == "requires_action"
		if loose && wasShown && e.facts.Presumed && e.at.Before(session.SessionExpires) {
			j.failf(WrongLedger, "version %d gives up on a session that is open until %s", e.version, session.SessionExpires)
		}
	}
	if j.gaveUpOnSession() && j.total(sandbox.MoveCapture) > 0 && !j.listed("freed_order_captured", "") && !j.listed("second_payment", "") {
		j.failf(Forgotten, "the shopper paid after it was given up, and that is not listed")
	}
}

// gaveUpOnSession reports whether a session that cannot be cancelled was taken to be over.
func (j *judge) gaveUpOnSession() bool {
	_, loose := j.looseSession()
	return loose && slices.ContainsFunc(j.entries, func(e entry) bool { return e.facts.Presumed })
}

// tookAtOnce reports whether the provider took money with no capture of anyone's.
func (j *judge) tookAtOnce() bool {
	return slices.ContainsFunc(j.moves, func(m move) bool { return m.automatic })
}

// explains reports whether what the shopper did calls for a review.
func (j *judge) explains(r review) bool {
	paid := count(j.books, func(r sandbox.Record) bool {
		return r.Operation.Kind == provider.Authorise && r.Payment.SessionRef != "" && r.Payment.Authorised
	})
	return r.reason == "second_payment" && paid > 1 || r.reason == "freed_order_captured" && j.gaveUpOnSession() && j.tookAtOnce()
}

// awaitsBank reports whether the provider has a debit that the bank has not answered.
func (j *judge) awaitsBank() bool {
	return slices.ContainsFunc(j.books, func(r sandbox.Record) bool { return r.Payment.IsDebit() && r.Payment.State == sandbox.StatePending })
}

// returnedAfterFailure reports whether a shopper's return said "pending" just after a
// debit was heard to have failed. It names no attempt, so it could be of a new one.
func (j *judge) returnedAfterFailure(o *operation) bool {
	changes := slices.DeleteFunc(slices.Clone(j.entries), func(e entry) bool { return e.op != o.number })
	if len(changes) < 2 {
		return false
	}
	before, last := changes[len(changes)-2], changes[len(changes)-1]
	return before.facts.FailedDebit != "" && last.status == "accepted" && strings.HasPrefix(last.actor, "api")
}
