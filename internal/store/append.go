package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/provider"
)

// Write is one commit on an existing payment. All of it happens or none.
type Write struct {
	Attempt
	Header *Header
	// The entry is written as Version only if that version is free and the one
	// before it bears PriorStamp.
	Version    int32
	PriorStamp int64
	Entry      Entry
	Totals     Totals
	OpKind     provider.Kind // of Entry.Op
	Posted     int64

	NewKey     *Intent // recorded with the entry; the write loses if the key is taken
	SetLane    *Lane
	CloseLane  int32
	FreesOrder bool
	HasEvents  bool

	detail, request string
}

// Appended is the result of a [Write].
type Appended struct {
	Won bool
	At  time.Time
}

// Append commits w, unless another writer got there first.
func (s *Store) Append(ctx context.Context, w Write) (Appended, error) {
	w.encode()
	if w.Alone {
		return s.appends.doAlone(ctx, w)
	}
	return s.appends.do(ctx, w)
}

// AppendAfter commits w in a transaction of its own, together with what first
// does in it. If w loses, neither is committed.
func (s *Store) AppendAfter(ctx context.Context, limit time.Duration, w Write, first func(pgx.Tx) error) (Appended, error) {
	// The server enforces the limit too, for a process that is paused with locks held.
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: fmt.Sprintf(
		"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = %d", limit.Milliseconds())})
	if err != nil {
		return Appended{}, err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // A failed rollback closes the connection, which has the same effect.
	if err := first(tx); err != nil {
		return Appended{}, err
	}
	w.encode()
	result, err := s.appends.doIn(ctx, tx, w)
	if err != nil || !result.Won {
		return result, err
	}
	return result, tx.Commit(ctx)
}

func (w *Write) encode() {
	if w.Entry.Detail != nil {
		w.detail = toJSON(w.Entry.Detail)
	}
	if w.NewKey != nil {
		w.request = toJSON(&w.NewKey.Request)
	}
}

const appendSQL = "SELECT payonce.append_entries($1, $2, $3, $4, $5, $6)"

func (s *Store) appendBatch(ctx context.Context, tx pgx.Tx, lockWait time.Duration, in []*Write) ([]Appended, error) {
	rows := slices.Clone(in)
	slices.SortFunc(rows, func(a, b *Write) int { return cmp.Compare(a.Header.Number, b.Header.Number) })
	c := s.newCall(in[0].Header.Account, lockWait, slices.ContainsFunc(rows, func(w *Write) bool { return w.Repeat }))
	array(c, rows, func(w *Write) bool { return w.NewKey != nil }, (*call).newKey)
	array(c, rows, func(w *Write) bool { return w.SetLane != nil }, func(c *call, w *Write) {
		c.lane(w.Entry.Stamp, w.Header, w.Version, w.SetLane)
	})
	array(c, rows, func(w *Write) bool { return w.CloseLane != 0 }, (*call).ending)
	array(c, rows, func(w *Write) bool { return w.FreesOrder }, (*call).ending)
	array(c, rows, nil, (*call).entry)
	now, stamps, err := s.write(ctx, tx, s.appendSQL, c)
	if err != nil {
		return nil, err
	}
	allWon := len(stamps) == len(in)
	return column(in, func(w *Write) Appended {
		return Appended{allWon || slices.Contains(stamps, w.Entry.Stamp), now}
	}), nil
}

// entry writes a payonce.entry_row.
func (c *call) entry(w *Write) {
	e := &w.Entry
	c.int64(e.Stamp)
	c.int64(w.PriorStamp)
	c.int64(w.Header.Number)
	c.int64(w.Totals.Authorised)
	c.int64(w.Totals.Captured)
	c.int64(w.Totals.Refunded)
	c.int64(w.Totals.Reserved)
	c.int64(w.Totals.ChargedBack)
	c.int64(w.Posted)
	c.int64(e.OpensAmount)
	c.int32(w.Version)
	c.int32(e.Op)
	c.id(e.KeyID)
	c.id(w.Header.ID)
	c.bool(w.NewKey != nil)
	c.bool(w.HasEvents)
	c.bool(e.OpensFinal)
	c.bool(e.OpensSent)
	c.text(w.Header.Account)
	c.text(e.Actor)
	c.text(string(e.State))
	c.optionalText(string(w.OpKind))
	c.optionalText(string(e.Status))
	c.optionalText(e.Ref)
	c.optionalText(string(e.Opens))
	c.time(e.HoldUntil)
	c.json(w.detail)
}

// newKey writes a payonce.key_row.
func (c *call) newKey(w *Write) {
	c.int64(w.Entry.Stamp)
	c.int64(w.Header.Number)
	c.id(w.Entry.KeyID)
	c.text(w.Header.Account)
	c.text(w.NewKey.Key)
	c.text(string(w.NewKey.Verb))
	c.text(w.Entry.Actor)
	c.json(w.request)
}

// ending writes a payonce.ending_row.
func (c *call) ending(w *Write) {
	c.int64(w.Entry.Stamp)
	c.int64(w.Header.Number)
	c.int32(w.CloseLane)
	c.id(w.Header.ID)
	c.text(w.Header.Account)
}
