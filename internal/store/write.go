package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// write calls a write function, in tx or else by itself. Its result is the time, and
// then the function's own. It does not notice that tx has ended.
func (s *Store) write(ctx context.Context, tx pgx.Tx, sql string, a *arguments) (now time.Time, results []int64, err error) {
	defer spareArguments.Put(a)
	if tx != nil {
		results, err = s.send(ctx, tx.Conn(), sql, a)
	} else {
		err = s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
			results, err = s.send(ctx, conn.Conn(), sql, a)
			return err
		})
	}
	if err != nil {
		return now, nil, err
	}
	now = time.UnixMicro(results[0]).UTC()
	s.observe(now)
	return now, results[1:], nil
}

func (s *Store) send(ctx context.Context, conn *pgx.Conn, sql string, a *arguments) (results []int64, err error) {
	if s.tracer != nil {
		ctx = s.tracer.TraceQueryStart(ctx, conn, pgx.TraceQueryStartData{SQL: sql})
		defer func() { s.tracer.TraceQueryEnd(ctx, conn, pgx.TraceQueryEndData{Err: err}) }()
	}
	formats := []int16{pgx.BinaryFormatCode}
	var reader *pgconn.ResultReader
	if s.prepares {
		statement, err := conn.Prepare(ctx, sql, sql) // once for each connection
		if err != nil {
			return nil, err
		}
		reader = conn.PgConn().ExecStatement(ctx, statement, a.values, formats, formats)
	} else {
		reader = conn.PgConn().ExecParams(ctx, sql, a.values, nil, formats, formats)
	}
	results, err = pgx.CollectExactlyOneRow(pgx.RowsFromResultReader(conn.TypeMap(), reader), pgx.RowTo[[]int64])
	// The statement may have outlived its types, as after a restore.
	if _, rowAtFault := blame(err); err != nil && !rowAtFault && s.prepares {
		_ = conn.Deallocate(ctx, sql)
	}
	return results, err
}
