package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// batchTimeout frees the writer from a database that has stopped answering.
	batchTimeout = 10 * time.Second

	// A batch waits briefly for a row lock, since everyone in it waits too.
	// Its parts wait less, as they already know that a row is blocked. A row
	// that is alone holds up nobody.
	batchLockWait = 20 * time.Millisecond
	partLockWait  = 5 * time.Millisecond
	aloneLockWait = 50 * time.Millisecond
	// txLockWait is longer, because giving up aborts the caller's transaction.
	txLockWait = 10 * time.Second
)

// ErrContended means that another transaction was in the way, and that nothing
// was written.
var ErrContended = errors.New("another transaction holds this key, order or payment")

// flush runs a batch, and sees to it that each of its jobs is answered.
func (b *batcher[In, Out]) flush(batch []*job[In, Out], lockWait time.Duration) {
	batch = slices.DeleteFunc(batch, func(j *job[In, Out]) bool {
		err := j.ctx.Err()
		if err != nil { // its caller has stopped waiting
			j.answer(err, nil)
		}
		return err != nil
	})
	if len(batch) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	results, err := b.run(ctx, nil, lockWait, column(batch, func(j *job[In, Out]) *In { return &j.in }))
	contended, rowAtFault := blame(err)
	if rowAtFault && len(batch) > 1 {
		b.split(batch)
		return
	}
	if contended {
		err = fmt.Errorf("%w: %w", ErrContended, err)
	}
	wave := b.crowd.newWave(len(batch))
	for i, j := range batch {
		if err == nil {
			j.out = results[i]
		}
		j.answer(err, wave)
	}
}

// split retries a failed batch in parts, off the writer, so that one blocked
// or bad row neither fails its neighbours nor stalls the batches behind it.
func (b *batcher[In, Out]) split(batch []*job[In, Out]) {
	for part := range slices.Chunk(batch, (len(batch)+3)/4) {
		go func() {
			b.parts <- struct{}{}
			defer func() { <-b.parts }()
			b.flush(part, partLockWait)
		}()
	}
}

// blame tells a statement that one of its rows made fail, and which was
// therefore rolled back, from a failure of the database or the connection.
func blame(err error) (contended, rowAtFault bool) {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || len(pgErr.Code) < 2 {
		return false, false
	}
	switch pgErr.Code {
	case "55P03", "40001", "40P01", "23505": // lock timeout, serialisation, deadlock, a key taken meanwhile
		return true, true
	}
	class := pgErr.Code[:2]
	return false, class == "22" || class == "23" || class == "54" // bad data, a constraint, a size limit
}

// Rejected reports whether the database refused a row for what it holds, so
// that sending it again cannot help.
func Rejected(err error) bool {
	contended, rowAtFault := blame(err)
	return rowAtFault && !contended
}
