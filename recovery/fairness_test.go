package recovery_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/engine/enginetest"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/recovery"
)

func TestStallingPaymentsHoldUpNoHealthyOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{CallTimeout: 2 * time.Minute})
	r.enqueue("bad-again", 12)
	r.fail("bad", sandbox.Fault{Failure: sandbox.Outage})
	r.once(recovery.Config{})
	r.Advance(time.Second)
	r.enqueue("bad-new", 1)
	gate := sandbox.NewGate()
	defer gate.Open()
	r.fail("bad", sandbox.Fault{Before: gate.Wait})

	r.run(r.Engine.Engine, recovery.Config{Concurrency: 4})
	r.await("stalls in both queues", func() bool { return r.count("work WHERE holder <> 0") == 4+1 })
	r.enqueue("good", 30)
	r.awaitCompleted(30)
	equal(t, "leases", r.count("work WHERE holder <> 0"), 4+1)
}

func TestAStallingProviderHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	slow, quick := sandbox.New(sandbox.Config{Name: "slow"}), sandbox.New(sandbox.Config{Name: "quick"})
	r := newRig(t, engine.Config{Providers: []provider.Provider{slow, quick}, CallTimeout: 2 * time.Minute})
	gate := sandbox.NewGate()
	defer gate.Open()
	slow.Script(sandbox.AnySend, 100, sandbox.Fault{Before: gate.Wait})
	r.enqueue("slow", 20)
	r.run(r.Engine.Engine, recovery.Config{Concurrency: 4})
	<-gate.Reached()
	r.each("quick", 20, func(ctx context.Context, req engine.PayRequest) error {
		req.Provider = "quick"
		_, err := r.Enqueue(ctx, req)
		return err
	})
	r.awaitCompleted(20)
	equal(t, "captures", quick.GrandTotals().Captures, 20)
}

func TestAnOutageIsOnlyProbedAndThenCaughtUpWith(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	const n = 600
	r.enqueue("k", n)
	r.fail("k", sandbox.Fault{Failure: sandbox.Outage})
	rec := must(recovery.New(r.Engine.Engine, recovery.Config{Concurrency: 32}))
	report := must(rec.RunOnce(t.Context()))
	if calls := r.Sandbox.RequestCount(); calls > n/4 || report.Deferred != n-report.Failed {
		t.Fatalf("%d calls to a provider that is down, and the report %+v", calls, report)
	}
	r.Sandbox.Heal()
	r.Advance(time.Second)
	equal(t, "report afterwards", must(rec.RunOnce(t.Context())), recovery.Report{Resumed: n, Finished: n})
}

// With no checkout traffic, a backlog that can only fail looks like an outage.
// In its turn, the healthy payment would come after this test has given up.
func TestAHealthyPaymentBehindHopelessOnesIsFound(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	r.enqueue("bad", 900)
	r.fail("bad", sandbox.Fault{Failure: sandbox.Outage})
	r.run(r.Engine.Engine, recovery.Config{Concurrency: 32})
	r.await("an apparent outage", func() bool { return r.Sandbox.RequestCount() > 100 })
	r.enqueue("good", 1)
	r.awaitCompleted(1)
}

func TestPaymentsThatFailAmongHealthyOnesAreNoOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	for _, round := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		r.enqueue("bad"+round, 40)
		r.enqueue("good"+round, 5)
	}
	r.fail("bad", sandbox.Fault{Failure: sandbox.Outage})
	equal(t, "report", r.once(recovery.Config{Concurrency: 16}), recovery.Report{Resumed: 360, Finished: 40, Failed: 320})
}

func TestACheckoutsRetryAfterHoldsTheBacklog(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	r.enqueue("k", 10)
	r.Sandbox.Script(provider.Authorise, 1, sandbox.Fault{Failure: sandbox.Throttled, RetryAfter: 10 * time.Minute})
	_, err := r.Pay(t.Context(), request("live"))
	is(t, err, engine.ErrPending)
	equal(t, "report", r.once(recovery.Config{}), recovery.Report{Deferred: 10})
	equal(t, "calls", r.Sandbox.RequestCount(), 1)
	r.Advance(11 * time.Minute)
	equal(t, "report afterwards", r.once(recovery.Config{}), recovery.Report{Resumed: 11, Finished: 11})
}

func TestAFixedRateIsNeverExceeded(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	r.enqueue("k", 31)
	started := time.Now()
	equal(t, "finished", r.once(recovery.Config{Rates: map[string]float64{"sandbox": 50}}).Finished, 31)
	// A slow machine only makes this longer. The first six are the burst.
	if took := time.Since(started); took < 490*time.Millisecond {
		t.Fatalf("25 payments at 50 a second took %s", took)
	}
}

// haltingClock holds up every other reading of the database's clock, for longer than the first backoff.
type haltingClock struct{ readings atomic.Int64 }

func (c *haltingClock) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	if strings.HasSuffix(query.SQL, ".clock()") && c.readings.Add(1)%2 == 0 {
		time.Sleep(300 * time.Millisecond)
	}
	return ctx
}

func (*haltingClock) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestASlowPassStillTriesAFailureOnce(t *testing.T) {
	t.Parallel()
	for first := range int64(2) {
		settings, clock := testdb.Pool(t).Config(), new(haltingClock)
		settings.ConnConfig.Tracer = clock
		r := rig{enginetest.New(t, testdb.Connect(t, settings), engine.Config{}), t}
		r.enqueue("bad", 1)
		r.fail("bad", sandbox.Fault{Failure: sandbox.Outage})
		clock.readings.Store(first)
		equal(t, "report", r.once(recovery.Config{}), recovery.Report{Resumed: 1, Failed: 1})
	}
}
