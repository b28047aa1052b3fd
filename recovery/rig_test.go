package recovery_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/engine/enginetest"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/recovery"
)

const (
	day = 24 * time.Hour
	// longEnough only ends a test that has hung.
	longEnough = 60 * time.Second
)

// rig is an engine on a schema of its own, with what these tests do to one.
type rig struct {
	*enginetest.Engine
	t testing.TB
}

// newRig's leases outlast any test, unless cfg sets one.
func newRig(t testing.TB, cfg engine.Config) rig {
	if cfg.Lease == 0 {
		cfg.Lease = 2 * time.Minute
	}
	return rig{enginetest.New(t, nil, cfg), t}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func usd(minor int64) money.Amount { return money.Amount{Minor: minor, Currency: "USD"} }

func request(key string) engine.PayRequest {
	return engine.PayRequest{Key: key, Order: key, Amount: usd(5000), Method: sandbox.MethodApprove}
}

// each runs do for n numbered keys, many at once.
func (r rig) each(prefix string, n int, do func(context.Context, engine.PayRequest) error) {
	r.t.Helper()
	var group errgroup.Group
	group.SetLimit(256)
	for i := range n {
		group.Go(func() error { return do(r.t.Context(), request(fmt.Sprint(prefix, "-", i))) })
	}
	if err := group.Wait(); err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) enqueue(prefix string, n int) {
	r.t.Helper()
	r.each(prefix, n, func(ctx context.Context, req engine.PayRequest) error {
		_, err := r.Enqueue(ctx, req)
		return err
	})
}

func (r rig) pay(prefix string, n int) {
	r.t.Helper()
	r.each(prefix, n, func(ctx context.Context, req engine.PayRequest) error {
		_, err := r.Pay(ctx, req)
		return err
	})
}

// once makes one pass, as a new process would.
func (r rig) once(cfg recovery.Config) recovery.Report {
	r.t.Helper()
	report, err := must(recovery.New(r.Engine.Engine, cfg)).RunOnce(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return report
}

// run keeps recovery running on eng until the test ends.
func (r rig) run(eng *engine.Engine, cfg recovery.Config) { r.runOn(eng, "@every 30ms", cfg) }

func (r rig) runOn(eng *engine.Engine, schedule string, cfg recovery.Config) {
	cfg.Schedule = schedule
	rec := must(recovery.New(eng, cfg))
	done := make(chan error)
	go func() { done <- rec.Run(r.t.Context()) }()
	r.t.Cleanup(func() {
		if err := <-done; err != nil {
			r.t.Error(err)
		}
	})
}

// count counts the rows of a table, which may be followed by a condition.
func (r rig) count(table string) (n int) {
	r.t.Helper()
	if err := r.Pool().QueryRow(r.t.Context(), "SELECT count(*) FROM "+r.Schema+"."+table).Scan(&n); err != nil {
		r.t.Fatal(err)
	}
	return n
}

// await polls for what the database cannot signal.
func (r rig) await(what string, happened func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(longEnough); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r rig) awaitCompleted(n int) {
	r.t.Helper()
	r.await(fmt.Sprint(n, " completed payments"), func() bool { return r.count("journal WHERE state = 'completed'") == n })
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func contains(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}

// fail gives a fault to every authorisation whose order has the prefix.
func (r rig) fail(prefix string, fault sandbox.Fault) {
	r.Sandbox.SetFaults(func(call sandbox.Call) sandbox.Fault {
		if strings.HasPrefix(call.Order, prefix) {
			return fault
		}
		return sandbox.Fault{}
	})
}
