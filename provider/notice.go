package provider

import (
	"regexp"
	"time"

	"github.com/payonce/payonce/money"
)

// Notice is a fact that a provider reports unasked, in a webhook, an event log
// or a statement. It holds parsed fields only, since raw bodies hold secrets.
//
// The expiry of a hold is an [Authorise] with the status [Lapsed]. A
// cancellation is a [Void] that [Succeeded].
//
// News of a dispute is a [Chargeback] that is [Accepted], with a Dispute and no
// Ref or Amount of its own. Where only the money is known, a chargeback is a
// Chargeback that Succeeded, and its reversal one that was [TakenBack], with the
// same Ref.
//
// A signed event that names a payment but cannot be understood, or contradicts
// itself, is an [Unrecognised] that is Accepted, with the event's type as its Code.
type Notice struct {
	Kind Kind `json:"kind"`
	Outcome
	// PaymentRef and PaymentID name the payment. At least one is set, unless [Notice.NamesOurVoid].
	// PaymentRef is left out where it might be another object's.
	PaymentRef string `json:"payment_ref,omitempty"`
	PaymentID  string `json:"payment_id,omitempty"`
	// Merchant is the account that the event names, unless the adapter knows that
	// it is its own.
	Merchant string `json:"merchant,omitempty"`

	// Key is the operation's derived key, where the provider echoes it from the
	// place in which the adapter put it. It marks the operation as ours.
	Key string `json:"key,omitempty"`
	// RequestKey is the idempotency key of the call behind the notice, whoever
	// made that call. It identifies an operation whose derived key it equals,
	// and otherwise says nothing: dashboards' keys look just like ours.
	RequestKey string `json:"request_key,omitempty"`

	// Closing marks a capture notice which says that the hold is closed, and
	// whose Amount is the total of all captures rather than one of them.
	Closing bool `json:"closing,omitempty"`
	// Total is what all captures had taken once this one was made, at a provider
	// whose captures share a Ref. Amount is then zero if only the total is known.
	Total money.Amount `json:"total,omitzero"`
	// Final marks a capture that released whatever was left of the hold. Unlike
	// with Closing, Amount is that capture's own.
	Final bool `json:"final,omitempty"`
	// First marks a capture's first success, at a provider that tells it from a
	// recapture. It comes before any takeback, whatever At says: a repeat of a
	// notice can bear a later time.
	First bool `json:"first,omitempty"`
	// MayRepeat marks a capture's takeback at such a provider. After a recapture it
	// cannot be told from a second takeback, so it is listed and not booked.
	MayRepeat bool `json:"may_repeat,omitempty"`

	// Unconfirmed marks a notice that may not mean what it says. It must not be
	// booked: the adapter is a [Confirmer], and says what to book instead.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Recovered is set by the engine, on what it has read back from the provider
	// because the books lack it: after a restore, or to adopt a payment.
	Recovered bool `json:"recovered,omitempty"`
	// Dispute goes with a [Chargeback].
	Dispute *Dispute `json:"dispute,omitempty"`

	// At is when it happened, by the provider's clock. It orders a success
	// and a takeback that arrive out of turn.
	At time.Time `json:"at,omitzero"`
}

// NamesOurVoid reports whether the notice can find its payment by the Ref that the
// reply to a void gave. A void can be sent before the payment has a Ref of its own.
func (n *Notice) NamesOurVoid() bool { return n.Kind == Void && n.Key != "" && n.Ref != "" }

// DisputeStatus is where a dispute stands. It says nothing about money.
type DisputeStatus string

// The statuses of a dispute. Rarely, one that has ended goes on: an inquiry
// that was closed becomes a chargeback, or a bank overturns a loss.
const (
	// DisputeInquiry is a bank's question, which may become a chargeback.
	DisputeInquiry DisputeStatus = "inquiry"
	// DisputeNeedsResponse is a chargeback that waits for the merchant's evidence.
	DisputeNeedsResponse DisputeStatus = "needs_response"
	// DisputeUnderReview waits for the bank, even if the money is back for now.
	DisputeUnderReview DisputeStatus = "under_review"
	DisputeWon         DisputeStatus = "won"
	DisputeLost        DisputeStatus = "lost"
	// DisputeClosed is an inquiry that ended, or a dispute that was prevented at no cost.
	DisputeClosed DisputeStatus = "closed"
)

// Ended reports whether the status is an outcome.
func (s DisputeStatus) Ended() bool { return s == DisputeWon || s == DisputeLost || s == DisputeClosed }

// Dispute is what one notice says of a dispute. An empty field is no news.
type Dispute struct {
	// Ref is the provider's id of the dispute. It is empty where the provider
	// names only the payment.
	Ref    string        `json:"ref,omitempty"`
	Status DisputeStatus `json:"status,omitempty"`
	// Reason is the provider's or the card scheme's code.
	Reason string `json:"reason,omitempty"`
	// Amount is what is disputed, which need not be what moved.
	Amount money.Amount `json:"amount,omitzero"`
	// RespondBy is the deadline for evidence.
	RespondBy time.Time `json:"respond_by,omitzero"`
	// Movements are some or all of the dispute's movements so far.
	Movements []Movement `json:"movements,omitempty"`
}

// Movement is money that a dispute took or returned.
type Movement struct {
	// ID is unique within the payment, and the same however often and with
	// whatever date the movement is reported.
	ID string `json:"id"`
	// Amount is positive when taken from the merchant and negative when
	// returned, without fees. It is in the currency charged; one in any other
	// cannot be booked.
	Amount money.Amount `json:"amount"`
	// Again marks a withdrawal that follows an earlier one of its dispute, as a
	// second chargeback does. It is needed only where a notice leaves that one out.
	Again bool `json:"again,omitempty"`
	// Inexact marks an Amount that is only an estimate, and must not be booked.
	Inexact bool `json:"inexact,omitempty"`
}

var keyShape = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)

// IsKey reports whether s has the shape of a derived key, which is that of any
// random UUID.
func IsKey(s string) bool { return keyShape.MatchString(s) }
