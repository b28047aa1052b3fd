package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// write calls a write function, in tx or else by itself. Its result is the time, and
// then the function's own. It does not notice that tx has ended.
func (s *Store) write(ctx context.Context, tx Tx, sql string, a *arguments) (now time.Time, results []int64, err error) {
	defer spareArguments.Put(a)
	switch tx := tx.(type) {
	case nil:
		err = s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
			var before string
			if s.pool.stricter.Load() {
				before = readCommittedSQL
			}
			results, err = s.send(ctx, conn.Conn(), pipeline{before, sql, ""}, a)
			return err
		})
		s.pool.tooStrict(err) // the batcher sends the write again
	case committing:
		results, err = s.send(ctx, tx.Conn(), pipeline{"", sql, "COMMIT"}, a)
	case pgx.Tx:
		results, err = s.send(ctx, tx.Conn(), pipeline{"", sql, ""}, a)
	default:
		err = tx.QueryRow(ctx, sql, a.asText()...).Scan(&results)
	}
	if results == nil {
		return now, nil, err
	}
	now = time.UnixMicro(results[0]).UTC()
	s.observe(now)
	return now, results[1:], err
}

// committing is a transaction whose next write takes its COMMIT along. If only
// that fails, the write has both results and an error.
type committing struct{ pgx.Tx }

// pipeline is a write, and any statements that share its round trip.
type pipeline struct{ before, write, after string }

func (s *Store) send(ctx context.Context, conn *pgx.Conn, p pipeline, a *arguments) (results []int64, err error) {
	if s.tracer != nil {
		ctx = s.tracer.TraceQueryStart(ctx, conn, pgx.TraceQueryStartData{SQL: p.write})
		defer func() { s.tracer.TraceQueryEnd(ctx, conn, pgx.TraceQueryEndData{Err: err}) }()
	}
	var statement *pgconn.StatementDescription
	if s.prepares {
		if statement, err = conn.Prepare(ctx, p.write, p.write); err != nil { // once for each connection
			return nil, err
		}
	}
	switch {
	case p.before != "" || p.after != "":
		results, err = p.send(ctx, conn, statement, a)
	case s.prepares:
		results, err = readResults(conn, conn.PgConn().ExecStatement(ctx, statement, a.values, inBinary, inBinary))
	default:
		results, err = readResults(conn, conn.PgConn().ExecParams(ctx, p.write, a.values, nil, inBinary, inBinary))
	}
	// The statement may have outlived its types, as after a restore.
	if _, rowAtFault := blame(err); err != nil && results == nil && !rowAtFault && s.prepares {
		_ = conn.Deallocate(ctx, p.write)
	}
	return results, err
}

var inBinary = []int16{pgx.BinaryFormatCode}

func readResults(conn *pgx.Conn, reader *pgconn.ResultReader) ([]int64, error) {
	return pgx.CollectExactlyOneRow(pgx.RowsFromResultReader(conn.TypeMap(), reader), pgx.RowTo[[]int64])
}

// send takes the write's prepared statement, or nil.
func (p pipeline) send(ctx context.Context, conn *pgx.Conn, statement *pgconn.StatementDescription, a *arguments) (results []int64, err error) {
	var all pgconn.Batch
	if p.before != "" {
		all.ExecParams(p.before, nil, nil, nil, nil)
	}
	if statement != nil {
		all.ExecStatement(statement, a.values, inBinary, inBinary)
	} else {
		all.ExecParams(p.write, a.values, nil, inBinary, inBinary)
	}
	if p.after != "" {
		all.ExecParams(p.after, nil, nil, nil, nil)
	}
	replies, err := conn.PgConn().ExecBatch(ctx, &all).ReadAll()
	if err != nil && p.after == "" { // it may be the commit's
		return nil, err
	}
	for _, reply := range replies {
		if len(reply.Rows) == 1 && reply.Err == nil {
			err = errors.Join(err, conn.TypeMap().Scan(pgtype.Int8ArrayOID, pgx.BinaryFormatCode, reply.Rows[0][0], &results))
		}
	}
	return results, err
}
