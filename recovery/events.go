package recovery

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/pace"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/store"
)

// handler takes one event.
type handler func(context.Context, engine.Event) error

// consumer is a name in the database, and this process's way to deliver to it.
type consumer struct {
	name    string
	handle  handler
	timeout time.Duration
	outbox  *store.Outbox
	pacer   *pacer
	// paces is set where each account has a destination, and so a pace, of its own.
	paces *paces
	log   zerolog.Logger

	taken, refused atomic.Int64
	// These count calls that are past their time and have yet to return.
	hungByAccount counter[string]
	hungByPayment counter[payment.ID]

	mu       sync.Mutex
	enrolled bool
	// askedForReviews is to [consumer.askForReviews] what enrolled is to enrol.
	askedForReviews bool
}

var consumerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func (r *Recovery) addConsumers() error {
	cfg := &r.cfg
	if cfg.OnEvent != nil {
		if err := r.addConsumer("Config.Consumer", cfg.Consumer, cfg.OnEvent); err != nil {
			return err
		}
	}
	if cfg.AccountEventSecret != "" {
		if err := r.addAccountURLs(); err != nil {
			return err
		}
	}
	if cfg.EventURL == "" && cfg.EventSecret == "" {
		return nil
	}
	to, err := newEndpoint(cfg.EventURL, cfg.EventSecret, cfg.EventConcurrency)
	if err != nil {
		return err
	}
	return r.addConsumer("Config.EventURLConsumer", cfg.EventURLConsumer, to.post)
}

func (r *Recovery) addConsumer(field, name string, handle handler) error {
	switch {
	case !consumerName.MatchString(name):
		return fmt.Errorf("%s %.80q is not usable: take up to 64 letters, digits, dots, - and _, starting with a letter or digit", field, name)
	case len(r.consumers) > 0 && r.consumers[0].name == name:
		return fmt.Errorf("Config.Consumer and Config.EventURLConsumer are both %q, so each would miss the other's events: give each a name of its own", name)
	}
	r.newConsumer(name, handle)
	return nil
}

func (r *Recovery) newConsumer(name string, handle handler) *consumer {
	c := &consumer{name: name, handle: handle, timeout: r.cfg.EventTimeout, outbox: r.store.Outbox(name)}
	traffic := func() pace.Traffic { return pace.Traffic{Answered: c.taken.Load(), Failed: c.refused.Load()} }
	log := r.cfg.Logger.With().Str("consumer", name).Logger()
	c.pacer = newPacer(traffic, 0, log)
	c.log = log.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Second}) // the rest are counted, and stored
	r.consumers = append(r.consumers, c)
	return c
}

// enrol registers the consumer, and queues the events that came before. It runs
// once only, so that a running process does not undo an operator's removal.
func (c *consumer) enrol(ctx context.Context, retention time.Duration, failed func(error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	registered := false
	chore(ctx, failed, func(ctx context.Context) (more bool, err error) {
		switch {
		case c.enrolled:
		case registered:
			c.enrolled, err = c.outbox.Backfill(ctx, retention)
		default:
			registered, err = true, c.outbox.Register(ctx)
		}
		return !c.enrolled, err
	})
}

// A call that ignores its context keeps its goroutine, so such calls are limited:
// for a payment, and for each worker in an account and in all.
const maxHungPerPayment, maxHungPerWorkerInAccount, maxHungPerWorker = 4, 2, 16

// tooManyHung returns why no more of an account's events can be delivered, or nil.
func (c *consumer) tooManyHung(account string, workers int) error {
	all := c.hungByAccount.sum()
	if all < maxHungPerWorker*workers && c.hungByAccount.of(account) < maxHungPerWorkerInAccount*workers {
		return nil
	}
	return fmt.Errorf("%d calls of OnEvent have outlived their context: make it return when that ends", all)
}

// eventPumps returns two pumps for each of a consumer's queues: one for new
// deliveries, and one for those that have failed.
func (r *Recovery) eventPumps(t *tally, stop <-chan struct{}) (pumps []*pump) {
	for _, c := range r.consumers {
		for _, failed := range []bool{false, true} {
			p := r.consumerPump(t, c, c.outbox.Due(failed))
			deliver := func(ctx context.Context, row *store.Delivery) error {
				d := delivery{Delivery: row, to: c, tally: t, stop: stop, renewAt: row.Leased.Add(c.outbox.Lease() / 2)}
				d.write = func(ctx context.Context, wait time.Duration) error { return c.outbox.Settle(ctx, row, wait) }
				return unlessLeaseLost(d.run(ctx, r.eng))
			}
			if !failed {
				p.bell = &driver.Of(r.eng).Bells().Events
			}
			if c.paces != nil {
				p.pace, p.paceOf = nil, c.paces.forPump()
			} else if !failed && c == r.consumers[0] {
				p.lend = func(ctx context.Context) func() { return c.outbox.HandOverTo(&handover{p, ctx, deliver}) }
			}
			p.prepare = func(ctx context.Context) { c.enrol(ctx, r.cfg.Retention, p.failed) }
			p.claim = func(ctx context.Context, pick store.Pick, shares []store.Share) ([]job, error) {
				claimed, err := c.outbox.Claim(ctx, failed, pick, shares...)
				return jobsFor(claimed, func(row *store.Delivery) string { return row.Account }, deliver), err
			}
			if pumps = append(pumps, p); r.cfg.ReviewEvents && c.name != store.AccountsConsumer {
				pumps = append(pumps, r.reviewPump(t, c, failed))
			}
		}
	}
	return pumps
}

func (r *Recovery) consumerPump(t *tally, c *consumer, rows dueRows) *pump {
	p := newPump(rows, r.cfg.EventConcurrency, c.pacer.share(), t.blaming("deliver events to "+c.name))
	p.barred = func(account string) bool {
		err := c.tooManyHung(account, p.workers)
		p.failed(err)
		return err != nil
	}
	return p
}

// unlessLeaseLost drops that error: whoever has the lease now will deliver.
func unlessLeaseLost(err error) error {
	if errors.Is(err, store.ErrLeaseLost) {
		return nil
	}
	return err
}
