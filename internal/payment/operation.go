package payment

import (
	"fmt"
	"time"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// Op is one authorisation, increase, capture, void, refund or chargeback. Fields
// that end in "In" are versions, and 0 for "not yet".
type Op struct {
	No     int32 // the version that opened it
	Key    ID
	Kind   provider.Kind
	Amount int64
	Final  bool // a capture that releases the rest of the hold
	// External says that we know of it only from the provider.
	External bool
	// Returns says that it takes its amount off its kind's total, as a partial
	// return or a correction does.
	Returns bool
	// PaymentRef is set if it belongs to a second payment that the provider took.
	PaymentRef string
	// Merged says that it turned out to be an external operation, which now has its key.
	Merged bool
	// Unclaimed says that a restored backup lacked it, and that nobody has claimed it since.
	Unclaimed bool

	Status    states.OpStatus
	Ref, Code string
	Explanation
	ChangedIn int32
	// Sends counts the tries that may have reached the provider.
	Sends int32
	// Successes and Failures count how often it has succeeded, and how often it
	// was declined or taken back. A statement has a line for each.
	Successes, Failures int32

	attempts int32 // every send ever counted, which tells one from the next
	sentIn   int32
	// These point into an entry or a tally, since an entry learns its time on commit.
	firstSent, lastSent *time.Time

	reportedAt   time.Time // of the latest notice applied, by the provider's clock
	closedIn     int32     // when it first stopped being open
	succeededIn  int32     // the first time only
	restored     bool      // it may also have been sent at Payment.restoredFrom
	lingers      bool      // no absence proves that it will not happen
	tallied      bool      // its sends are counted in its lane
	alreadyDone  bool      // somebody else had acted first
	implicit     bool      // a capture that came with the authorisation
	slow         bool      // it may rightly wait for days
	wasTakenBack bool      // at any time
	generation   int32
	dispute      int32  // of a chargeback
	sentUnder    string // the key of an external operation, if its notice gave one
}

// apply takes in entry v, which reports on o.
func (o *Op) apply(v int32, e *Entry, detail *Detail) {
	if e.Status != o.Status {
		o.Status, o.ChangedIn, o.Code, o.Explanation = e.Status, v, detail.Code, detail.Explanation
		o.slow = false
		o.alreadyDone, o.Merged = detail.AlreadyDone, detail.Claims != 0
		switch e.Status {
		case states.OpSucceeded:
			o.Successes++
		case states.OpDeclined, states.OpTakenBack:
			o.Failures++
		default:
		}
	}
	o.wasTakenBack = o.wasTakenBack || e.Status == states.OpTakenBack
	if e.Ref != "" {
		o.Ref = e.Ref
	}
	if !detail.ReportedAt.IsZero() {
		o.reportedAt = detail.ReportedAt
	}
	o.restored = o.restored || !detail.RestoredFrom.IsZero()
	o.tallied, o.slow = o.tallied || detail.StartsTally, o.slow || detail.Slow
	switch e.Status {
	case states.OpSent:
		o.countSend(v, e)
	case states.OpRecorded:
		o.forgetSends()
	case states.OpSucceeded:
		if o.succeededIn == 0 {
			o.succeededIn = v
		}
		if detail.Reported.Minor != 0 { // the provider's figure was booked
			o.Amount = detail.Reported.Minor
		}
	default:
	}
	if !o.Open() && o.closedIn == 0 {
		o.closedIn = v
	}
}

func (o *Op) countSend(v int32, e *Entry) {
	o.Status, o.sentIn, o.lastSent = states.OpSent, v, &e.At
	o.attempts++
	if o.Sends++; o.firstSent == nil {
		o.firstSent = &e.At
	}
}

func (o *Op) forgetSends() {
	o.Status, o.Sends, o.firstSent, o.lastSent, o.restored = states.OpRecorded, 0, nil, nil, false
}

// Open reports whether the operation has yet to reach an outcome.
func (o *Op) Open() bool { return o.Status.Open() }

// unknown reports whether the provider has yet to say anything of a send.
func (o *Op) unknown() bool {
	return o.Status == states.OpSent || o.Status == states.OpDoubted || o.Status == states.OpUnresendable
}

// AtProvider reports whether an open operation may have reached the provider.
func (o *Op) AtProvider() bool { return o != nil && o.Open() && o.Status != states.OpRecorded }

// unsent reports whether an operation is surely not at the provider, and so can
// still be withdrawn.
func (o *Op) unsent() bool { return o != nil && o.Status == states.OpRecorded }

// isOwnCapture is false for the capture of a second payment.
func (o *Op) isOwnCapture() bool { return o.Kind == provider.Capture && o.PaymentRef == "" }

func (o *Op) movesMoney() bool {
	return o.Kind == provider.Capture || o.Kind == provider.Refund || o.Kind == provider.Chargeback
}

// Booked is what the operation has moved in the ledger, all told.
func (o *Op) Booked() int64 {
	switch {
	case o == nil || !o.movesMoney():
	case o.Returns && !o.Open():
		return -o.Amount
	case o.Status == states.OpSucceeded:
		return o.Amount
	}
	return 0
}

// KeyKind is what the operation's derived key is derived from, beside its key.
func (o *Op) KeyKind() provider.Kind {
	if o.implicit {
		return provider.Authorise
	}
	if o.generation == 0 {
		return o.Kind
	}
	return o.Kind + provider.Kind(fmt.Sprint("#", o.generation))
}

// KeyKinds returns what [Op.KeyKind] can be under a key of this verb, up to a second void.
func (v Verb) KeyKinds() []provider.Kind {
	switch v {
	case VerbCapture, VerbVoid, VerbRefund, VerbIncrease:
		return []provider.Kind{provider.Kind(v)}
	default:
		return paymentKeyKinds
	}
}

var paymentKeyKinds = []provider.Kind{provider.Authorise, provider.Capture, provider.Void, (&Op{Kind: provider.Void, generation: 1}).KeyKind()}

// Lane is the lane that works on the operation. The SQL function read_payments
// lists the kinds that can have one of their own.
func (o *Op) Lane() int32 {
	if o.Kind == provider.Refund {
		return o.No
	}
	return MainLane
}

// sent says when an operation may have reached the provider.
func (p *Payment) sent(o *Op) provider.Sent {
	sent := provider.Sent{First: p.Entry(1).At, Last: p.Entry(o.No).At, Ref: o.Ref}
	if o.Sends > 0 {
		sent.First, sent.Last = *o.firstSent, *o.lastSent
	}
	if o.restored {
		sent.First = earlier(sent.First, p.restoredFrom)
		if at := p.Entry(p.restoredIn).At; at.After(sent.Last) {
			sent.Last = at
		}
	}
	return sent
}
