package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/provider"
)

// InboxItem is a stored notice.
type InboxItem struct {
	Provider string // an identity
	// Account is that of the payment which the notice has matched, if any. It only decides whose turn a retry takes.
	Account    string
	Notice     provider.Notice
	ReceivedAt time.Time
	// Due is when to try it again, or zero if it needs nothing more.
	Due time.Time
	// WasDue is when a claimed item fell due.
	WasDue time.Time

	id      payment.ID
	text    string
	retried bool
}

// IsRetry reports whether the item has been claimed from the inbox.
func (item *InboxItem) IsRetry() bool { return item.id != payment.ID{} }

// For returns the notice as a new item, due now in another identity's queue.
func (item *InboxItem) For(identity, account string, now time.Time) InboxItem {
	n := item.Notice
	if to := payment.ParseIdentity(identity); to.Chosen { // a provider's merchants share one
		identity, n.Merchant = to.For("").String(), to.Merchant
	}
	return InboxItem{Provider: identity, Account: account, Notice: n, ReceivedAt: now, Due: now}
}

// maxWaiting is far more notices than one payment gets.
const maxWaiting = 100

// WaitingNotices returns the notices for a provider's payment that have yet to be applied.
// A merchant's payment gets only that merchant's, and any other gets no merchant's.
func (s *Store) WaitingNotices(ctx context.Context, identity, paymentRef string) (notices []provider.Notice, err error) {
	rows, _ := s.pool.Query(ctx, s.sql(`
		SELECT notice::text FROM payonce.inbox
		WHERE due IS NOT NULL AND notice ->> 'payment_ref' = $2::text AND split_part(provider, ':', 1) = split_part($1::text, ':', 1)
		  AND CASE WHEN provider LIKE '%:merchant=' THEN provider || (notice ->> 'merchant') = $1::text ELSE $1::text NOT LIKE '%:merchant=%' END
		ORDER BY received_at LIMIT $3::integer`), identity, paymentRef, maxWaiting)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, text := range texts {
		// One that cannot be read is listed when it is claimed.
		if n := new(provider.Notice); new(decoder).decode([]byte(text), n) == nil && payment.VetNotice(n) == nil {
			notices = append(notices, *n)
		}
	}
	return notices, err
}

// PutNotice stores a notice, or sets the due time of one that is stored and
// not yet done.
func (s *Store) PutNotice(ctx context.Context, item InboxItem) error {
	item.text = toJSON(&item.Notice)
	if item.retried = item.IsRetry(); !item.retried {
		item.id = payment.Digest(item.Provider, item.text)
	}
	if item.Due.IsZero() && item.Notice.Method != nil { // personal data, which nothing needs any more
		item.Notice.Method = nil
		item.text = toJSON(&item.Notice)
	}
	_, err := s.notices.do(ctx, item)
	return err
}

func (s *Store) noticeBatch(ctx context.Context, tx Tx, lockWait time.Duration, in []*InboxItem) ([]struct{}, error) {
	a := s.newArguments("", lockWait, false)
	array(a, in, nil, func(a *arguments, item *InboxItem) {
		a.id(item.id)
		a.time(item.Due)
		a.text(item.Provider)
		a.text(item.Account)
		a.json(item.text)
		a.bool(item.retried)
	})
	_, _, err := s.write(ctx, tx, s.sql("SELECT payonce.put_notices($1, $2)"), a)
	return make([]struct{}, len(in)), err
}

// PostponeNotice sets a notice's due time, and leaves the rest of its row as it is.
func (s *Store) PostponeNotice(ctx context.Context, id payment.ID, wait time.Duration) error {
	_, err := s.pool.Exec(ctx, s.sql(`
		UPDATE payonce.inbox SET due = (SELECT payonce.clock()) + $2::bigint * interval '1 microsecond'
		WHERE id = $1 AND due IS NOT NULL`), uuidOf(id), wait.Microseconds())
	return err
}
