package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/test/chaos/audit"
)

// run is one seed's run.
type run struct {
	options
	out     io.Writer
	started time.Time
	stormed time.Duration

	db        *database
	proxy     *proxy
	providers *providers
	courier   *courier
	fleet     *fleet
	canaries  *canaries

	// issued counts operations, and is the schedule's clock.
	issued atomic.Int64
	// calling counts calls that wait for an answer.
	calling atomic.Int64
	// calm is set once the faults have stopped.
	calm atomic.Bool
	// upToDate is set once no process of the released build is left.
	upToDate atomic.Bool

	mu      sync.Mutex
	intents []intent
	// deferred is what shoppers and banks do hours after the faults have stopped.
	deferred []func()
	fired    map[fault]int
	report   *audit.Report
}

func newRun(o options, out io.Writer) *run {
	return &run{options: o, out: out, started: time.Now(), fired: map[fault]int{}, report: audit.NewReport(), canaries: newCanaries()}
}

// dice returns one of the seed's streams of random numbers.
func (r *run) dice(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(r.seed, stream)) }

func (r *run) fire(f fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fired[f]++
}

func (r *run) later(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deferred = append(r.deferred, do)
}

func (r *run) failf(class audit.Class, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Addf(class, format, args...)
}

func (r *run) sayf(format string, args ...any) {
	fmt.Fprintf(r.out, "seed %d, %5.1fs: %s\n", r.seed, time.Since(r.started).Seconds(), fmt.Sprintf(format, args...))
}

// execute returns an error if the run could not be made. What it finds is in r.report.
func (r *run) execute(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "payonce-chaos-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if r.db, err = openDatabase(ctx, r.shared, r.canaries); err != nil {
		return err
	}
	defer r.db.close()
	if r.proxy, err = newProxy(r.db.network, r.db.address, r.fire); err != nil {
		return err
	}
	defer r.proxy.close()
	if r.providers, err = newProviders(r); err != nil {
		return err
	}
	if r.fleet, err = newFleet(r, dir); err != nil {
		return err
	}

	if err := r.install(ctx); err != nil {
		return err
	}
	living, retire := context.WithCancel(ctx)
	var background sync.WaitGroup
	stop := func() {
		retire()
		background.Wait()
	}
	defer stop()
	background.Go(func() { r.fleet.supervise(living) })
	r.courier = newCourier(living, r)
	background.Go(r.courier.work)
	if err := r.fleet.awaitReady(ctx); err != nil {
		return err
	}

	if err := r.storm(ctx); err != nil {
		return err
	}
	r.sayf("%d operations made; the faults have stopped", r.issued.Load())
	if err := r.converge(ctx); err != nil {
		return err
	}
	r.sayf("at rest; replaying every key")
	if err := r.replayAll(ctx); err != nil {
		return err
	}
	r.scrape()
	stop()
	r.sayf("auditing")
	return r.judge(ctx)
}

// storm runs the workload and the schedule together, until both are done.
func (r *run) storm(ctx context.Context) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	started := time.Now()
	s := newSchedule(r)
	var workload sync.WaitGroup
	workload.Go(func() { r.tellStories(ctx, s) })
	workload.Go(func() {
		for tick := 1; !r.calm.Load() && sleep(ctx, 100*time.Millisecond); tick++ {
			if tick%200 == 0 {
				r.sayf("%d operations", r.issued.Load())
				r.scrape()
			}
		}
	})
	if err := s.play(ctx); err != nil {
		abort(err)
	}
	await(ctx, func() bool { return r.issued.Load() >= int64(r.ops) })
	r.calm.Store(true)
	if err := r.fleet.calmChildren(); err != nil {
		abort(err)
	}
	workload.Wait()
	r.stormed = time.Since(started)
	return context.Cause(ctx)
}

// converge waits for rest, and then moves the clocks past each wait that only
// time ends: a shopper's, the next reading of Stripe's events, and the proof that
// a send never landed.
func (r *run) converge(ctx context.Context) error {
	for stage, skip := range []time.Duration{0, 2 * time.Hour, 0, 25 * time.Hour, 2 * time.Hour} {
		if stage == 2 {
			for _, do := range r.deferred {
				do()
			}
		}
		if err := r.advance(ctx, skip); err != nil {
			return err
		}
		if rested, err := r.awaitRest(ctx, skip > 0); !rested {
			return err
		}
	}
	return r.outwaitTimeouts(ctx)
}

