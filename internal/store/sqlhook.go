package store

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// SQLHookTx is a [HookTx] of database/sql.
type SQLHookTx struct {
	store *Store
	tx    *sql.Tx
	// cancel has database/sql roll back, as soon as the connection is free.
	cancel context.CancelFunc
}

// CheckDB returns an error unless db reaches the same records as the store.
func (s *Store) CheckDB(ctx context.Context, db *sql.DB) error {
	var salt []byte
	if err := db.QueryRowContext(ctx, s.sql("SELECT salt FROM payonce.installation")).Scan(&salt); err != nil {
		return fmt.Errorf("the hook's *sql.DB cannot read schema %q: open it on the pool's database, with the same grants: %w", s.schema, err)
	}
	if !bytes.Equal(salt, s.salt) {
		return errors.New("the hook's *sql.DB is on another database than the pool: open both on the same one")
	}
	return nil
}

// BeginSQLHook starts a hook's transaction on db.
func (s *Store) BeginSQLHook(ctx context.Context, db *sql.DB, limits HookLimits) (*SQLHookTx, error) {
	ctx, cancel := context.WithCancel(ctx)
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err == nil {
		_, err = tx.ExecContext(ctx, s.guardSQL(limits))
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return &SQLHookTx{s, tx, cancel}, nil
}

// Tx is what the hook is given.
func (h *SQLHookTx) Tx() *sql.Tx { return h.tx }

// Commit takes two round trips.
func (h *SQLHookTx) Commit(ctx context.Context, writes []Completion) ([]Appended, error) {
	results, err := h.store.complete(ctx, InSQL(h.tx), writes, h.tx.Commit)
	if errors.Is(err, sql.ErrTxDone) && ctx.Err() == nil {
		return nil, ErrHookEndsTx
	}
	return results, err
}

// Close gives the connection back.
func (h *SQLHookTx) Close(context.Context) {
	_ = h.tx.Rollback() // it may have ended, and a failed rollback closes the connection
	h.cancel()
}

// Abandon does not wait for a statement that the hook has under way.
func (h *SQLHookTx) Abandon() { h.cancel() }
