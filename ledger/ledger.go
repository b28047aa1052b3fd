// Package ledger reads payonce's double-entry books, and checks them against
// themselves. It posts nothing: payments post through the engine, and statements
// through package reconcile. It only stores totals, so that balances stay quick.
package ledger

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/store"
	"github.com/payonce/payonce/money"
)

// chunkRows is how many rows one statement reads, which bounds its snapshot.
const chunkRows = 5000

// Account is an account of the chart, as opposed to a shop's account.
type Account string

// The chart of accounts.
const (
	Provider    Account = "provider"   // what providers hold for the merchant
	InTransit   Account = "in_transit" // paid out, and not yet seen at the bank
	Bank        Account = "bank"
	Sales       Account = "sales"
	Refunds     Account = "refunds"
	Chargebacks Account = "chargebacks"
	Fees        Account = "fees"
	// OtherSystems is what others have sold, less what they gave back, through an account that we share.
	OtherSystems Account = "other_systems"
	// Adjustments is what a provider's transfers, reserves and corrections have added.
	Adjustments Account = "adjustments"
	// Adopted is what adopted payments had taken, less what they had given back, when they
	// were adopted. OpeningBalance is its other side.
	Adopted        Account = "adopted"
	OpeningBalance Account = "opening_balance"
)

// Kind is what an entry records.
type Kind string

// The kinds of entry. All but the first four come from statements.
const (
	Capture     Kind = "capture"
	Refund      Kind = "refund"
	Chargeback  Kind = "chargeback"
	Opening     Kind = "opening" // what a payment had moved before it was adopted
	Fee         Kind = "fee"
	Payout      Kind = "payout"
	Arrival     Kind = "arrival" // of a payout at the bank
	OtherSystem Kind = "other_system"
	Adjustment  Kind = "adjustment"
)

// Filter narrows the ledger. A zero field matches everything, except Mode.
type Filter struct {
	// From and Before bound the entries' times. Balances as of a time need only Before.
	From, Before time.Time
	// Account is a shop's account. Fees and payouts belong to none.
	Account string
	// Provider is a provider's name.
	Provider string
	// Merchant is an account at the provider, such as one that payments name.
	Merchant string
	Currency string
	// Mode is one or the other, since they never add up. Default: [Live] once any
	// live money has moved, and [Test] until then.
	Mode Mode
}

// Balance totals one account in one currency.
type Balance struct {
	Account Account      `json:"ledger_account"`
	Debits  money.Amount `json:"debits"`
	Credits money.Amount `json:"credits"`
	// Balance is Debits less Credits, so a currency's balances add up to zero.
	Balance money.Amount `json:"balance"`
}

// Balances totals the entries that match, by currency and then by account.
func Balances(ctx context.Context, eng *engine.Engine, f Filter) ([]Balance, error) {
	rows, err := balances(ctx, driver.Of(eng).Store(), f)
	if err != nil {
		return nil, fmt.Errorf("read the ledger: %w", err)
	}
	balances := make([]Balance, len(rows))
	for i, row := range rows {
		amount := func(minor int64) money.Amount { return money.Amount{Minor: minor, Currency: row.Currency} }
		balances[i] = Balance{Account(row.Account), amount(row.Debits), amount(row.Credits), amount(row.Debits - row.Credits)}
	}
	return balances, nil
}

