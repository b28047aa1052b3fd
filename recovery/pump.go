package recovery

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/contain"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/store"
)

const (
	// maxClaim matches the largest batch of the write path.
	maxClaim = 512
	// betweenSweeps lets a busy process's work gather for one claim.
	betweenSweeps = 15 * time.Millisecond
	// heldPoll is about how often a pump that is held back asks its pacer again.
	heldPoll = 20 * time.Millisecond
	// lookAgainAfter is how often a pump looks for other accounts' work, while
	// all that is due belongs to accounts whose workers are taken.
	lookAgainAfter = 100 * time.Millisecond
	// statementTimeout frees a pump from a database that has stopped answering.
	statementTimeout = 10 * time.Second
)

// runners run every pump's jobs, and the consumers that those call.
var runners = sync.OnceValue(contain.NewPool)

// job is one claimed item. It records a provider's or a consumer's failure
// itself: an error is the database's, and the lease then lapses.
type job struct {
	account string
	run     func(ctx context.Context) error
}

// pump feeds one queue to workers of its own, so that it can hold up no other.
type pump struct {
	crew
	pace *queuePace // nil for work that calls nobody outside
	// paceOf is set instead where each account has a pace of its own.
	paceOf func(account string) *queuePace
	// prepare, if set, goes before each pass.
	prepare func(ctx context.Context)
	// claim leases accounts' shares of the due rows.
	claim func(ctx context.Context, pick store.Pick, shares []store.Share) ([]job, error)
	// barred, if set, reports whether an account's work must be left for now.
	barred func(account string) bool
	// bell, if set, rings when this process has added to the queue.
	bell *driver.Bell
	// wake brings the next sweep forward.
	wake chan struct{}
	// lend, if set, offers the workers to this process's commits.
	lend func(ctx context.Context) (stop func())
	// failed hears of each error.
	failed func(error)

	restsUntil time.Time
	// began is when the pass did. In its latest deal, an account's own pace may have
	// limited it, or allowed it nothing yet.
	began            time.Time
	limited, waiting bool

	turns turns
	// hasBacklog says that the latest claim left rows due.
	hasBacklog atomic.Bool
	errors     atomic.Int64 // in a row
}

func newPump(rows dueRows, workers int, pace *queuePace, failed func(error)) *pump {
	return &pump{
		crew:  crew{workers: workers, freed: make(chan struct{}, 1)},
		turns: turns{rows: rows}, pace: pace, failed: failed, wake: make(chan struct{}, 1),
	}
}

func jobsFor[Item any](items []Item, account func(Item) string, work func(context.Context, Item) error) []job {
	jobs := make([]job, len(items))
	for i, item := range items {
		jobs[i] = job{account(item), func(ctx context.Context) error { return work(ctx, item) }}
	}
	return jobs
}

// sweep starts jobs until nothing more is due. It does not wait for the last
// of them, so one that stalls holds up no later sweep.
func (p *pump) sweep(ctx context.Context) {
	time.Sleep(time.Until(p.restsUntil))
	p.begin(ctx)
	began := time.Now()
	for more := true; more; {
		_, more = p.step(ctx, maxClaim, time.Time{})
		p.hasBacklog.Store(more)
	}
	// A bell rings for every commit, and a database that fails should not be asked as often.
	if p.restsUntil = began.Add(betweenSweeps); p.errors.Load() > 0 {
		p.restsUntil = time.Now().Add(lookAgainAfter)
	}
}

// runOnce works off what is due by a time, and returns how much it had to leave.
// Taking nothing that comes due later makes it end, and try a failure only once.
func (p *pump) runOnce(ctx context.Context, dueBy time.Time) (left int) {
	defer p.working.Wait()
	chore(ctx, p.failed, func(ctx context.Context) (_ bool, err error) {
		left, err = p.turns.rows.Count(ctx)
		return false, err
	})
	started := time.Now()
	for more := true; more && left > 0; {
		if p.pace.hopeless(started) {
			if p.working.Wait(); p.pace.hopeless(started) {
				return left
			}
		}
		var claimed int
		claimed, more = p.step(ctx, min(left, maxClaim), dueBy)
		left -= claimed
	}
	return 0
}

