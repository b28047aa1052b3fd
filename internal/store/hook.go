package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/internal/lists"
	"github.com/payonce/payonce/internal/payment"
)

// ErrHookEndsTx is a hook's attempt to commit its side without ours.
var ErrHookEndsTx = errors.New("OnComplete must not end its transaction: return nil to commit, or an error to roll back")

// HookTx is the transaction that a hook shares with the entries that complete
// its payments. End it with Close or Abandon.
type HookTx interface {
	// Commit commits the hook's work with the writes. If any of them loses, nothing
	// is committed, since the hook has done that payment's work too. It has no
	// results, and no error, if it lost to a writer that it cannot name.
	Commit(ctx context.Context, writes []Completion) ([]Appended, error)
	// Close rolls back whatever has not been committed.
	Close(ctx context.Context)
	// Abandon is Close for a hook that is still running, and may be using the connection.
	Abandon()
}

// Completion is the write that completes a payment.
type Completion struct {
	*payment.Write
	// InboxRead says that the payment's [Store.WaitingNotices] have been applied.
	// Until then the write loses if it has any.
	InboxRead bool
}

// HookLimits are enforced by the server, and so also for a process that is paused with locks held.
type HookLimits struct {
	Idle time.Duration
	// LockWait is zero for the database's own limit.
	LockWait time.Duration
}

// guardSQL follows the BEGIN of a hook's transaction. The cursor makes any COMMIT
// but ours fail, and our write fail if the hook has ended the transaction.
func (s *Store) guardSQL(limits HookLimits) string {
	sql := fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d;", min(limits.Idle.Milliseconds(), math.MaxInt32))
	if limits.LockWait > 0 {
		sql += fmt.Sprintf("SET LOCAL lock_timeout = %d;", limits.LockWait.Milliseconds())
	}
	return sql + s.sql("DECLARE payonce_hook NO SCROLL CURSOR WITH HOLD FOR SELECT payonce.refuse_commit()")
}

// WaitedForLock reports whether a hook failed because of [HookLimits.LockWait].
func WaitedForLock(err error) bool { return sqlState(err) == lockTimedOut }

// complete is [HookTx.Commit]. It calls commit only if every write has won.
func (s *Store) complete(ctx context.Context, tx Tx, writes []Completion, commit func() error) ([]Appended, error) {
	rows := lists.Map(writes, func(w Completion) *entryWrite { return new(newEntryWrite(w.Write, Attempt{})) })
	s.reserveWorkers(rows)
	defer releaseWorkers(rows)
	a := s.entryArguments(txLockWait, rows)
	array(a, writes, func(w Completion) bool { return !w.InboxRead }, func(a *arguments, w Completion) {
		a.int64(w.Entry().Stamp)
		a.text(w.After.Auth().Ref)
	})
	c, err := s.commitEntries(ctx, tx, s.completeSQL, a)
	switch code := sqlState(err); {
	case c != nil && len(c.winners) < len(rows):
		return lists.Map(rows, func(w *entryWrite) Appended { return Appended{Won: c.won(w, len(rows))} }), nil
	case c == nil && code == "23505": // a version was taken as we wrote it
		return nil, nil
	case code == "34000": // no such cursor
		return nil, ErrHookEndsTx
	case err == nil:
		err = commit()
	}
	if err != nil {
		return nil, err
	}
	return s.conclude(c, rows), nil
}

// PgxHookTx is a [HookTx] on the store's pool.
type PgxHookTx struct {
	store  *Store
	conn   *pgxpool.Conn
	socket net.Conn
	tx     pgx.Tx
	given  unending
	ended  pgx.Tx
}

// BeginHook starts a hook's transaction.
func (s *Store) BeginHook(ctx context.Context, limits HookLimits) (*PgxHookTx, error) {
	ended, err := s.ended(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL READ COMMITTED;" + s.guardSQL(limits)})
	if err != nil {
		conn.Release()
		return nil, err
	}
	return &PgxHookTx{s, conn, conn.Conn().PgConn().Conn(), tx, unending{tx}, ended}, nil
}

// ended returns a transaction that refuses every statement. pgx does not see the
// COMMIT that goes with our write, so a hook that keeps its transaction is left with this one.
func (s *Store) ended(ctx context.Context) (pgx.Tx, error) {
	if tx := s.endedTx.Load(); tx != nil {
		return *tx, nil
	}
	tx, err := s.pool.Begin(ctx)
	if err != nil {
		return nil, err
	}
	_ = tx.Rollback(ctx) // it has ended even if this fails
	s.endedTx.Store(&tx)
	return tx, nil
}

// Tx is what the hook is given.
func (h *PgxHookTx) Tx() pgx.Tx { return &h.given }

type unending struct{ pgx.Tx }

func (*unending) Commit(context.Context) error   { return ErrHookEndsTx }
func (*unending) Rollback(context.Context) error { return ErrHookEndsTx }

// Commit takes one round trip.
func (h *PgxHookTx) Commit(ctx context.Context, writes []Completion) ([]Appended, error) {
	return h.store.complete(ctx, committing{h.tx}, writes, func() error { return nil })
}

// Close gives the connection back.
func (h *PgxHookTx) Close(ctx context.Context) {
	if h.given.Tx = h.ended; h.conn.Conn().PgConn().TxStatus() != 'I' {
		_ = h.tx.Rollback(ctx) // a failed rollback closes the connection, which has the same effect
	}
	h.conn.Release()
}

// Abandon cuts the socket, and gives the pool its place back.
func (h *PgxHookTx) Abandon() {
	h.conn.Hijack()
	_ = h.socket.Close()
}