// outwaitTimeouts gives further turns to look-ups that timed out on a busy machine, and to
// the challenges that their resends began. What is left after the last is for the auditor.
func (r *run) outwaitTimeouts(ctx context.Context) error {
	const turns = 6
	for range turns {
		waiting, err := r.db.texts(ctx, `SELECT reason FROM payonce.work
			WHERE provider LIKE 'stripe:%' AND (last_error ~ 'timed out|in time' OR reason = 'action_required') LIMIT 1`)
		if err != nil || len(waiting) == 0 {
			return err
		}
		r.sayf("waiting out %s", waiting[0])
		if err := r.advance(ctx, 2*time.Hour); err != nil {
			return err
		}
		if rested, err := r.awaitRest(ctx, false); !rested {
			return err
		}
	}
	return nil
}

// awaitRest must see rest twice, since work passes between the tables and the courier.
func (r *run) awaitRest(ctx context.Context, eventsAreDue bool) (rested bool, err error) {
	since, err := r.db.now(ctx)
	if err != nil {
		return false, err
	}
	const eventsRest = 30 * time.Second
	var lastRead []string
	var skipped time.Time
	for least, progressed, rests := -1, time.Now(), 0; rests < 2; {
		if !sleep(ctx, 100*time.Millisecond) {
			return false, ctx.Err()
		}
		rows, err := r.db.busy(ctx, since)
		var reading []string
		if err == nil && eventsAreDue {
			r.fleet.probe()
			reading, err = r.db.unreadEvents(ctx, since)
		}
		if err != nil {
			return false, err
		}
		// A backlog of events is read with rests, which would take most of a long run's time.
		if onlyRests := len(rows) == 0 && len(reading) > 0 && min(time.Since(progressed), time.Since(skipped)) > time.Second; onlyRests {
			if err := r.advance(ctx, eventsRest); err != nil {
				return false, err
			}
			skipped = time.Now()
		}
		rows = append(rows, reading...)
		busy := len(rows) + r.courier.busy()
		if busy > 0 {
			rests = -1
		}
		if rests++; least < 0 || busy < least || !slices.Equal(reading, lastRead) {
			least, progressed, lastRead = busy, time.Now(), reading
		}
		if time.Since(progressed) > r.patience {
			r.failf(audit.Forgotten, "%d pieces of work were still under way after %s with no faults and no progress. "+
				"The first in the tables: %q. The last webhook refused: %v", busy, r.patience, rows[:min(len(rows), 3)], r.courier.refused.Load())
			return false, nil
		}
	}
	return true, nil
}

// advance moves the database's clock and the providers' on together.
func (r *run) advance(ctx context.Context, d time.Duration) error {
	// Ours moves first, so that the engine never thinks a key younger than it is.
	if err := r.db.advance(ctx, d); err != nil {
		return err
	}
	r.providers.advance(d)
	return nil
}

func (r *run) judge(ctx context.Context) error {
	deliveries, err := r.fleet.deliveries()
	if err != nil {
		return err
	}
	evidence := audit.Evidence{Providers: r.providers.evidence(), Deliveries: deliveries}
	for _, in := range r.intents {
		evidence.Intents = append(evidence.Intents, in.Intent)
	}
	if err := audit.Run(ctx, r.db.pool, r.db.schema, evidence, r.report); err != nil {
		return err
	}
	if err := r.searchTables(ctx); err != nil {
		return err
	}
	r.checkOnCall(ctx)
	for _, f := range r.faults() {
		if r.fired[f] == 0 {
			r.failf(audit.Unproven, "this never happened: %s", f)
		}
	}
	return nil
}

// sleep reports whether ctx is still live after d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// await reports whether done came true before ctx ended.
func await(ctx context.Context, done func() bool) bool {
	for !done() {
		if !sleep(ctx, 5*time.Millisecond) {
			return false
		}
	}
	return true
}
