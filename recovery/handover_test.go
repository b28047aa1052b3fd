package recovery_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/store"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/recovery"
)

// workers have room for every delivery, and keep what they are handed.
type workers struct {
	reserved int
	handed   []*store.Delivery
}

func (w *workers) Reserve(accounts []string) int { w.reserved += len(accounts); return len(accounts) }
func (w *workers) Deliver(d *store.Delivery) {
	w.reserved, w.handed = w.reserved-1, append(w.handed, d)
}
func (w *workers) Release(string) { w.reserved-- }

func (r rig) handOver() (*store.Outbox, *workers) {
	outbox, w := driver.Of(r).Store().Outbox("default"), new(workers)
	r.t.Cleanup(outbox.HandOverTo(w))
	return outbox, w
}

func TestACommitLeasesItsEventsOnlyWhenTheyAreNext(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]engine.Config{
		"no hook": {},
		"a hook":  {OnComplete: func(context.Context, pgx.Tx, *engine.Payment) error { return nil }},
		"a slow hook": {OnComplete: func(context.Context, pgx.Tx, *engine.Payment) error {
			time.Sleep(300 * time.Millisecond)
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, ctx := newRig(t, cfg), t.Context()
			outbox, w := r.handOver()
			must(r.Pay(ctx, request("before the consumer")))
			equal(t, "registration", outbox.Register(ctx), nil)
			must(r.Pay(ctx, request("before it has caught up")))
			equal(t, "handed over too early", len(w.handed), 0)

			var mine, other listener
			r.once(recovery.Config{OnEvent: mine.hear})
			r.once(recovery.Config{OnEvent: other.hear, Consumer: "other"})
			p := must(r.Pay(ctx, request("k")))
			last, left := int32(p.Version), "refund.succeeded"
			// A slow hook has a commit of its own, and a machine that stalls makes any hook slow.
			var commits int
			equal(t, "counting", r.Pool().QueryRow(ctx, "SELECT count(DISTINCT j.at) FROM "+r.Schema+".journal j JOIN "+
				r.Schema+".intents i USING (account, payment) WHERE i.key = 'k'").Scan(&commits), nil)
			if commits == 3 {
				last, left = last-1, "payment.completed "+left
			}
			r.refund(p, "behind the first events")
			equal(t, "handed over", len(w.handed), 1)
			equal(t, "workers left reserved", w.reserved, 0)
			equal(t, "a pass under the lease", r.once(recovery.Config{OnEvent: mine.hear}), recovery.Report{})
			r.once(recovery.Config{OnEvent: other.hear, Consumer: "other"})
			equal(t, "another consumer's events", other.life("k"), plainLife+" refund.succeeded")

			d := w.handed[0]
			equal(t, "versions", [2]int32{d.First, d.Last}, [2]int32{2, last})
			d.First = d.Last + 1
			equal(t, "acknowledgement", outbox.Settle(ctx, d, 0), nil)
			r.once(recovery.Config{OnEvent: mine.hear})
			equal(t, "the events that were left", mine.life("k"), left)
		})
	}
}

func TestEventsThatWereHandedToADeadProcessAreDeliveredLater(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	var l listener
	r.once(recovery.Config{OnEvent: l.hear})
	_, w := r.handOver()
	must(r.Pay(t.Context(), request("k")))
	equal(t, "handed over", len(w.handed), 1)
	r.Advance(day)
	r.once(recovery.Config{OnEvent: l.hear})
	equal(t, "events", l.life("k"), plainLife)
}

func TestAHookThatCannotCommitHandsNothingOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{OnComplete: func(ctx context.Context, tx pgx.Tx, _ *engine.Payment) error {
		// It fails only at the COMMIT, after our write.
		_, err := tx.Exec(ctx, "DECLARE doomed CURSOR WITH HOLD FOR SELECT 1 / n FROM generate_series(0, 0) n")
		return err
	}})
	r.once(recovery.Config{OnEvent: new(listener).hear})
	_, w := r.handOver()
	_, _ = r.Pay(t.Context(), request("k"))
	equal(t, "completed", r.count("journal WHERE state = 'completed'"), 0)
	equal(t, "workers left reserved", w.reserved, 0)
	equal(t, "handed over", len(w.handed), 1)
	equal(t, "state", must(w.handed[0].Payment()).State, "captured")
}

// runUnscheduled sweeps once, and then only when this process commits.
func (r rig) runUnscheduled(cfg recovery.Config) {
	r.once(cfg)
	r.runOn(r.Engine.Engine, "@every 24h", cfg)
}

func TestAnEventBehindADeliveryDoesNotWaitForTheSchedule(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	var l listener
	gate := sandbox.NewGate()
	r.runUnscheduled(recovery.Config{OnEvent: func(ctx context.Context, e engine.Event) error {
		if e.Payment.Key == "k" {
			gate.Wait(ctx)
		}
		return l.hear(ctx, e)
	}})
	p := must(r.Pay(t.Context(), request("k")))
	<-gate.Reached()
	r.refund(p, "refund")
	r.pay("other", 1)
	r.await("the other's events", func() bool { return r.count("outbox") == 1 })
	gate.Open()
	r.await("the refund's event", func() bool { return l.heard() == 7 })
	equal(t, "events", l.life("k"), plainLife+" refund.succeeded")
}

func TestCommitsAndClaimsShareTheLimitOnDeliveries(t *testing.T) {
	t.Parallel()
	const limit, payments = 4, 600
	r := newRig(t, engine.Config{})
	var (
		l        listener
		underWay atomic.Int64
	)
	r.runUnscheduled(recovery.Config{EventConcurrency: limit, OnEvent: func(ctx context.Context, e engine.Event) error {
		defer underWay.Add(-1)
		if n := underWay.Add(1); n > limit {
			t.Errorf("%d deliveries at once", n)
		}
		return errors.Join(r.Pool().Ping(ctx), l.hear(ctx, e))
	}})
	r.pay("k", payments)
	r.await("every event", func() bool { return r.count("outbox") == 0 })
	equal(t, "events", l.heard(), 3*payments)
}
