package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/states"
)

// shop is a rig whose hook inserts a row, and then does what the test says.
type shop struct {
	*rig
	then atomic.Pointer[func(context.Context, pgx.Tx) error]
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	s := new(shop)
	s.rig = newRig(t, inProcess, engine.Config{OnComplete: func(ctx context.Context, tx pgx.Tx, p *engine.Payment) error {
		if _, err := tx.Exec(ctx, "INSERT INTO "+s.Schema+".shipped VALUES ($1)", p.ID); err != nil {
			return err
		}
		if then := s.then.Load(); then != nil {
			return (*then)(ctx, tx)
		}
		return nil
	}})
	s.exec("CREATE TABLE payonce.shipped (payment text)")
	return s
}

func (s *shop) hookWill(then func(context.Context, pgx.Tx) error) { s.then.Store(&then) }

func (s *shop) wantShipped(rows int) {
	s.t.Helper()
	equal(s.t, "rows from the hook", s.text("SELECT count(*) FROM payonce.shipped"), fmt.Sprint(rows))
}

func TestFailingHookIsPendingThenCommitsOnce(t *testing.T) {
	s := newShop(t)
	for i, failure := range []func(context.Context, pgx.Tx) error{
		func(context.Context, pgx.Tx) error {
			return fmt.Errorf("card 4242424242424242, key sk_live_abc: %w", engine.ErrDeclined)
		},
		func(context.Context, pgx.Tx) error { panic("out of stock") },
		func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) },
		func(ctx context.Context, tx pgx.Tx) error { _, _ = tx.Exec(ctx, "SELECT 1/0"); return nil },
	} {
		s.hookWill(failure)
		p, err := s.Pay(ctx, request(fmt.Sprint(i)))
		equal(t, "reason", detailsOf(t, err, engine.ErrPending).Reason, engine.ReasonHookFailing)
		equal(t, "state", p.State, states.Captured)
		if said := err.Error() + s.text("SELECT string_agg(last_error, '') FROM payonce.work"); errors.Is(err, engine.ErrDeclined) ||
			strings.Contains(said, "42424242") || strings.Contains(said, "sk_live") {
			t.Errorf("the hook's error came through: %s", said)
		}
	}
	s.wantShipped(0)
	s.then.Store(nil)
	s.paid("0") // by a retry, and the rest by recovery
	s.converge()
	s.wantShipped(4)
	s.wantOpen()
}

// overtake has a rival complete a payment whose hook is held up. A slow hook's
// outcome commits by itself, with a new lease, so one advance may not be enough.
func (r *rig) overtake(rival *engine.Engine, req engine.PayRequest) (err error) {
	for range 5 {
		r.advance(2 * time.Minute) // past the lease
		soon, cancel := context.WithTimeout(ctx, time.Second)
		_, err = rival.Pay(soon, req)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	return err
}

func TestHooksThatRaceCommitOnce(t *testing.T) {
	s, gate := newShop(t), sandbox.NewGate()
	s.hookWill(func(ctx context.Context, _ pgx.Tx) error { s.then.Store(nil); gate.Wait(ctx); return nil })
	cfg := s.cfg
	cfg.Lease = time.Minute
	slow := s.Another(cfg)
	await := async(func() (*engine.Payment, error) { return slow.Pay(ctx, request("k")) })
	<-gate.Reached()
	must(t, s.overtake(s.Engine.Engine, request("k")))
	gate.Open()
	must(t, errOf(await()))
	s.wantShipped(1)
}

func TestHookDoesNotRunAgainAfterARecapture(t *testing.T) {
	s := newShop(t)
	id := s.paid("k")
	ref := s.books.History(id)[1].Operation.Ref
	must(t, errors.Join(s.books.TakeBack(ref), s.books.Recapture(ref)))
	s.converge()
	s.wantState(id, states.Completed)
	s.wantLedger("capture 10000, capture -10000, capture 10000")
	s.wantShipped(1)
}

func TestProcessWithoutTheHookStopsAtCaptured(t *testing.T) {
	s := newShop(t)
	must(t, errOf(s.Enqueue(ctx, request("k"))))
	p, err := s.Another(engine.Config{Providers: s.cfg.Providers}).Pay(ctx, request("k"))
	equal(t, "reason", detailsOf(t, err, engine.ErrPending).Reason, engine.ReasonHookMissing)
	equal(t, "state", p.State, states.Captured)
	s.sweep()
	s.wantState(p.ID, states.Completed)
	s.wantShipped(1)
}

func TestRefundWhileTheHookFailsGoesToReview(t *testing.T) {
	s := newShop(t)
	for shipped, resolution := range []engine.Resolution{engine.ResolveClose, engine.ResolveRunHook} {
		s.hookWill(func(context.Context, pgx.Tx) error { return errors.New("no stock") })
		p, _ := s.Pay(ctx, request(string(resolution)))
		must(t, errOf(s.refund("r"+p.ID, p.ID, 100)))
		s.then.Store(nil)
		s.converge()
		s.wantOpen(engine.ReasonRefundedBeforeHook)
		s.wantShipped(0)
		must(t, errOf(s.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: p.ID, Resolution: resolution})))
		s.wantState(p.ID, states.Completed)
		s.wantShipped(shipped)
	}
}

func TestSlowHooksLeaveThePoolToOthers(t *testing.T) {
	s, gate := newShop(t), sandbox.NewGate()
	s.hookWill(func(ctx context.Context, _ pgx.Tx) error { gate.Wait(ctx); return nil })
	var calls []func() (*engine.Payment, error)
	for i := range 20 {
		calls = append(calls, async(func() (*engine.Payment, error) { return s.Pay(ctx, request(fmt.Sprint(i))) }))
	}
	<-gate.Reached()
	for s.books.GrandTotals().Captures < 20 {
		time.Sleep(time.Millisecond)
	}
	s.held("a bystander")
	gate.Open()
	for _, await := range calls {
		must(t, errOf(await()))
	}
	s.wantShipped(20)
}

func TestHookThatNeverReturnsIsTakenOver(t *testing.T) {
	s, never := newShop(t), make(chan struct{})
	defer close(never)
	hung := s.Another(engine.Config{
		Providers: s.cfg.Providers, Lease: 300 * time.Millisecond, HookTimeout: 200 * time.Millisecond, MaxWait: time.Second,
		OnComplete: func(context.Context, pgx.Tx, *engine.Payment) error { <-never; return nil },
	})
	if errOf(hung.Pay(ctx, request("k"))) == nil {
		t.Fatal("paid without the hook")
	}
	s.paid("k")
	s.wantShipped(1)
}

func TestFailingHookDoesNotKeepTheRestOfAHold(t *testing.T) {
	t.Parallel()
	r := newRig(t, overAdyen, engine.Config{OnComplete: func(context.Context, pgx.Tx, *engine.Payment) error { return errors.New("no stock") }})
	id := r.held("k")
	wantError(t, errOf(r.capture(engine.CaptureRequest{Key: "c", PaymentID: id, Amount: usd(1000)})), engine.ErrPending)
	r.converge()
	r.wantBooks(id, sandbox.Totals{Holds: 1, Captures: 1, Captured: 1000})
}
