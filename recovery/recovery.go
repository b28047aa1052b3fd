// Package recovery finishes what checkout could not. It resumes open payments,
// applies stored notices, delivers events and prunes what is past retention.
//
// It decides nothing about a payment: it claims what is due and hands that to
// the engine's one driver. Any number of processes can run it, with no leader.
//
//	pump.go      one queue and its workers
//	crew.go      how many of those are free
//	turns.go     which accounts get them
//	pace.go      how fast a provider or a consumer is called
//	sources.go   the identities that each provider serves
//	merchants.go the paces and the events of the merchants that payments name
//	eventlog.go  a provider's events, which make up for lost webhooks
//	payments.go  the queues of payments and notices
//	events.go    the queues of a consumer
//	handover.go  the events that this process's commits bring, without a claim
//	delivery.go  one payment's events, in order
//	reviews.go   the events of reviews
//	endpoint.go  a consumer at a URL
//	accounts.go  the consumer that has a URL for each account
//	webhooks.go  whether a provider's webhooks have anyone to take them
//	scrub.go     card data that an earlier release left stored
package recovery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/schedule"
	"github.com/payonce/payonce/internal/store"
)

// Recovery works on one engine's payments. It is safe for concurrent use.
type Recovery struct {
	eng            *engine.Engine
	store          *store.Store
	cfg            Config
	sweeps, prunes cron.Schedule
	sources        []*source
	consumers      []*consumer
	webhooks       webhookWatch
	nextScrub      atomic.Int64 // in Unix seconds
}

// New checks the configuration. It starts nothing, and does not use the database.
func New(eng *engine.Engine, cfg Config) (_ *Recovery, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("payonce: recovery: %w", err)
		}
	}()
	if eng == nil {
		return nil, errors.New("the engine is nil")
	}
	r := &Recovery{eng: eng, store: driver.Of(eng).Store()}
	if r.cfg, err = cfg.complete(eng.Providers()); err != nil {
		return nil, err
	}
	if r.sweeps, err = schedule.Parse("Config.Schedule", r.cfg.Schedule); err != nil {
		return nil, err
	}
	if r.prunes, err = schedule.Parse("Config.PruneSchedule", r.cfg.PruneSchedule); err != nil {
		return nil, err
	}
	for _, p := range eng.Providers() {
		r.sources = append(r.sources, r.newSource(p))
	}
	if err := r.addConsumers(); err != nil {
		return nil, err
	}
	return r, nil
}

// Run sweeps at once and then on the schedule, through any outage of the
// database, until ctx ends. It then finishes the work under way and returns
// nil, or an error if that takes longer than Config.DrainTimeout. Close the
// engine afterwards.
func (r *Recovery) Run(ctx context.Context) error {
	t := new(tally)
	defer t.logTo(&r.cfg.Logger)
	var tasks sync.WaitGroup
	timer := cron.New(cron.WithLocation(time.UTC), cron.WithLogger(cron.DiscardLogger))
	// Cron only wakes each task, so a slow one neither overlaps itself nor delays another.
	startOn := func(wake chan struct{}, when cron.Schedule, task func()) {
		signal(wake)
		timer.Schedule(when, cron.FuncJob(func() { signal(wake) }))
		tasks.Go(func() {
			for ctx.Err() == nil {
				select {
				case <-wake:
					task()
				case <-ctx.Done():
				}
			}
		})
	}
	start := func(when cron.Schedule, task func()) { startOn(make(chan struct{}, 1), when, task) }
	var pumps struct {
		sync.Mutex
		all []*pump
	}
	startPump := func(task func(), p *pump) {
		pumps.Lock()
		defer pumps.Unlock()
		pumps.all = append(pumps.all, p)
		if p.bell != nil {
			context.AfterFunc(ctx, p.bell.Listen(p.wake))
		}
		if p.lend != nil {
			context.AfterFunc(ctx, p.lend(ctx))
		}
		startOn(p.wake, r.sweeps, task)
	}
	for _, p := range r.eventPumps(t, ctx.Done()) {
		startPump(func() { p.sweep(ctx) }, p)
	}
	for _, from := range r.sources {
		start(r.sweeps, r.follow(ctx, t, from, startPump))
		start(r.sweeps, r.followEvents(ctx, t, from))
		start(r.sweeps, r.followMerchants(ctx, t, &merchantVisits{Recovery: r, from: from}))
	}
	start(r.sweeps, func() { r.beat(ctx, t) })
	start(schedule.Every(time.Second), func() { t.logTo(&r.cfg.Logger) })
	start(r.sweeps, func() { r.watchWebhooks(ctx, t) })
	start(r.prunes, func() { r.prune(ctx, t) })
	timer.Start()
	defer timer.Stop()

	return r.drained(ctx, func() {
		tasks.Wait()
		for _, p := range pumps.all {
			p.dismiss()
		}
	})
}

