package store

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Attempt is what earlier tries at one write have shown.
type Attempt struct {
	// Repeat says that an earlier try may have committed.
	Repeat bool
	// Alone says that an earlier try was blocked.
	Alone bool
}

// Creation is a new payment.
type Creation struct {
	Attempt
	Header *Header
	Intent Intent
	Stamp  int64
	Actor  string
	// Enqueued leaves the authorisation to recovery. Otherwise its first send
	// is counted, and the lease is Stamp's.
	Enqueued bool

	details, request string
}

// Created is the result of a [Creation]. Number is 0 if the key or the order
// was taken, and then nothing was written.
type Created struct {
	Number int64
	At     time.Time
}

// Create records a payment with its key, first step and lane.
func (s *Store) Create(ctx context.Context, c Creation) (Created, error) {
	c.encode()
	if c.Alone {
		return s.creates.doAlone(ctx, c)
	}
	return s.creates.do(ctx, c)
}

// CreateIn is Create in the caller's transaction.
func (s *Store) CreateIn(ctx context.Context, tx pgx.Tx, c Creation) (Created, error) {
	c.encode()
	return s.creates.doIn(ctx, tx, c)
}

// encode runs in the caller's goroutine, to keep the writer's share small.
func (c *Creation) encode() {
	c.request = toJSON(c.Intent.Request)
	if d := c.Header.Details; d.Customer != "" || d.Description != "" || len(d.Metadata) > 0 {
		c.details = toJSON(d)
	}
}

// toJSON encodes this package's own types. The one thing in them that JSON
// refuses, a year beyond 9999, gives text that the database refuses in turn.
func toJSON[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

const createSQL = "SELECT payonce.create_payments($1, $2)"

func (s *Store) createBatch(ctx context.Context, tx pgx.Tx, lockWait time.Duration, in []*Creation) ([]Created, error) {
	// One order of rows everywhere, so that two batches do not wait for each other.
	rows := slices.Clone(in)
	slices.SortFunc(rows, func(a, b *Creation) int { return bytes.Compare(a.Header.ID[:], b.Header.ID[:]) })
	c := s.newCall(in[0].Header.Account, lockWait, slices.ContainsFunc(rows, func(n *Creation) bool { return n.Repeat }))
	array(c, rows, nil, func(c *call, n *Creation) {
		c.int64(n.Stamp)
		c.int64(s.lease.Microseconds())
		c.int64(n.Header.Amount.Minor)
		c.id(n.Header.ID)
		c.bool(n.Header.NeedsHook)
		c.bool(n.Enqueued)
		c.text(n.Header.Account)
		c.text(n.Intent.Key)
		c.text(string(n.Intent.Verb))
		c.text(n.Actor)
		c.text(n.Header.Amount.Currency)
		c.text(n.Header.Provider)
		c.optionalText(n.Header.Order)
		c.json(n.request)
		c.json(n.details)
	})
	now, created, err := s.write(ctx, tx, s.createSQL, c)
	if err != nil {
		return nil, err
	}
	stamps, numbers := created[:len(created)/2], created[len(created)/2:]
	numberOf := make(map[int64]int64, len(stamps))
	for i, stamp := range stamps {
		numberOf[stamp] = numbers[i]
	}
	return column(in, func(c *Creation) Created { return Created{numberOf[c.Stamp], now} }), nil
}
