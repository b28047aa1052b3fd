package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/payonce/payonce/internal/lists"
	"github.com/payonce/payonce/internal/payment"
)

// ErrLeaseLost means that another process has taken a delivery over, or that
// its consumer has been removed.
var ErrLeaseLost = errors.New("the delivery is no longer this process's")

// settleEvery gathers the deliveries of many small commits into one statement.
const settleEvery = 5 * time.Millisecond

// Outbox is the events that one consumer has yet to hear of.
type Outbox struct {
	store    *Store
	consumer string
	settles  *batcher[settlement, settled]
}

// Outbox does not register the consumer: [Outbox.Register] does.
func (s *Store) Outbox(consumer string) *Outbox {
	o := &Outbox{store: s, consumer: consumer}
	o.settles = newBatcher(s, o.settleBatch, func(d settlement) string { return d.Account }, nil)
	return o
}

// Lease is how long a claim or a renewal lasts.
func (o *Outbox) Lease() time.Duration { return o.store.lease }

// Delivery is a leased range of one payment's versions.
type Delivery struct {
	Account   string
	PaymentID payment.ID
	// First is the earliest version that the consumer has yet to take.
	First, Last int32
	Tries       int32 // failures in a row
	LastError   string
	// Leased is a time, by this machine's clock, from before the lease began.
	Leased time.Time

	number int64
	lease  time.Time
	// handedOver says that it came from a commit, and not with the others of a claim.
	handedOver bool
	// written is the payment, if this process made its latest commit. If not,
	// record is what was read, or nil if the payment is gone.
	written *payment.Payment
	record  *payment.Record
}

// Payment returns the payment that the events are of. Its error may be a [*payment.Unreadable].
func (d *Delivery) Payment() (*payment.Payment, error) {
	switch {
	case d.written != nil:
		return d.written, nil
	case d.record == nil || int(d.Last) > len(d.record.Entries):
		return nil, errors.New("the payment's journal is damaged")
	}
	return payment.Fold(d.record)
}

type settlement struct {
	Delivery
	wait time.Duration
}

type settled struct {
	ours bool
	due  pgtype.Timestamptz // null if a writer had the row
}

// Settle stores d's First, Tries and LastError, and keeps everyone off the
// rest for wait. That renews a lease, or ends it with a backoff. Versions
// appended since the claim stay queued.
func (o *Outbox) Settle(ctx context.Context, d *Delivery, wait time.Duration) error {
	if isDone := d.First > d.Last; isDone && d.handedOver {
		time.Sleep(time.Until(time.Now().Truncate(settleEvery).Add(settleEvery)))
	}
	for delay := time.Millisecond; ; delay = min(2*delay, 100*time.Millisecond) {
		result, err := o.settles.do(ctx, settlement{*d, wait})
		switch {
		case err != nil:
			return err
		case !result.ours:
			return ErrLeaseLost
		case result.due.Valid:
			d.lease = result.due.Time
			return nil
		}
		time.Sleep(delay)
	}
}

func (o *Outbox) settleBatch(ctx context.Context, tx Tx, _ time.Duration, in []*settlement) ([]settled, error) {
	var (
		results = make([]settled, len(in))
		n       int64
		due     pgtype.Timestamptz
	)
	rows, _ := o.store.on(tx).Query(ctx, o.store.sql("SELECT * FROM payonce.settle_events($1, $2, $3, $4, $5, $6, $7, $8, $9)"),
		o.store.scope(in[0].Account), o.consumer,
		lists.Map(in, func(s *settlement) string { return s.Account }),
		lists.Map(in, func(s *settlement) int64 { return s.number }),
		lists.Map(in, func(s *settlement) pgtype.Timestamptz { return nullTime(s.lease) }),
		lists.Map(in, func(s *settlement) int32 { return s.First }),
		lists.Map(in, func(s *settlement) int64 { return s.wait.Microseconds() }),
		lists.Map(in, func(s *settlement) int32 { return s.Tries }),
		lists.Map(in, func(s *settlement) string { return s.LastError }))
	_, err := pgx.ForEachRow(rows, []any{&n, &due}, func() error {
		results[n-1] = settled{true, due}
		return nil
	})
	return results, err
}
