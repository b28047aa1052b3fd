package payment

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// Record is everything stored about one payment, from one snapshot.
type Record struct {
	*Header
	OrderFreed bool
	Intents    []Intent // the payment's own key first
	Entries    []*Entry // version 1 first, without gaps
	Lanes      []Lane
	// Method is personal data, and so is kept beside the journal.
	Method provider.PaymentMethod
	// Damage is set if a row could not be decoded.
	Damage error
}

// Header is what never changes about a payment.
type Header struct {
	ID        ID
	Number    int64
	Account   string
	Order     string
	Amount    money.Amount
	Provider  string // an identity, as provider.Info gives it
	NeedsHook bool
	Terms     *Terms // nil for a payment of format 1
	Details   Details
}

// Terms are the settings of the process that recorded a payment. They stay with
// it, whichever process works on it later.
type Terms struct {
	ActionTimeout time.Duration `json:"action_ns"`
	Hook          string        `json:"hook,omitempty"` // its name
	// OneCall says that the authorisation is sent with CaptureNow.
	OneCall bool   `json:"one_call,omitempty"`
	Origin  Origin `json:"origin,omitempty"`
}

// Details is the part of a request that outlives its key.
type Details struct {
	Customer    string            `json:"customer,omitempty"`
	Description string            `json:"description,omitempty"`
	Metadata    map[string]string `json:"metadata,omitempty"`
}

// Verb is what a key asked for.
type Verb string

// The verbs.
const (
	VerbPay       Verb = "pay"
	VerbAuthorise Verb = "authorise"
	VerbCapture   Verb = "capture"
	VerbVoid      Verb = "void"
	VerbRefund    Verb = "refund"
	VerbIncrease  Verb = "increase"
)

// Intent is one idempotency key.
type Intent struct {
	ID      ID
	Key     string
	Verb    Verb
	Request Request
	Expired bool // Request has been pruned
}

// Request is the part of a request that is pruned, as the caller gave it,
// before defaults. It is a stored format: a zero value is left out, so that a
// field added later compares equal for callers who do not use it.
type Request struct {
	Method       string       `json:"method,omitempty"`
	MethodHash   string       `json:"method_hash,omitempty"` // in place of a Method that may not be kept
	Provider     string       `json:"provider,omitempty"`
	ReturnURL    string       `json:"return_url,omitempty"`
	OffSession   bool         `json:"off_session,omitempty"`
	MultiCapture bool         `json:"multi_capture,omitempty"`
	NotAfter     time.Time    `json:"not_after,omitzero"`
	Amount       money.Amount `json:"amount,omitzero"` // of a capture or refund
	All          bool         `json:"all,omitempty"`
	KeepOpen     bool         `json:"keep_open,omitempty"`

	Merchant    string            `json:"merchant,omitempty"`
	Reason      string            `json:"reason,omitempty"` // of a refund
	Collect     provider.Collect  `json:"collect,omitempty"`
	SaveMethod  bool              `json:"save_method,omitempty"`
	Increasable bool              `json:"increasable,omitempty"`
	NotBefore   time.Time         `json:"not_before,omitzero"`
	Shopper     *provider.Shopper `json:"shopper,omitempty"`
	Options     json.RawMessage   `json:"options,omitempty"`
	OptionsHash string            `json:"options_hash,omitempty"` // once Options have gone
}

// Entry is one row of the journal. It can report on one operation and open
// another. An operation is named by the version that opened it.
type Entry struct {
	At    time.Time
	Stamp int64
	KeyID ID
	Actor string
	State states.State

	Op     int32
	Status states.OpStatus
	Ref    string

	Opens       provider.Kind
	OpensAmount int64
	OpensFinal  bool
	OpensSent   bool

	HoldUntil time.Time
	Detail    *Detail
}

// Releases reports whether the entry ends the hold.
func (e *Entry) Releases() bool { return e.Detail != nil && e.Detail.Released }

