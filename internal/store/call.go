package store

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// call is one call of a write function: its arguments, in PostgreSQL's binary
// format. A batch is an array of a composite type, with a row for each write.
//
// pgx can encode these too, but must have the types registered on the
// application's pool, and its garbage was half of all that a payment made.
type call struct {
	data []byte
	args [][]byte
	// fields counts those of the row that is being written.
	fields uint32
}

var calls = sync.Pool{New: func() any { return new(call) }}

// newCall starts with the argument that every write function takes first.
func (s *Store) newCall(account string, lockWait time.Duration, repeat bool) *call {
	c := calls.Get().(*call)
	c.data, c.args = c.data[:0], c.args[:0]
	c.row(func() {
		c.field(pgtype.TextOID, s.distributed, append(c.open(), account...))
		c.int32(int32(lockWait.Milliseconds()))
		c.bool(repeat)
	})
	c.args = append(c.args, c.data[4:])
	return c
}

// array adds an argument: the items for which wanted is true, or all if it is
// nil. fields writes one item's, in the order of its SQL type.
func array[Item any](c *call, items []Item, wanted func(Item) bool, fields func(*call, Item)) {
	start, count := len(c.data), uint32(0)
	c.data = append(c.data, make([]byte, 20)...)
	for _, item := range items {
		if wanted == nil || wanted(item) {
			count++
			c.row(func() { fields(c, item) })
		}
	}
	if count == 0 {
		c.args = append(c.args, nil)
		return
	}
	// One dimension, no nulls, any type's id (only built-in ones are compared), the length, the first index.
	for i, n := range [...]uint32{1, 0, 0, count, 1} {
		binary.BigEndian.PutUint32(c.data[start+4*i:], n)
	}
	c.args = append(c.args, c.data[start:])
}

// row is its size in bytes, its number of fields, and the fields.
func (c *call) row(fields func()) {
	start := len(c.data)
	c.data, c.fields = c.open(), 0
	fields()
	binary.BigEndian.PutUint32(c.data[start:], uint32(len(c.data)-start-4))
	binary.BigEndian.PutUint32(c.data[start+4:], c.fields)
}

// open returns the data with room for the two numbers that start a row or a field.
func (c *call) open() []byte { return append(c.data, 0, 0, 0, 0, 0, 0, 0, 0) }

// field is its type's id, its size or -1 for null, and its value, which the
// caller has appended to open.
func (c *call) field(oid uint32, valid bool, data []byte) {
	start, size := len(c.data), int32(len(data)-len(c.data)-8)
	if !valid {
		data, size = data[:start+8], -1
	}
	binary.BigEndian.PutUint32(data[start:], oid)
	binary.BigEndian.PutUint32(data[start+4:], uint32(size))
	c.data = data
	c.fields++
}

func (c *call) int32(n int32) {
	c.field(pgtype.Int4OID, true, binary.BigEndian.AppendUint32(c.open(), uint32(n)))
}

func (c *call) int64(n int64) {
	c.field(pgtype.Int8OID, true, binary.BigEndian.AppendUint64(c.open(), uint64(n)))
}

func (c *call) bool(b bool) {
	var value byte
	if b {
		value = 1
	}
	c.field(pgtype.BoolOID, true, append(c.open(), value))
}

func (c *call) text(s string) { c.field(pgtype.TextOID, true, append(c.open(), s...)) }

// The rest write a zero value as null.

func (c *call) optionalText(s string) { c.field(pgtype.TextOID, s != "", append(c.open(), s...)) }
func (c *call) json(s string)         { c.field(pgtype.JSONOID, s != "", append(c.open(), s...)) }
func (c *call) id(id ID)              { c.field(pgtype.UUIDOID, id != ID{}, append(c.open(), id[:]...)) }

func (c *call) time(t time.Time) {
	const epoch = 946_684_800_000_000 // PostgreSQL counts microseconds from the year 2000
	c.field(pgtype.TimestamptzOID, !t.IsZero(), binary.BigEndian.AppendUint64(c.open(), uint64(t.UnixMicro()-epoch)))
}

// write makes the call, in tx or else by itself. Its result is the time, and
// then the function's own.
func (s *Store) write(ctx context.Context, tx pgx.Tx, sql string, c *call) (now time.Time, results []int64, err error) {
	defer calls.Put(c)
	if tx != nil {
		results, err = s.send(ctx, tx.Conn(), sql, c)
	} else {
		err = s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
			results, err = s.send(ctx, conn.Conn(), sql, c)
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

func (s *Store) send(ctx context.Context, conn *pgx.Conn, sql string, c *call) (results []int64, err error) {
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
		reader = conn.PgConn().ExecStatement(ctx, statement, c.args, formats, formats)
	} else {
		reader = conn.PgConn().ExecParams(ctx, sql, c.args, nil, formats, formats)
	}
	results, err = pgx.CollectExactlyOneRow(pgx.RowsFromResultReader(conn.TypeMap(), reader), pgx.RowTo[[]int64])
	// The statement may have outlived its types, as after a restore.
	if _, rowAtFault := blame(err); err != nil && !rowAtFault && s.prepares {
		_ = conn.Deallocate(ctx, sql)
	}
	return results, err
}
