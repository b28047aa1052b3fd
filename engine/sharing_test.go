package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/states"
)

func TestManyRefundsOfOnePaymentAllFinish(t *testing.T) {
	t.Parallel()
	r := newRig(t, inProcess, engine.Config{})
	id, other := r.paid("k"), r.Another(r.cfg)
	var all sync.WaitGroup
	var refused atomic.Int64
	for i := range 120 {
		eng := []*engine.Engine{r.Engine.Engine, other}[i%2]
		all.Go(func() {
			_, err := eng.Refund(ctx, engine.RefundRequest{Key: fmt.Sprint("r", i), PaymentID: id, Amount: usd(100)})
			if errors.Is(err, engine.ErrWrongState) {
				refused.Add(1)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	equal(t, "refused", refused.Load(), 20)
	r.wantBooks(id, sandbox.Totals{Holds: 1, Captures: 1, Captured: 10000, Refunds: 100, Refunded: 10000})
	equal(t, "entries", r.get(id).Version, 3+2*100)
}

func TestOneKeyOrAccountCannotTakeEveryPlace(t *testing.T) {
	t.Parallel()
	const limit = 100
	r, gate := newRig(t, inProcess, engine.Config{MaxInFlight: limit}), sandbox.NewGate()
	earlier := r.paid("earlier")
	var all sync.WaitGroup
	flood := func(key func(int) string, fit int) {
		refused := make(chan error, 2*limit)
		for i := range 2 * limit {
			all.Go(func() {
				req := withMethod(key(i), sandbox.MethodApprove)
				req.Account = "busy"
				if _, err := r.Pay(ctx, req); err != nil {
					refused <- err
				}
			})
		}
		for range 2*limit - fit {
			wantError(t, <-refused, engine.ErrUnavailable)
		}
	}
	var held atomic.Int64
	r.books.Script(provider.Authorise, 1+limit/2, sandbox.Fault{During: func(ctx context.Context) { held.Add(1); gate.Wait(ctx) }})
	flood(func(int) string { return "one key" }, limit/2)
	flood(strconv.Itoa, limit/2)
	for held.Load() <= limit/2 {
		time.Sleep(time.Millisecond)
	}

	r.paid("another account's")
	r.notify(provider.Notice{Kind: provider.Chargeback, PaymentID: earlier, Outcome: provider.Outcome{Status: provider.Succeeded, Ref: "dp_1", Amount: usd(1)}})
	equal(t, "charged back", r.get(earlier).ChargedBack, usd(1))
	gate.Open()
	all.Wait()
}

// outage fails every try at the provider until the test mends it.
func outage(u *unruly, class provider.Class) (calls *atomic.Int64) {
	calls = new(atomic.Int64)
	u.send.Store(new(func() error { calls.Add(1); return &provider.Error{Class: class, Message: "down"} }))
	return calls
}

func (r *rig) sweepFor(times int, every time.Duration) {
	for range times {
		r.sweep()
		r.advance(every)
	}
}

func TestAnOutageDoesNotFillTheJournal(t *testing.T) {
	t.Parallel()
	for class, sends := range map[provider.Class]int{provider.NotSent: 1, provider.Unknown: 31} {
		r, u := newUnruly(t, engine.Config{}, nil)
		calls := outage(u, class)
		id, err := r.Enqueue(ctx, request("k"))
		must(t, err)
		r.sweepFor(30, 10*time.Minute)
		equal(t, "calls", calls.Load(), 30)
		if entries := r.get(id).Version; entries > 10 {
			t.Errorf("%s: the journal has %d entries", class, entries)
		}
		u.send.Store(nil)
		r.converge()
		r.wantBooks(id, chargedOnce)
		ops, err := r.Operations(ctx, "", id)
		must(t, err)
		equal(t, "sends", ops[0].Sends, sends)
		r.wantOpen()
	}
}

func TestWhatAnOutageNeverLetThroughCanStillBeWithdrawn(t *testing.T) {
	t.Parallel()
	r, u := newUnruly(t, engine.Config{}, nil)
	outage(u, provider.NotSent)
	id, err := r.Enqueue(ctx, request("k"))
	must(t, err)
	r.sweepFor(10, day)
	must(t, errOf(r.void("v", id)))
	r.wantState(id, states.Voided)
	equal(t, "requests", r.books.RequestCount(), 0)
}

func TestATalliedSendIsRecordedFirst(t *testing.T) {
	t.Parallel()
	r, u := newUnruly(t, engine.Config{}, nil)
	outage(u, provider.NotSent)
	id, err := r.Enqueue(ctx, request("k"))
	must(t, err)
	r.sweepFor(10, day)
	u.send.Store(nil)
	r.crash(provider.Authorise, func(e *engine.Engine) { _, _ = e.Pay(ctx, request("k")) })
	wantError(t, errOf(r.Void(ctx, engine.VoidRequest{Key: "v", PaymentID: id})), engine.ErrPending)
	r.advance(2 * day) // the provider has forgotten the key
	r.converge()
	r.wantState(id, states.Voided)
	equal(t, "sends", len(r.sends(provider.Authorise)), 1)
	equal(t, "still held", r.books.Totals(id).Held, 0)
}

// A tally adds no entry, so the version guard cannot tell that it has changed.
func TestASendThatIsTalliedMeanwhileIsNotForgotten(t *testing.T) {
	t.Parallel()
	void := func(r *rig, id string) error { return errOf(r.Void(ctx, engine.VoidRequest{Key: "v", PaymentID: id})) }
	for name, overtaken := range map[string]func(*rig, string) error{
		"by a void":  void,
		"by a retry": func(r *rig, _ string) error { return errOf(r.Pay(ctx, request("k"))) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, u := newUnruly(t, engine.Config{}, nil)
			outage(u, provider.NotSent)
			id, err := r.Enqueue(ctx, request("k"))
			must(t, err)
			r.sweepFor(10, time.Hour)

			// Another process's count commits after the call has read that nothing was sent.
			now := driver.Of(r).Store().Now().UTC().Round(0)
			sent, err := json.Marshal(payment.Tally{Op: 1, Attempts: 11, Sends: 1, First: now, Last: now})
			must(t, err)
			tx, err := r.Pool().Begin(ctx)
			must(t, err)
			defer tx.Rollback(ctx) //nolint:errcheck // It has ended, unless the test has failed.
			must(t, errOf(tx.Exec(ctx, "UPDATE "+r.Schema+".work SET tally = $1::text", string(sent))))
			// On Citus the wait is on a worker.
			activity := r.text("SELECT coalesce(to_regclass('citus_stat_activity'), 'pg_stat_activity')::text")
			answer := async(func() (struct{}, error) { return struct{}{}, overtaken(r, id) })
			for r.text("SELECT true FROM "+activity+" WHERE wait_event = 'transactionid' AND query LIKE '%"+r.Schema+"%' LIMIT 1") == "" {
				time.Sleep(time.Millisecond)
			}
			must(t, tx.Commit(ctx))
			wantError(t, errOf(answer()), engine.ErrPending)
			wantError(t, void(r, id), engine.ErrPending)
			r.wantState(id, states.Created)
		})
	}
}

func TestAnImpatientCallerIsPaced(t *testing.T) {
	t.Parallel()
	r, u := newUnruly(t, engine.Config{}, nil)
	calls := outage(u, provider.NotSent)
	must(t, errOf(r.Enqueue(ctx, request("k"))))
	r.sweepFor(8, 10*time.Minute)
	began, before := time.Now(), calls.Load()
	for range 100 {
		soon, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		_, _ = r.Pay(soon, request("k"))
		cancel()
	}
	if made, allowed := calls.Load()-before, 1+int64(time.Since(began)/(2*time.Second)); made > allowed {
		t.Errorf("100 retries made %d calls, not %d at most", made, allowed)
	}
}