// Detail is what few entries have. A release that meets a field which it does
// not know leaves the payment alone, so whatever changes an entry's meaning
// belongs here.
type Detail struct {
	Code string `json:"code,omitempty"`
	Explanation
	// AlreadyDone says that Op came too late, since somebody else had acted.
	AlreadyDone bool `json:"already_done,omitempty"`
	// Reported is the provider's amount, where it is not the one asked for.
	Reported money.Amount `json:"reported,omitzero"`
	// ReportedAt is the time of the notice that this entry applies.
	ReportedAt time.Time `json:"reported_at,omitzero"`
	// Released says that the provider has confirmed that nothing more is held.
	Released bool `json:"released,omitempty"`
	// Lingering is an operation that the provider may carry out at any later time.
	Lingering int32 `json:"lingering,omitempty"`
	// Reviewed says that a person has looked at what the payment waited on.
	Reviewed bool `json:"reviewed,omitempty"`
	// RestoredFrom is the time of a backup that may lack later sends.
	RestoredFrom time.Time `json:"restored_from,omitzero"`
	// Note is an operator's reason, or a caller's for the refund opened.
	Note string `json:"note,omitempty"`
	// StartsTally says that Op's further sends are counted in its lane.
	StartsTally bool `json:"starts_tally,omitempty"`
	// Tally is the lane's count, as it stood just before this entry.
	Tally Tally `json:"tally,omitzero"`

	// Implicit says that the provider made the capture opened, with the authorisation.
	Implicit bool `json:"implicit,omitempty"`
	// Session, Slow and Grants are the provider's, of the authorisation.
	Session provider.Session `json:"session,omitzero"`
	Slow    bool             `json:"slow,omitempty"`
	Grants  provider.Grants  `json:"grants,omitzero"`
	// Debit is an attempt that makes the authorisation Slow, where attempts have references of their own.
	Debit string `json:"debit,omitempty"`
	// FailedDebit is such an attempt that has failed. The notice of its start may still come.
	FailedDebit string `json:"failed_debit,omitempty"`
	// PaymentRef is the second payment that the operation opened belongs to.
	PaymentRef string `json:"payment_ref,omitempty"`

	// Continued says that the shopper's answer to a challenge is about to be passed on.
	Continued bool `json:"continued,omitempty"`
	// Presumed says that Released is our own conclusion, not the provider's report.
	Presumed bool `json:"presumed,omitempty"`
	// LateHold says that a hold has appeared after the payment was given up.
	LateHold bool `json:"late_hold,omitempty"`
	// Generation gives the operation opened a derived key of its own, where an
	// earlier one of its kind has spent that of its key.
	Generation int32 `json:"generation,omitempty"`

	// Evidence is a notice that cannot be booked yet. Clears is the version that
	// noted one which has now been booked, or Dismissed.
	Evidence  *provider.Notice `json:"evidence,omitempty"`
	Clears    int32            `json:"clears,omitempty"`
	Dismissed bool             `json:"dismissed,omitempty"`
	// DerivedKey is what the external operation opened was sent under. Claims is
	// such an operation, which this entry's key turns out to have asked for.
	DerivedKey string `json:"derived_key,omitempty"`
	Claims     int32  `json:"claims,omitempty"`
	// Unclaimed says that the operation opened is one that a restored backup lacked.
	// Acknowledges is such an operation, which an operator has claimed.
	Unclaimed    bool  `json:"unclaimed,omitempty"`
	Acknowledges int32 `json:"acknowledges,omitempty"`
	// Adopted says that the entry tells of the time before the payment was adopted.
	// It has no event, and posts against the opening balance.
	Adopted bool `json:"adopted,omitempty"`
	// Returns says that the operation opened takes its amount off its kind's total.
	Returns bool `json:"returns,omitempty"`
	// Correction is the key of an operator's correction.
	Correction string `json:"correction,omitempty"`

	// Dispute is news of InDispute, or opens a dispute if that is 0.
	Dispute   *DisputeNews `json:"dispute,omitempty"`
	InDispute int32        `json:"in_dispute,omitempty"`
	// Movement is the provider's id of what this entry posts for InDispute, or
	// else of what the version NamesMovement posted.
	Movement      string `json:"movement,omitempty"`
	NamesMovement int32  `json:"names_movement,omitempty"`
}

// Explanation is what a provider said about a refusal, beside its code.
type Explanation struct {
	Advice    provider.Advice `json:"advice,omitempty"`
	Param     string          `json:"param,omitempty"`
	RequestID string          `json:"request_id,omitempty"`
}

// Totals are a payment's amounts after an entry.
type Totals struct {
	Authorised, Captured, Refunded, Reserved, ChargedBack int64
}

// MainLane is the lane of a payment's authorisation, captures, void and hook.
const MainLane int32 = 1

// Queue separates work that must not hold other work up.
type Queue string

// The queues.
const (
	QueueReady Queue = "ready"
	QueueRetry Queue = "retry" // its last try failed
	QueueHook  Queue = "hook"  // a process with any hook can help, as format 1 has it
)

// HookQueue holds the payments that only the hook of this name can help.
func HookQueue(name string) Queue { return QueueHook + ":" + Queue(name) }

// AwaitsHook reports whether the lane has been left for a hook that has yet to be tried.
func (l *Lane) AwaitsHook() bool {
	return l.Holder == 0 && l.Tries == 0 && strings.HasPrefix(string(l.Queue), string(QueueHook))
}

// Lane is one row of open work: the payment's own progress, one refund or one dispute.
type Lane struct {
	No        int32
	Queue     Queue
	Reason    Reason
	Due       time.Time // the next try or the end of the lease; zero is never
	Holder    int64     // whose lease it is, or 0
	Tries     int32     // failures in a row
	TriedAt   time.Time // when the latest of them was
	LastError string
	Tally     Tally
}
