package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// account is the auditor's own reading of one payment's rows. It uses nothing of [payment.Fold].
type account struct {
	publicID string
	state    states.State
	ops      []*booking
	keys     []*key
	events   []eventSeen
	// posted is the sum of the ledger's entries, for each of sentKinds.
	posted   [len(sentKinds)]int64
	hookRuns int
	// debits are the attempts that the journal has had as with the bank.
	debits []string
	// unbooked are the versions that noted money going back, until that is booked.
	unbooked []int32
	// voidedIn is the version at which a void was first wanted.
	voidedIn int32
	// completed, and the rest, say that it has been so at any time.
	completed, hookWaived, freedByOperator, closedByOperator, gaveUp bool
}

// booking is one operation, as the journal has it.
type booking struct {
	no       int32
	kind     provider.Kind
	key, ref string
	amount   int64
	status   states.OpStatus
	external bool
	// implicit is a capture that came with the authorisation, and returns one that only gives money back.
	implicit, returns bool
	// paymentRef is set if it belongs to a second payment.
	paymentRef string
	lingers    bool
	restored   bool

	// counted and made are its sends, as committed and as they left.
	counted, made         int
	lastCounted           time.Duration
	firstMade             time.Duration
	entries, sendsEntered int
}

func (o *booking) atProvider() bool { return o.status.Open() && o.status != states.OpRecorded }

func (o *booking) lane() int32 {
	if o.kind == provider.Refund {
		return o.no
	}
	return payment.MainLane
}

func (o *booking) count(now time.Duration) {
	o.status, o.lastCounted = states.OpSent, now
	o.counted++
}

// find returns the earliest operation that matches, or nil.
func (a *account) find(match func(*booking) bool) *booking {
	if i := slices.IndexFunc(a.ops, match); i >= 0 {
		return a.ops[i]
	}
	return nil
}

func (a *account) op(no int32) *booking { return a.find(func(o *booking) bool { return o.no == no }) }

func (a *account) sentAs(key string) *booking {
	return a.find(func(o *booking) bool { return key != "" && o.key == key })
}

// hasRef reports whether a provider's reference finds the payment.
func (a *account) hasRef(ref string) bool {
	return a.ops[0].ref == ref || a.find(func(o *booking) bool { return o.paymentRef == ref }) != nil
}

// atProvider returns the operation whose outcome a lane waits for, or nil.
func (a *account) atProvider(lane int32) *booking {
	return a.find(func(o *booking) bool {
		return o.lane() == lane && o.atProvider() && o.status != states.OpActionRequired
	})
}

// waitsFor reports whether a reason can be true of a lane.
func (a *account) waitsFor(lane int32, reason payment.Reason) bool {
	switch reason {
	case payment.ReasonAwaitingProvider, payment.ReasonOutcomeUnknown, payment.ReasonAmountMismatch:
		return a.atProvider(lane) != nil
	case payment.ReasonActionRequired:
		return a.state == states.RequiresAction
	case payment.ReasonHold, payment.ReasonHoldOverdue:
		return a.state == states.Authorised && a.find(func(o *booking) bool { return o.lane() == lane && o.status.Open() }) == nil
	default:
		return reason != ""
	}
}

// enter takes in an entry, and returns the operations that it reports on and opens.
func (a *account) enter(version int32, e *payment.Entry, now time.Duration) (reported, opened *booking) {
	var detail payment.Detail
	if e.Detail != nil {
		detail = *e.Detail
	}
	a.state, a.completed = e.State, a.completed || e.State == states.Completed
	if e.Opens != "" {
		opened = &booking{no: version, kind: e.Opens, amount: e.OpensAmount, status: states.OpRecorded, external: e.Op == version}
		opened.implicit, opened.returns, opened.paymentRef = detail.Implicit, detail.Returns, detail.PaymentRef
		if e.Opens == provider.Void && a.voidedIn == 0 {
			a.voidedIn = version
		}
		if a.ops = append(a.ops, opened); !opened.external && !opened.implicit {
			opened.key = derivedKey(e.KeyID, e.Opens)
		}
		if detail.Generation != 0 {
			opened.key += fmt.Sprint("#", detail.Generation)
		}
		// The commits that a backup lacks may have gone on to Pay's own capture.
		if a.ops[0].restored && e.Opens == provider.Capture && opened.key != "" && e.KeyID == a.keys[0].intent.ID {
			opened.status = states.OpSent
		}
		if e.OpensSent {
			opened.count(now)
		}
	}
	a.gaveUp, a.unbooked = a.gaveUp || detail.Presumed, slices.DeleteFunc(a.unbooked, func(v int32) bool { return v == detail.Clears })
	if detail.Debit != "" {
		a.debits = append(a.debits, detail.Debit)
	}
	if n := detail.Evidence; n != nil && n.Kind != provider.Capture && n.Status == provider.Succeeded {
		a.unbooked = append(a.unbooked, version)
	}
	if claimed := a.op(detail.Claims); claimed != nil && e.Op == 0 { // its request has come again
		claimed.key, claimed.external = derivedKey(e.KeyID, claimed.kind), false
	} else if claimed != nil { // the two are one
		claimed.key, claimed.external = a.op(e.Op).key, false
		a.op(e.Op).key, a.op(e.Op).status = "", e.Status
		return claimed, opened
	}
	if o := a.op(detail.Lingering); o != nil {
		o.lingers = true
	}
	if reported = a.op(e.Op); reported == nil {
		return nil, opened
	}
	reported.status, reported.lingers = e.Status, reported.lingers || e.Status == states.OpUnresendable
	reported.restored = (reported.restored || !detail.RestoredFrom.IsZero()) && e.Status != states.OpRecorded
	if e.Ref != "" {
		reported.ref = e.Ref
	}
	if e.Status == states.OpSucceeded && detail.Reported.Minor != 0 {
		reported.amount = detail.Reported.Minor
	}
	if e.Status == states.OpSent && detail.RestoredFrom.IsZero() {
		reported.count(now)
		reported.sendsEntered++
	}
	if detail.Note == "" && detail.ReportedAt.IsZero() {
		reported.entries++
	}
	return reported, opened
}

func (a *account) sum() (t payment.Totals) {
	for _, o := range a.ops {
		if o.kind == provider.Refund && o.status.Open() {
			t.Reserved += o.amount
		}
		if o.returns {
			t.ChargedBack -= o.amount
		}
		if o.status != states.OpSucceeded {
			continue
		}
		switch o.kind {
		case provider.Authorise, provider.Increase:
			t.Authorised = max(t.Authorised, o.amount)
		case provider.Capture:
			t.Captured += o.amount
		case provider.Refund:
			t.Refunded += o.amount
		case provider.Chargeback:
			t.ChargedBack += o.amount
		default:
		}
	}
	return t
}

// asked is what captures have taken, or may yet.
func (a *account) asked() (sum int64) {
	for _, o := range a.ops {
		if o.kind == provider.Capture && o.paymentRef == "" && o.status != states.OpDeclined && o.status != states.OpCancelled {
			sum += o.amount
		}
	}
	return sum
}

// tookNothing reports whether the payment has ended as if without money.
func (a *account) tookNothing() bool {
	return a.state == states.Declined || a.state == states.Voided || a.state == states.Expired
}
