// Package store holds payonce's SQL, and gathers concurrent reads and writes
// into batches. It keeps rows; what they mean is the engine's business.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/internal/batch"
	"github.com/payonce/payonce/internal/fair"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/schema"
	"github.com/payonce/payonce/migrations"
)

// Store is one schema on one pool. It needs no closing: its goroutines end with its statements.
type Store struct {
	pool   *database
	schema schema.Name
	salt   []byte
	lease  time.Duration
	clock  atomic.Pointer[clockReading]
	// latestNumber is that of a recent payment. numbers.go says what it is for.
	latestNumber atomic.Int64
	// readOnly says that the database took no writes when the store was opened.
	readOnly bool
	// distributed says that the payments were on Citus when the store was opened.
	distributed bool
	// prepares says that the pool's query mode allows prepared statements.
	prepares bool
	tracer   pgx.QueryTracer // the pool's, if it has one

	createSQL, appendSQL, completeSQL, loadSQL string

	listSlots *fair.Slots
	recent    recent
	lessee    atomic.Pointer[lessee]
	endedTx   atomic.Pointer[pgx.Tx]

	batches          *batch.Group
	creates          *batcher[creation, Created]
	appends          *batcher[entryWrite, Appended]
	reschedules      *batcher[payment.Reschedule, bool]
	loads, longLoads *batcher[payment.ID, loaded]
	refs             *batcher[providerRef, payment.ID]
	notices          *batcher[InboxItem, struct{}]

	// Each merchant's first payment needs these.
	follows, withdrawals *batcher[string, struct{}]
	credentialReads      *batcher[string, *Credentials]
	credentialWrites     *batcher[credentialsRow, struct{}]
}

// Open checks that the schema is migrated. lease is how long a lane that is
// taken through this store stays taken.
func Open(ctx context.Context, pool *pgxpool.Pool, schemaName string, lease time.Duration) (*Store, error) {
	name, err := schema.Parse(schemaName)
	if err != nil {
		return nil, err
	}
	if err := migrations.Check(ctx, pool, migrations.Config{Schema: schemaName}); err != nil {
		return nil, err
	}
	conn := pool.Config().ConnConfig
	s := &Store{
		pool: &database{Pool: pool}, schema: name, lease: lease,
		prepares: conn.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement, tracer: conn.Tracer,
		createSQL: name.SQL(createSQL), appendSQL: name.SQL(appendSQL), completeSQL: name.SQL(completeSQL), loadSQL: name.SQL(loadSQL),
	}
	if err := s.inspect(ctx); err != nil {
		return nil, fmt.Errorf("read schema %q: %w", name, err)
	}
	s.openBatchers()
	s.listSlots = newListSlots(pool)
	return s, nil
}

// inspect learns what the store needs to know of its database.
func (s *Store) inspect(ctx context.Context) (err error) {
	var (
		now      time.Time
		stricter bool
	)
	err = s.pool.QueryRow(ctx, s.sql(`
		SELECT salt, payonce.clock(), current_setting('transaction_isolation') <> 'read committed',
		       current_setting('transaction_read_only')::boolean
		FROM payonce.installation`)).Scan(&s.salt, &now, &stricter, &s.readOnly)
	if err != nil {
		return err
	}
	s.observe(now)
	s.pool.stricter.Store(stricter)
	if s.distributed, err = s.schema.Distributed(ctx, s.pool); err != nil {
		return err
	}
	return s.readLatestNumber(ctx)
}

// Writable returns an error that names the fix if the database took no writes
// when the store was opened.
func (s *Store) Writable() error {
	if s.readOnly {
		return errors.New("the database is read-only: point DATABASE_URL at the primary, not a standby, and turn default_transaction_read_only off")
	}
	return nil
}

// Pool returns the pool that the store was opened on.
func (s *Store) Pool() *pgxpool.Pool { return s.pool.Pool }

// Batches returns the group of the store's queues, for another queue that their callers pass through.
func (s *Store) Batches() *batch.Group { return s.batches }

// Distributed reports whether each write must keep to one account, as on Citus.
func (s *Store) Distributed() bool { return s.distributed }

// Salt returns the installation's value under which ids are hashed.
func (s *Store) Salt() []byte { return s.salt }

// sql puts the store's schema into a statement written for the default one.
func (s *Store) sql(text string) string { return s.schema.SQL(text) }

type clockReading struct{ database, local time.Time }

// Now is the database's time: its latest reading, plus the monotonic time
// since. Every batch brings a reading, so this machine's date never matters.
func (s *Store) Now() time.Time {
	reading := s.clock.Load()
	return reading.database.Add(time.Since(reading.local))
}

// Local is a time of the database's, by this machine's clock.
func (s *Store) Local(t time.Time) time.Time {
	reading := s.clock.Load()
	return reading.local.Add(t.Sub(reading.database))
}

// ReadClock takes a fresh reading, and so also proves that the database answers.
func (s *Store) ReadClock(ctx context.Context) (time.Time, error) {
	var now time.Time
	if err := s.pool.QueryRow(ctx, s.sql("SELECT payonce.clock()")).Scan(&now); err != nil {
		return now, err
	}
	s.observe(now)
	return now.UTC(), nil
}

func (s *Store) observe(now time.Time) {
	s.clock.Store(&clockReading{database: now.UTC(), local: time.Now()})
}

// on returns tx, or the pool if that is nil.
func (s *Store) on(tx Tx) Tx {
	if tx != nil {
		return tx
	}
	return s.pool
}

// Tx is where a statement runs: a [pgx.Tx], the result of [InSQL], or the pool.
type Tx interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func nullTime(t time.Time) pgtype.Timestamptz { return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()} }

// uuidOf writes the zero ID as null.
func uuidOf(id payment.ID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: id != payment.ID{}} }
