package statement

import (
	"encoding/hex"
	"time"

	"github.com/payonce/payonce/money"
)

// Format is a kind of file.
type Format string

// The formats, each known from its header.
const (
	// StripeReport is an itemised balance or payout reconciliation report.
	StripeReport Format = "stripe_report"
	// StripeActivity is the Dashboard's export of all activity.
	StripeActivity Format = "stripe_activity"
	// StripePayments is the Dashboard's export of payments. It vouches for
	// charges only: it has no single refunds, and its lines settle nothing.
	StripePayments Format = "stripe_payments"
	// AdyenSettlement is the settlement details report.
	AdyenSettlement Format = "adyen_settlement"
	// Plain has the columns reference, type, amount, currency and date, and
	// optionally provider, merchant, batch, payment_id, operation_reference,
	// key, fee, net and description.
	Plain Format = "plain"
	// Camt053 is a bank's ISO 20022 statement.
	Camt053 Format = "camt.053"
)

// Type is what a line records.
type Type string

// The types of line.
const (
	Charge             Type = "charge"
	ChargeFailure      Type = "charge_failure"
	Refund             Type = "refund"
	RefundFailure      Type = "refund_failure"
	Chargeback         Type = "chargeback"
	ChargebackReversal Type = "chargeback_reversal"
	// CaptureRelease returns the uncaptured part of a Charge that was booked
	// for the whole hold, as older versions of Stripe's API do.
	CaptureRelease Type = "capture_release"
	// Uncaptured is an attempt that took no money, in [StripePayments].
	Uncaptured    Type = "uncaptured"
	Fee           Type = "fee"
	Payout        Type = "payout"
	PayoutFailure Type = "payout_failure"
	// Transfer moves money between balances, batches or reserves.
	Transfer   Type = "transfer"
	Adjustment Type = "adjustment"
	BankCredit Type = "bank_credit"
	BankDebit  Type = "bank_debit"
	// BankPending is an entry that the bank has not booked.
	BankPending Type = "bank_pending"
	// Unknown is any other type; [Line.RawType] names it.
	Unknown Type = "unknown"
)

// OfPayment reports whether lines of this type belong to one payment.
func (t Type) OfPayment() bool {
	switch t {
	case Charge, ChargeFailure, Refund, RefundFailure, Chargeback, ChargebackReversal, CaptureRelease, Uncaptured:
		return true
	default:
		return false
	}
}

// ID identifies a line whichever file brings it, however that was saved.
// Identical rows of one file are numbered, so their IDs differ. IDs are stored,
// so their derivation must never change.
type ID [16]byte

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Line is one row of a report, or one entry of a bank statement. A string is
// empty where the file does not give it, and never holds a control character.
type Line struct {
	ID ID
	// Number is the line of the file on which the row starts, from 1.
	Number int
	// Provider is "stripe", "adyen", or what a plain file or [Options] name.
	Provider string
	// Merchant is the merchant account, or the account at a bank.
	Merchant string
	// Batch is the payout's id, the batch's number, or a bank statement's id.
	Batch string

	Type Type
	// RawType is the file's own word for the type.
	RawType string

	// PaymentRef is the provider's id of the payment. In a plain file it is the
	// reference, unless that is a PaymentID.
	PaymentRef string
	// Ref is the provider's id of this capture, refund, dispute or payout, or a
	// bank's id of the entry.
	Ref string
	// ChargeRef is Stripe's id of the charge that the line belongs to.
	ChargeRef string
	// PaymentID is the engine's id of the payment, in lower case.
	PaymentID string
	// Key is the operation's derived key, in lower case. It is known by its
	// shape alone, so it may be another system's.
	Key string
	// Description is free text, with card numbers masked. A bank's holds the
	// payer, the end-to-end id and the remittance text.
	Description string

	// Charged is the amount as the customer saw it. It is never negative, and
	// is set for the types that are [Type.OfPayment].
	Charged money.Amount
	// ChargedAssumed says that the file gives only the settled amount, which
	// Charged repeats. Another currency than the payment's then proves nothing.
	ChargedAssumed bool

	// Currency is the currency of settlement, in which Gross, Fee and Net count
	// ISO minor units. Gross and Net are positive for money that the merchant
	// gains, and Fee for a cost. A line of the type Fee has its cost in Gross.
	Currency        string
	Gross, Fee, Net int64

	// At is in UTC. Unless ZoneKnown is set, the file gave no zone or no time of
	// day, and At may be out by up to a day.
	At        time.Time
	ZoneKnown bool
}

// typeNames maps each format's words, as [fold] leaves them, to types. The
// formats share one table because no word has two meanings.
var typeNames = invert(map[Type][]string{
	Charge:             {"charge", "payment", "capture", "sale", "settled", "charged", "captured", "paid", "purchase", "sales", "cardpayment"},
	ChargeFailure:      {"chargefailure", "paymentfailurerefund", "capturefailed", "settledreversed"},
	Refund:             {"refund", "refunded", "paymentrefund", "refunds", "partialrefund"},
	RefundFailure:      {"refundfailure", "refundfailed", "failedrefund", "refundreversal", "refundedreversed"},
	Chargeback:         {"chargeback", "secondchargeback", "dispute", "disputed", "chargedback"},
	ChargebackReversal: {"chargebackreversal", "chargebackreversed", "disputereversal"},
	CaptureRelease:     {"capturerelease", "partialcapturereversal"},
	Fee: {
		"fee", "fees", "commission", "processingfee", "stripefee", "stripefxfee", "taxfee", "tax",
		"networkcost", "invoicededuction", "misccosts", "paymentcost",
	},
	Payout:        {"payout", "merchantpayout", "payouts", "withdrawal"},
	PayoutFailure: {"payoutfailure", "payoutreversal", "payoutcancel", "merchantpayoutreversed"},
	Transfer: {
		"transfer", "transferreversal", "balancetransfer", "topup", "topupreversal",
		"riskreservedfunds", "reservedfunds", "reserveadjustment", "depositcorrection",
	},
	Adjustment: {"adjustment", "otheradjustment", "manualcorrected"},
})

func invert(words map[Type][]string) map[string]Type {
	types := map[string]Type{}
	for t, names := range words {
		for _, name := range names {
			types[name] = t
		}
	}
	return types
}

func typeOf(word string) Type {
	var buf [32]byte
	if t, ok := typeNames[string(fold(buf[:0], word))]; ok {
		return t
	}
	return Unknown
}