// RunOnce does everything that is due, to its end: the providers' events, notices,
// payments, consumers' events and pruning, in that order. What fails is tried once, and a provider or a
// consumer that is down is given up on, so it always returns.
//
// A payment or a delivery that fails is counted in the report. An error means
// that recovery itself could not do all of its work.
func (r *Recovery) RunOnce(ctx context.Context) (Report, error) {
	t := new(tally)
	err := r.drained(ctx, func() {
		r.eachSource(func(from *source) {
			r.survey(ctx, t, from, true)
			r.beat(ctx, t)
			visits := merchantVisits{Recovery: r, from: from}
			if err := errors.Join(r.readEvents(ctx, from, true), visits.pass(ctx)); ctx.Err() == nil {
				t.blaming("read " + from.name + " events")(err)
			}
			var notices, lanes []*pump
			for _, identity := range r.swept(from) {
				notices, lanes = append(notices, r.noticePump(t, from, identity)), append(lanes, r.lanePumps(t, from, identity)...)
			}
			r.runOnce(ctx, t, notices)
			r.runOnce(ctx, t, lanes)
		})
		r.runOnce(ctx, t, r.eventPumps(t, ctx.Done()))
		r.watchWebhooks(ctx, t)
		r.prune(ctx, t)
	})
	report, failed := t.take()
	return report, errors.Join(ctx.Err(), err, failed)
}

// runOnce gives the pumps one reading of the clock. With a later one of its own,
// a pump of retries could take what another pump has just failed at.
func (r *Recovery) runOnce(ctx context.Context, t *tally, pumps []*pump) {
	if len(pumps) == 0 {
		return
	}
	for _, p := range pumps {
		p.begin(ctx)
	}
	dueBy, err := within(ctx, r.store.ReadClock)
	if err != nil {
		if ctx.Err() == nil {
			t.blaming("read the clock")(err)
		}
		return
	}
	var running sync.WaitGroup
	for _, p := range pumps {
		running.Go(func() {
			left := p.runOnce(ctx, dueBy)
			t.add(func(sum *Report) { sum.Deferred += left })
		})
	}
	running.Wait()
}

// drained waits for work, but for no longer than DrainTimeout once ctx has ended.
func (r *Recovery) drained(ctx context.Context, work func()) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	case <-time.After(r.cfg.DrainTimeout):
		return fmt.Errorf("payonce: recovery stopped with work still under way after %s; the next run will finish it", r.cfg.DrainTimeout)
	}
}

func (r *Recovery) prune(ctx context.Context, t *tally) {
	var from store.PruneCursor
	chore(ctx, t.blaming("expire keys"), func(ctx context.Context) (bool, error) {
		n, more, err := r.store.ExpireKeys(ctx, r.cfg.Retention, &from)
		t.add(func(sum *Report) { sum.KeysExpired += n })
		return more, err
	})
	chore(ctx, t.blaming("prune notices"), func(ctx context.Context) (bool, error) {
		n, more, err := r.store.PruneNotices(ctx, r.cfg.Retention)
		t.add(func(sum *Report) { sum.NoticesPruned += n })
		return more, err
	})
	r.scrub(ctx, t)
}

// chore repeats a batch while there is more to do. Being cancelled is no failure.
func chore(ctx context.Context, failed func(error), batch func(context.Context) (more bool, err error)) {
	for more := true; more && ctx.Err() == nil; {
		var err error
		if more, err = within(ctx, batch); err != nil && ctx.Err() == nil {
			failed(err)
			return
		}
	}
}
