package store

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// readCommittedSQL lasts for the statements that are sent with it, so it also
// works behind PgBouncer. SET TRANSACTION would log a warning each time.
const readCommittedSQL = "SET transaction_isolation = 'read committed'"

// database is the application's pool, on which our statements run at READ
// COMMITTED whatever its default. They must see what commits while they wait
// for a lock: a writer that misses a new consumer loses its events.
type database struct {
	*pgxpool.Pool
	// stricter says that the default has been seen to be another level. Each
	// statement then takes readCommittedSQL along, in the same round trip.
	stricter atomic.Bool
}

// tooStrict reports whether err is a failure to serialise, and remembers it. Only
// a stricter level fails so, which means that the default has changed since we
// started. The statement was rolled back, and can be sent again.
func (db *database) tooStrict(err error) bool {
	if sqlState(err) != serialisationFailed {
		return false
	}
	db.stricter.Store(true)
	return true
}

// SendBatch always sets the level, since a batch cannot be sent again.
func (db *database) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	results := db.Pool.SendBatch(ctx, &pgx.Batch{
		QueuedQueries: slices.Concat([]*pgx.QueuedQuery{{SQL: readCommittedSQL}}, batch.QueuedQueries),
	})
	_, _ = results.Exec() // whatever reads the results next gets this error too
	return results
}

func (db *database) sendOne(ctx context.Context, sql string, args []any) pgx.BatchResults {
	var batch pgx.Batch
	batch.Queue(sql, args...)
	return db.SendBatch(ctx, &batch)
}

func (db *database) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if !db.stricter.Load() {
		if tag, err := db.Pool.Exec(ctx, sql, args...); !db.tooStrict(err) {
			return tag, err
		}
	}
	results := db.sendOne(ctx, sql, args)
	tag, _ := results.Exec() // Close has the error, or else the commit's
	return tag, results.Close()
}

func (db *database) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if !db.stricter.Load() {
		rows, err := db.Pool.Query(ctx, sql, args...)
		if !db.tooStrict(err) {
			return &watchedRows{Rows: rows, db: db, again: func() (pgx.Rows, error) { return db.Query(ctx, sql, args...) }}, err
		}
	}
	results := db.sendOne(ctx, sql, args)
	rows, err := results.Query()
	inBatch := &batchRows{Rows: rows, results: results}
	if err != nil {
		inBatch.Close()
	}
	return inBatch, err
}

func (db *database) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return scanner(func(into ...any) error {
		if !db.stricter.Load() {
			if err := db.Pool.QueryRow(ctx, sql, args...).Scan(into...); !db.tooStrict(err) {
				return err
			}
		}
		results := db.sendOne(ctx, sql, args)
		err := results.QueryRow().Scan(into...)
		return cmp.Or(err, results.Close())
	})
}

// scanner is a row whose query is sent when it is scanned.
type scanner func(into ...any) error

func (scan scanner) Scan(into ...any) error { return scan(into...) }

// watchedRows send their query again if it fails to serialise before its first row.
type watchedRows struct {
	pgx.Rows
	db    *database
	again func() (pgx.Rows, error)
	begun bool
}

func (r *watchedRows) Next() bool {
	first := !r.begun
	r.begun = true
	if r.Rows.Next() {
		return true
	}
	if !r.db.tooStrict(r.Err()) || !first {
		return false
	}
	r.Rows, _ = r.again() // the rows have the error too
	return r.Rows.Next()
}

// batchRows end their batch, and so commit it, when they end.
type batchRows struct {
	pgx.Rows
	results pgx.BatchResults
	err     error
}

func (r *batchRows) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.Close()
	}
	return more
}

func (r *batchRows) Close() {
	r.Rows.Close()
	r.err = r.results.Close()
}

func (r *batchRows) Err() error {
	if err := r.Rows.Err(); err != nil {
		return err
	}
	return r.err
}