// Entry moves a positive amount between two accounts.
type Entry struct {
	At   time.Time `json:"at"`
	Kind Kind      `json:"kind"`
	// Reversal marks an entry that undoes one of its kind.
	Reversal bool         `json:"reversal"`
	Debit    Account      `json:"debit"`
	Credit   Account      `json:"credit"`
	Amount   money.Amount `json:"amount"`
	Provider string       `json:"provider"`
	// Merchant is the account at the provider, where the payment or the statement names it.
	Merchant string `json:"merchant,omitempty"`
	// Account and Operation are empty for an entry from a statement, and so is
	// PaymentID unless it is the fee of one payment.
	Account   string `json:"account,omitempty"`
	PaymentID string `json:"payment_id,omitempty"`
	Operation int    `json:"operation,omitempty"`
	// Ref is the provider's reference, if this entry brought it, or a fee's batch.
	Ref string `json:"ref,omitempty"`
	// Import is the import that posted an entry from a statement, or the one that it reverses.
	Import int64 `json:"import,omitempty"`
	// Cursor resumes a listing after this entry.
	Cursor Cursor `json:"cursor"`
}

// Cursor is a position among the entries. The empty one is the start.
type Cursor string

// ErrCursor is returned for a cursor that no entry gave.
var ErrCursor = errors.New("the cursor is not one that an entry gave")

type position struct {
	Account string `json:"a,omitempty"`
	Number  int64  `json:"n,omitempty"`
	Version int64  `json:"v,omitempty"`
	Posting []byte `json:"p,omitempty"`
}

func (c Cursor) position() (at position, err error) {
	if c == "" {
		return at, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(string(c))
	isDecoded := err == nil && json.Unmarshal(text, &at) == nil
	isPlace := !strings.ContainsRune(at.Account, 0) && (at.Posting == nil || len(at.Posting) == len(payment.ID{}))
	if !isDecoded || !isPlace {
		return at, ErrCursor
	}
	return at, nil
}

var errStopped = errors.New("the caller has enough")

// Entries streams the entries that match, after a cursor: payments' entries by
// account and payment, oldest first, and then those from statements. It holds
// no connection while the caller has an entry. An error ends the sequence.
func Entries(ctx context.Context, eng *engine.Engine, f Filter, after Cursor) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		at, err := after.position()
		if err == nil {
			err = walk(ctx, driver.Of(eng).Store(), f, at, func(rows []store.LedgerEntry) error {
				for _, row := range rows {
					seen := at.Number != 0 && row.PaymentNumber == at.Number && row.Version <= at.Version
					if !seen && !yield(entryOf(row), nil) {
						return errStopped
					}
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(Entry{}, fmt.Errorf("read the ledger: %w", err))
		}
	}
}

func walk(ctx context.Context, s *store.Store, filter Filter, at position, visit func([]store.LedgerEntry) error) error {
	f, err := filter.stored(ctx, s)
	if err != nil {
		return err
	}
	if at.Posting == nil {
		err := s.Spans(ctx, store.Place{Account: at.Account, Number: at.Number - 1}, chunkRows, func(span store.Span) error {
			rows, err := s.PaymentEntries(ctx, f, span)
			if err != nil {
				return err
			}
			return visit(rows)
		})
		if err != nil {
			return err
		}
	}
	var after payment.ID
	for copy(after[:], at.Posting); ; {
		rows, last, err := s.StatementEntries(ctx, f, after, chunkRows)
		if err != nil || last == (payment.ID{}) {
			return err
		}
		if err := visit(rows); err != nil {
			return err
		}
		after = last
	}
}

func entryOf(row store.LedgerEntry) Entry {
	at := position{Account: row.Account, Number: row.PaymentNumber, Version: row.Version}
	if row.Posting != (payment.ID{}) {
		at.Posting = row.Posting[:]
	}
	text, _ := json.Marshal(at) // Its fields cannot fail.
	return Entry{
		At: row.At.UTC(), Kind: Kind(row.Kind), Reversal: row.Reversal, Debit: Account(row.Debit), Credit: Account(row.Credit),
		Amount: money.Amount{Minor: row.Amount, Currency: row.Currency}, Provider: row.Provider, Merchant: row.Merchant,
		Account: row.Account, PaymentID: row.PaymentID, Operation: int(row.Operation), Ref: row.Ref, Import: row.Import,
		Cursor: Cursor(base64.RawURLEncoding.EncodeToString(text)),
	}
}