func (p *pump) begin(ctx context.Context) {
	p.errors.Store(0)
	p.began = time.Now()
	if p.prepare != nil {
		p.prepare(ctx)
	}
}

// step claims as much as the free workers and the pacer allow, and starts it.
// It reports whether more may be due.
func (p *pump) step(ctx context.Context, limit int, dueBy time.Time) (claimed int, more bool) {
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
	lasting, rings := context.WithoutCancel(ctx), p.bell.Rings()
	jobs, heldBack, err := p.claimInTurn(lasting, store.Pick{Probe: probe, DueBy: dueBy}, limit, free)
	if err != nil {
		p.errors.Add(1)
		p.failed(err)
		return 0, false
	}
	p.pace.spend(len(jobs))
	for _, j := range jobs {
		if p.paceOf != nil {
			p.paceOf(j.account).spend(1)
		}
		p.start(lasting, j, rings)
	}
	if someBusy := p.free() < p.workers || free < p.workers; len(jobs) == 0 && (heldBack && someBusy || p.waiting) {
		select {
		case <-p.freed:
		case <-time.After(lookAgainAfter):
		case <-ctx.Done():
		}
		return 0, true
	}
	p.turns.behind = p.turns.behind && len(jobs) > 0
	return len(jobs), p.turns.behind || p.limited && len(jobs) > 0
}

// allows is an account's own pace. A pass does not wait for one that is hopeless.
func (p *pump) allows(account string, want int) int {
	pace := p.paceOf(account)
	n, _ := pace.allow(want)
	p.limited = p.limited || n < want
	p.waiting = p.waiting || n == 0 && !pace.hopeless(p.began)
	return n
}

// claimInTurn claims up to limit jobs, each with a worker. heldBack says that
// more can be claimed once some of those under way have finished.
func (p *pump) claimInTurn(ctx context.Context, pick store.Pick, limit, free int) (jobs []job, heldBack bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	workers := workforce{free: free, heldBy: func(account string) (int, bool) {
		return p.busy.of(account), p.barred != nil && p.barred(account)
	}}
	if p.limited, p.waiting = false, false; p.paceOf != nil {
		workers.allows = p.allows
	}
	shares, heldBack, err := p.turns.deal(ctx, pick, limit, workers)
	if err == nil && len(shares) == 0 && pick.Probe { // the likeliest belong to accounts that can have no more
		pick.Probe = false
		shares, heldBack, err = p.turns.deal(ctx, pick, limit, workers)
	}
	if err != nil {
		return nil, false, err
	}
	// Commits may have taken some of the workers since they were counted.
	var reserved []store.Share
	for _, share := range shares {
		n := p.reserve(share.Account, share.Rows)
		defer p.add(share.Account, -n)
		if n < share.Rows {
			heldBack, p.turns.behind = true, true
		}
		if n > 0 {
			reserved = append(reserved, store.Share{Account: share.Account, Rows: n})
		}
	}
	if len(reserved) == 0 {
		return nil, heldBack, nil
	}
	if jobs, err = p.claim(ctx, pick, reserved); err != nil {
		return nil, false, err
	}
	for _, j := range jobs {
		p.add(j.account, 1)
	}
	return jobs, heldBack, nil
}

// start runs a job on the worker that has been taken for it. rings is the bell's
// count from before the job's row was read.
func (p *pump) start(ctx context.Context, j job, rings int64) {
	runners().Go(func() {
		defer p.release(j.account)
		if err := contain.Inline(func() error { return j.run(ctx) }); err != nil {
			p.errors.Add(1)
			p.failed(err)
			return
		}
		p.errors.Store(0)
		// The bell may have rung for this very row, which no sweep could claim meanwhile.
		if p.bell.Rings() != rings {
			signal(p.wake)
		}
	})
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
