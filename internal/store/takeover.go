package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/internal/payment"
)

// TakenOver is the result of a [Store.TakeOver]. If it is zero, the key or the
// order was taken.
type TakenOver struct {
	Won bool
	// Holder is the payment that has the provider's reference already, if one has.
	Holder payment.ID
}

// TakeOver commits the whole journal of a payment that the provider already has,
// or nothing. scope is the identity within which a reference names one payment.
func (s *Store) TakeOver(ctx context.Context, t *payment.Takeover, scope string) (result TakenOver, err error) {
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return result, err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // A failed rollback closes the connection, which has the same effect.
	if result.Holder, err = s.lockRef(ctx, tx, t, scope); err != nil || result.Holder != (payment.ID{}) {
		return result, err
	}
	created, err := s.creates.doIn(ctx, tx, newCreation(t.Creation, Attempt{}))
	if err != nil || created.Number == 0 {
		return result, err
	}
	t.Header.Number = created.Number
	for _, w := range t.Writes {
		appended, err := s.appends.doIn(ctx, tx, newEntryWrite(w, Attempt{}))
		if err != nil {
			return result, err
		}
		if !appended.Won {
			return result, errors.New("an entry of a new payment could not be written")
		}
	}
	t.Payment().Entry(1).At = created.At
	if t.Header.Origin() == payment.OriginFound {
		if err := s.MarkClaimed(ctx, tx, t.Header.ID); err != nil {
			return result, err
		}
	}
	return TakenOver{Won: true}, tx.Commit(ctx)
}

// lockRef makes the takeovers of one reference take turns, since no index can
// keep it unique across accounts. It returns the payment that has it, if any.
func (s *Store) lockRef(ctx context.Context, tx pgx.Tx, t *payment.Takeover, scope string) (holder payment.ID, err error) {
	var batch pgx.Batch
	batch.Queue(s.sql(`SELECT pg_advisory_xact_lock(hashtextextended('payonce.ref ' || $1::text, 0)) FROM payonce.begin_write($2::integer, false)`),
		t.Ref, txLockWait.Milliseconds())
	batch.Queue(s.sql(`
		SELECT coalesce((SELECT payment_id FROM payonce.find_by_ref(ARRAY[$1::text], ARRAY[$2::text]) LIMIT 1),
		                (SELECT id FROM payonce.unclaimed
		                 WHERE ref = $2::text AND starts_with(provider || ':', $1::text || ':') AND id <> $3::uuid LIMIT 1))`),
		scope, t.Ref, uuidOf(t.Header.ID)).QueryRow(func(row pgx.Row) error { return row.Scan(&holder) })
	err = tx.SendBatch(ctx, &batch).Close()
	return holder, err
}
