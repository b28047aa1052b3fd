package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/payonce/payonce/internal/batch"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/redact"
)

// txLockWait is far longer than a batch's wait, because giving up aborts the caller's transaction.
const txLockWait = 10 * time.Second

// ErrContended means that another transaction was in the way, and that nothing
// was written.
var ErrContended = errors.New("another transaction holds this key, order or payment")

// batchFunc runs one statement, in tx if that is not nil, and returns a result for each input.
type batchFunc[In, Out any] func(ctx context.Context, tx Tx, lockWait time.Duration, in []*In) ([]Out, error)

// batcher is one kind of statement under group commit.
type batcher[In, Out any] struct {
	run     batchFunc[In, Out]
	account func(In) string
	queue   *batch.Queue[In, Out]
}

func (s *Store) openBatchers() {
	s.batches = new(batch.Group)
	s.creates = newBatcher(s, s.createBatch,
		func(c creation) string { return c.Header.Account },
		func(c *creation) int { return len(c.request) + len(c.details) })
	s.appends = newBatcher(s, s.appendBatch,
		func(w entryWrite) string { return w.After.Account },
		func(w *entryWrite) int { return len(w.request) + len(w.detail) })
	s.reschedules = newBatcher(s, s.rescheduleBatch, func(r payment.Reschedule) string { return r.Header.Account }, nil)
	s.loads = newBatcher(s, s.loadBatch(shortJournal), nil, nil)
	s.longLoads = newBatcher(s, s.loadBatch(wholeJournal), nil, nil)
	s.follows = newBatcher(s, s.followBatch, nil, nil)
	s.withdrawals = newBatcher(s, s.withdrawBatch, nil, nil)
	s.credentialReads = newBatcher(s, s.readCredentialsBatch, nil, nil)
	s.credentialWrites = newBatcher(s, s.putCredentialsBatch, nil, nil)
	s.refs = newBatcher(s, s.findRefBatch, nil, nil)
	s.notices = newBatcher(s, s.noticeBatch, nil, func(item *InboxItem) int { return len(item.text) })
}

// newBatcher takes an account function for rows that are written to the
// distributed tables, and a size function for rows that can be large.
func newBatcher[In, Out any](s *Store, run batchFunc[In, Out], account func(In) string, size func(*In) int) *batcher[In, Out] {
	return &batcher[In, Out]{run: run, account: account, queue: batch.New(s.batches, batch.Config[In, Out]{
		Run: func(ctx context.Context, lockWait time.Duration, in []*In) ([]Out, error) {
			results, err := run(ctx, nil, lockWait, in)
			if contended, _ := blame(err); contended {
				err = fmt.Errorf("%w: %w", ErrContended, err)
			}
			return results, err
		},
		RowAtFault: func(err error) bool {
			_, rowAtFault := blame(err)
			return rowAtFault
		},
		Size:        size,
		OwnersApart: s.distributed && account != nil,
	})}
}

// do returns once the statement that carried in has committed.
func (b *batcher[In, Out]) do(ctx context.Context, in In) (Out, error) {
	return b.doFor(ctx, b.accountOf(in), in)
}

// doFor is do in an account's turn, for a row that does not name its account.
func (b *batcher[In, Out]) doFor(ctx context.Context, account string, in In) (Out, error) {
	return b.queue.Do(ctx, account, in)
}

// doAlone is for a row that has been found blocked, and would stall any batch.
func (b *batcher[In, Out]) doAlone(ctx context.Context, in In) (Out, error) {
	return b.queue.DoAlone(ctx, b.accountOf(in), in)
}

// doIn runs one row in the caller's transaction.
func (b *batcher[In, Out]) doIn(ctx context.Context, tx Tx, in In) (out Out, err error) {
	results, err := b.run(ctx, tx, txLockWait, []*In{&in})
	if err != nil {
		return out, err
	}
	return results[0], nil
}

// unknownAccount takes the turns of rows without an account. No account has a NUL in its name.
const unknownAccount = "\x00"

func (b *batcher[In, Out]) accountOf(in In) string {
	if b.account == nil {
		return unknownAccount
	}
	return b.account(in)
}

// blame tells a statement that one of its rows made fail, and which was
// therefore rolled back, from a failure of the database or the connection.
func blame(err error) (contended, rowAtFault bool) {
	code := sqlState(err)
	if len(code) < 2 {
		return false, false
	}
	switch code {
	case lockTimedOut, serialisationFailed, "40P01", "23505": // the last two: deadlock, and a key or version taken meanwhile
		return true, true
	}
	class := code[:2]
	return false, class == "22" || class == "23" || class == "54" // bad data, a constraint, a size limit
}

const (
	lockTimedOut        = "55P03"
	serialisationFailed = "40001"
)

// refusal is an error of PostgreSQL's, from pgx or from a driver of database/sql.
type refusal interface {
	error
	SQLState() string
}

func sqlState(err error) string {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.SQLState()
	}
	return ""
}

// Refusal returns the code and message of PostgreSQL's error, or nil if err is
// none of its. The other fields can quote the row, so they are left out.
func Refusal(err error) *pgconn.PgError {
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok {
		return &pgconn.PgError{Severity: refused.Severity, Code: refused.Code, Message: redact.Text(refused.Message)}
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		return &pgconn.PgError{Severity: "ERROR", Code: refused.SQLState(), Message: redact.Text(refused.Error())}
	}
	return nil
}

// Rejected reports whether the database refused a row for what it holds, so
// that sending it again cannot help.
func Rejected(err error) bool {
	contended, rowAtFault := blame(err)
	return rowAtFault && !contended
}
