package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	maxBatch = 256
	// From goodBatch rows on, the rows cost far more than the statement, and
	// there is no reason to wait for others.
	goodBatch = 96
	// A batch holds the next one back no longer once so many rows wait, or it
	// has been out for so long. maxRunning run at most.
	backlog    = 4 * maxBatch
	stalled    = 50 * time.Millisecond
	maxRunning = 4
)

// batchFunc runs one statement, in tx if that is not nil, and returns a result for each input.
type batchFunc[In, Out any] func(ctx context.Context, tx pgx.Tx, lockWait time.Duration, in []*In) ([]Out, error)

// batcher is group commit. No row waits to be joined: a lone one goes at once,
// and a batch is whatever queued during the one before. The engine limits the
// callers in the queue, and the rows of those who have left go within batchTimeout.
type batcher[In, Out any] struct {
	run batchFunc[In, Out]
	// account, if set, keeps each statement to the rows of one account.
	account func(*In) string
	crowd   *crowd

	mu      sync.Mutex
	queue   []*job[In, Out]
	running int
	taken   time.Time // of the latest batch
	alarmed bool      // whether a timer is set for when that will count as stalled
	// filled is set while a writer gathers its batch, and closed if that becomes a good one.
	filled chan struct{}

	// spare holds finished jobs, which would be a sixth of a payment's garbage.
	spare sync.Pool

	// These limit the connections that blocked rows can occupy.
	parts, alone chan struct{}
}

type job[In, Out any] struct {
	ctx  context.Context
	in   In
	out  Out
	err  error
	wave *wave
	// claimed is set by the first to be done with the job: its answer, or its caller.
	claimed atomic.Bool
	done    chan struct{}
}

func newBatcher[In, Out any](s *Store, run batchFunc[In, Out]) *batcher[In, Out] {
	return &batcher[In, Out]{run: run, crowd: s.crowd, parts: make(chan struct{}, 2), alone: make(chan struct{}, 1)}
}

func (b *batcher[In, Out]) newJob(ctx context.Context, in *In) *job[In, Out] {
	j, ok := b.spare.Get().(*job[In, Out])
	if !ok {
		j = &job[In, Out]{done: make(chan struct{}, 1)}
	}
	j.ctx, j.in = ctx, *in
	return j
}

// answer hands over the job's result, unless its caller has left.
func (j *job[In, Out]) answer(err error, w *wave) {
	if j.err, j.wave = err, w; j.claimed.Swap(true) {
		w.woke()
		return
	}
	j.done <- struct{}{}
}

// finish takes the result of a job that is done.
func (b *batcher[In, Out]) finish(j *job[In, Out]) (Out, error) {
	out, err := j.out, j.err
	j.wave.woke()
	*j = job[In, Out]{done: j.done}
	b.spare.Put(j)
	return out, err
}

// do returns once the statement that carried in has committed.
func (b *batcher[In, Out]) do(ctx context.Context, in In) (out Out, err error) {
	j := b.newJob(ctx, &in)
	b.mu.Lock()
	b.queue = append(b.queue, j)
	if b.filled != nil && len(b.queue) == goodBatch {
		close(b.filled)
	}
	b.launch()
	b.mu.Unlock()
	select {
	case <-j.done:
		return b.finish(j)
	case <-ctx.Done():
		if j.claimed.Swap(true) {
			<-j.done
			return b.finish(j)
		}
		return out, ctx.Err()
	}
}

// doAlone is for a row that has been found blocked, and would stall any batch.
func (b *batcher[In, Out]) doAlone(ctx context.Context, in In) (out Out, err error) {
	select {
	case b.alone <- struct{}{}:
		defer func() { <-b.alone }()
	case <-ctx.Done():
		return out, ctx.Err()
	}
	j := b.newJob(ctx, &in)
	b.flush([]*job[In, Out]{j}, aloneLockWait)
	<-j.done
	return b.finish(j)
}

// doIn runs one row in the caller's transaction.
func (b *batcher[In, Out]) doIn(ctx context.Context, tx pgx.Tx, in In) (out Out, err error) {
	results, err := b.run(ctx, tx, txLockWait, []*In{&in})
	if err != nil {
		return out, err
	}
	return results[0], nil
}

// start reports whether another batch should start now, and if so counts it.
// Like launch, it is called with the lock held.
func (b *batcher[In, Out]) start() bool {
	switch {
	case len(b.queue) == 0 || b.filled != nil:
		return false
	case b.running == 0,
		b.running < maxRunning && len(b.queue) >= goodBatch && b.crowd.hasRoom(),
		b.running < maxRunning && len(b.queue) >= backlog,
		b.running < maxRunning && time.Since(b.taken) > stalled:
		b.crowd.running.Add(1)
		b.running, b.filled = b.running+1, make(chan struct{})
		if len(b.queue) >= goodBatch {
			close(b.filled)
		}
		return true
	case !b.alarmed && b.running < maxRunning:
		b.alarmed = true
		time.AfterFunc(stalled-time.Since(b.taken), func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.alarmed = false
			b.launch()
		})
	}
	return false
}

func (b *batcher[In, Out]) launch() {
	if b.start() {
		go b.drain()
	}
}

// drain runs the batch that has been counted, and those after it.
func (b *batcher[In, Out]) drain() {
	for more := true; more; {
		b.crowd.waitForWave(b.filled)
		b.mu.Lock()
		n := min(len(b.queue), maxBatch)
		batch := b.queue[:n:n]
		if b.queue, b.filled, b.taken = b.queue[n:], nil, time.Now(); len(b.queue) == 0 {
			b.queue = nil
		}
		b.launch()
		b.mu.Unlock()

		if b.account == nil {
			b.flush(batch, batchLockWait)
		} else {
			b.flushByAccount(batch)
		}
		b.mu.Lock()
		b.running--
		b.crowd.running.Add(-1)
		more = b.start()
		b.mu.Unlock()
	}
}
