package recovery

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxClaim matches the largest batch of the write path.
	maxClaim = 512
	// gatherFor is how long a claim waits for a quarter of the workers to be free,
	// since a statement costs much the same for one row as for many.
	gatherFor = 5 * time.Millisecond
	// heldPoll is about how often a pump that is held back asks its pacer again.
	heldPoll = 20 * time.Millisecond
	// statementTimeout frees a pump from a database that has stopped answering.
	statementTimeout = 10 * time.Second
)

// job is one claimed item. It records a provider's or a consumer's failure
// itself: an error is the database's, and the lease then lapses.
type job func(ctx context.Context) error

// pump feeds one queue to workers of its own, so that it can hold up no other.
type pump struct {
	workers int
	pace    *queuePace // nil for work that calls nobody outside
	// prepare, if set, goes before each pass.
	prepare func(ctx context.Context)
	// due counts what can be claimed now.
	due func(ctx context.Context) (int, error)
	// claim leases up to limit items: the longest due or, for a probe, those
	// likeliest to succeed.
	claim func(ctx context.Context, limit int, probe bool) ([]job, error)
	// failed hears of each error.
	failed func(error)

	busy   atomic.Int64
	freed  chan struct{}
	errors atomic.Int64 // in a row
	jobs   sync.WaitGroup
}

func newPump(workers int, pace *queuePace, failed func(error)) *pump {
	return &pump{workers: workers, pace: pace, failed: failed, freed: make(chan struct{}, 1)}
}

func jobsFor[Item any](items []Item, work func(context.Context, Item) error) []job {
	jobs := make([]job, len(items))
	for i, item := range items {
		jobs[i] = func(ctx context.Context) error { return work(ctx, item) }
	}
	return jobs
}

// sweep starts jobs until nothing more is due. It does not wait for the last
// of them, so one that stalls holds up no later sweep.
func (p *pump) sweep(ctx context.Context) {
	p.begin(ctx)
	for more := true; more; {
		_, more = p.step(ctx, maxClaim)
	}
}

// runOnce works off what is due now, and returns how much it had to leave.
// Counting that first is what makes it end, however fast more comes due.
func (p *pump) runOnce(ctx context.Context) (left int) {
	defer p.jobs.Wait()
	p.begin(ctx)
	chore(ctx, p.failed, func(ctx context.Context) (_ bool, err error) {
		left, err = p.due(ctx)
		return false, err
	})
	started := time.Now()
	for more := true; more && left > 0; {
		if p.pace.hopeless(started) {
			if p.jobs.Wait(); p.pace.hopeless(started) {
				return left
			}
		}
		var claimed int
		claimed, more = p.step(ctx, min(left, maxClaim))
		left -= claimed
	}
	return 0
}

func (p *pump) begin(ctx context.Context) {
	p.errors.Store(0)
	if p.prepare != nil {
		p.prepare(ctx)
	}
}

// step claims as much as the free workers and the pacer allow, and starts it.
// It reports whether more may be due.
func (p *pump) step(ctx context.Context, limit int) (claimed int, more bool) {
	free := p.awaitWorkers(ctx)
	// If every job fails, as on a closed engine, more claims only keep others off.
	if ctx.Err() != nil || p.errors.Load() >= int64(p.workers) {
		return 0, false
	}
	limit, probe := p.pace.allow(min(free, limit))
	if limit == 0 {
		// The jitter shares a rate fairly between the pumps that draw on it.
		time.Sleep(heldPoll/2 + rand.N(heldPoll))
		return 0, true
	}
	// What has been claimed is seen through, even after a shutdown has begun.
	ctx = context.WithoutCancel(ctx)
	jobs, err := within(ctx, func(ctx context.Context) ([]job, error) { return p.claim(ctx, limit, probe) })
	if err != nil {
		p.failed(err)
		return 0, false
	}
	p.pace.spend(len(jobs))
	p.busy.Add(int64(len(jobs)))
	for _, work := range jobs {
		p.jobs.Go(func() { p.finish(work(ctx)) })
	}
	return len(jobs), len(jobs) == limit
}

func (p *pump) finish(err error) {
	if err != nil {
		p.errors.Add(1)
		p.failed(err)
	} else {
		p.errors.Store(0)
	}
	p.busy.Add(-1)
	signal(p.freed)
}

// awaitWorkers returns how many workers are free: none only if ctx has ended.
func (p *pump) awaitWorkers(ctx context.Context) int {
	enough, gathered := max(p.workers/4, 1), time.After(gatherFor)
	for {
		if free := p.workers - int(p.busy.Load()); free >= enough {
			return free
		}
		select {
		case <-p.freed:
		case <-gathered:
			enough = 1
		case <-ctx.Done():
			return 0
		}
	}
}

// signal wakes whoever waits on a channel with room for one, now or next.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// within runs one statement under [statementTimeout].
func within[T any](ctx context.Context, statement func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return statement(ctx)
}
