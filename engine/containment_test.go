package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/states"
)

// unruly is the sandbox behind an adapter that misbehaves when told to.
type unruly struct {
	*sandbox.Sandbox
	info                 func(*provider.Info)
	send, check, proceed atomic.Pointer[func() error]
}

func misbehave(how *atomic.Pointer[func() error]) error {
	if f := how.Load(); f != nil {
		return (*f)()
	}
	return nil
}

func (u *unruly) Info() provider.Info {
	info := u.Sandbox.Info()
	if u.info != nil {
		u.info(&info)
	}
	return info
}

func (u *unruly) Send(ctx context.Context, req provider.Request) (provider.Outcome, error) {
	if err := misbehave(&u.send); err != nil {
		return provider.Outcome{}, err
	}
	return u.Sandbox.Send(ctx, req)
}

func (u *unruly) Check(provider.Request) error { return misbehave(&u.check) }

func (u *unruly) Continue(context.Context, provider.Request, url.Values) (provider.Outcome, error) {
	return provider.Outcome{}, misbehave(&u.proceed)
}

func newUnruly(t *testing.T, cfg engine.Config, info func(*provider.Info)) (*rig, *unruly) {
	u := &unruly{Sandbox: sandbox.New(sandbox.Config{}), info: info}
	return newRig(t, wire{connect: func(testing.TB) link { return link{books: u.Sandbox, psp: u, notices: u.TakeNotices} }}, cfg), u
}

var misdeeds = map[string]func() error{
	"exit":              func() error { runtime.Goexit(); return nil },
	"panic":             func() error { panic("boom") },
	"nil provider":      func() error { return (*provider.Error)(nil) },
	"nil invalid":       func() error { return (*provider.InvalidError)(nil) },
	"nil engine":        func() error { return (*engine.Error)(nil) },
	"wrapped typed nil": func() error { return fmt.Errorf("call: %w", (*provider.Error)(nil)) },
}

func TestAdaptersThatMisbehaveFailOnlyTheirPayment(t *testing.T) {
	t.Parallel()
	for name, misdeed := range misdeeds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, u := newUnruly(t, engine.Config{}, nil)
			held := r.held("held")

			u.check.Store(&misdeed)
			_, txErr := pgxEnqueue(r, request("checked"))
			for _, err := range []error{txErr, errOf(r.Pay(ctx, request("checked"))), errOf(r.capture(engine.CaptureRequest{Key: "c", PaymentID: held, All: true}))} {
				if !errors.Is(err, engine.ErrInvalid) && !errors.Is(err, engine.ErrUnavailable) {
					t.Errorf("a check that failed gave %v", err)
				}
			}
			u.check.Store(nil)
			must(t, errOf(r.void("v", held))) // the payment's turn was given back

			u.proceed.Store(&misdeed)
			challenged, _ := r.Pay(ctx, withMethod("challenged", sandbox.MethodChallenge))
			wantError(t, errOf(r.Sync(ctx, engine.SyncRequest{PaymentID: challenged.ID, ReturnQuery: url.Values{"a": {"b"}}})), engine.ErrPending)

			u.send.Store(&misdeed)
			id, err := r.Enqueue(ctx, request("sent"))
			must(t, err)
			r.sweep()
			equal(t, "backoff", r.text("SELECT reason || tries FROM payonce.work WHERE last_error <> ''"), "provider_error1")
			wantError(t, errOf(r.Pay(ctx, request("sent"))), engine.ErrPending)
			u.send.Store(nil)
			r.paid("sent")
			r.wantBooks(id, chargedOnce)
		})
	}
}

func pgxEnqueue(r *rig, req engine.PayRequest) (id string, err error) {
	err = pgx.BeginFunc(ctx, r.Pool(), func(tx pgx.Tx) (err error) {
		id, err = r.EnqueueTx(ctx, tx, req)
		return err
	})
	return id, err
}

func TestAnAdapterThatHangsGivesItsPlaceBack(t *testing.T) {
	t.Parallel()
	r, u := newUnruly(t, engine.Config{CallTimeout: 500 * time.Millisecond}, nil)
	u.send.Store(new(func() error { u.send.Store(nil); <-t.Context().Done(); return nil }))
	r.wantBooks(r.paid("k"), chargedOnce)
}

func TestHooksThatMisbehaveCompleteNothing(t *testing.T) {
	s := newShop(t)
	hooks := map[string]func(context.Context, pgx.Tx) error{}
	for name, misdeed := range misdeeds {
		hooks[name] = func(context.Context, pgx.Tx) error { return misdeed() }
	}
	for _, sql := range []string{"COMMIT", "END", "ROLLBACK", "COMMIT AND CHAIN", "ROLLBACK; BEGIN"} {
		hooks[sql] = func(ctx context.Context, tx pgx.Tx) error { _, _ = tx.Exec(ctx, sql); return nil }
	}
	for name, hook := range hooks {
		s.hookWill(hook)
		p, err := s.Pay(ctx, request(name))
		equal(t, name, detailsOf(t, err, engine.ErrPending).Reason, engine.ReasonHookFailing)
		s.wantState(p.ID, states.Captured)
	}
	s.wantShipped(0)
	s.then.Store(nil)
	s.converge()
	s.wantShipped(len(hooks))
}

func TestAHooksErrorIsForTheShopAlone(t *testing.T) {
	s := newShop(t)
	s.hookWill(func(context.Context, pgx.Tx) error { return errors.New("warehouse 7 is down") })
	failure := detailsOf(t, errOf(s.Pay(ctx, request("k"))), engine.ErrPending)
	equal(t, "in the message, which HTTP callers get", strings.Contains(failure.Message, "warehouse"), false)
	equal(t, "in the error's text", strings.Contains(failure.Error(), "warehouse"), true)
}

func TestHooksThatHangLeaveThePoolToOthers(t *testing.T) {
	t.Parallel()
	var hung atomic.Int64
	r := newRig(t, inProcess, engine.Config{
		HookTimeout: 500 * time.Millisecond,
		OnComplete: func(ctx context.Context, tx pgx.Tx, p *engine.Payment) error {
			if p.Account == "hangs" {
				hung.Add(1)
				<-t.Context().Done()
			}
			return nil
		},
	})
	hanging := int(r.Pool().Stat().MaxConns()) + 1
	for i := range hanging {
		req := request(fmt.Sprint(i))
		req.Account = "hangs"
		wantError(t, errOf(r.Pay(ctx, req)), engine.ErrPending)
	}
	r.converge()
	equal(t, "runs of the hook", hung.Load(), int64(hanging))
	r.wantState(r.paid("k"), states.Completed)
}

func TestAPaymentThatCannotBeReadIsLeftAloneAndListed(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"state":       "UPDATE payonce.journal SET state = 'frozen' WHERE payment = 1 AND version = 2",
		"wrong state": "UPDATE payonce.journal SET state = 'failed' WHERE payment = 1 AND version = 2",
		"status":      "UPDATE payonce.journal SET op_status = 'escrowed' WHERE payment = 1 AND version = 2",
		"kind":        "UPDATE payonce.journal SET opens = 'transfer', opens_amount = 1 WHERE payment = 1 AND version = 2",
		"operation":   "UPDATE payonce.journal SET op = 7 WHERE payment = 1 AND version = 2",
		"detail":      `UPDATE payonce.journal SET detail = '{"escrow": true}' WHERE payment = 1 AND version = 2`,
		"time":        "UPDATE payonce.journal SET at = 'infinity' WHERE payment = 1 AND version = 2",
		"gap":         "UPDATE payonce.journal SET version = 3 WHERE payment = 1 AND version = 2",
		"verb":        "UPDATE payonce.intents SET verb = 'transfer' WHERE payment = 1",
		"request":     `UPDATE payonce.intents SET request = '{"recipient": "x"}' WHERE payment = 1`,
		"terms":       `UPDATE payonce.intents SET terms = '{"route": "x"}' WHERE payment = 1`,
		"tally":       `UPDATE payonce.work SET tally = '{"op": 9}' WHERE payment = 1`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, inProcess, engine.Config{})
			req := request("k")
			p, err := r.Authorise(ctx, req)
			must(t, err)
			restore := r.backUp()
			r.exec(damage)
			for _, err := range []error{
				errOf(r.Authorise(ctx, req)), errOf(r.Get(ctx, "", p.ID)), errOf(r.Steps(ctx, "", p.ID)), errOf(r.void("v", p.ID)),
			} {
				equal(t, "reason", detailsOf(t, err, engine.ErrUnavailable).Reason, engine.ReasonUnreadable)
			}
			wantError(t, errOf(r.Get(ctx, "another", p.ID)), engine.ErrNotFound)
			wantError(t, errOf(r.Void(ctx, engine.VoidRequest{Account: "another", Key: "v", PaymentID: p.ID})), engine.ErrNotFound)
			r.advance(8 * day)
			r.converge()
			r.wantOpen(engine.ReasonUnreadable)
			equal(t, "entries", r.text("SELECT count(*) FROM payonce.journal"), "2")
			r.paid("a bystander")

			restore()
			r.exec("UPDATE payonce.work SET reason = 'unreadable', due = (SELECT payonce.clock())")
			r.converge()
			r.wantState(p.ID, states.Expired)
			r.wantOpen()
		})
	}
}

func TestAFinishedPaymentThatCannotBeReadGetsAReview(t *testing.T) {
	t.Parallel()
	r, req := newRig(t, inProcess, engine.Config{}), withMethod("k", sandbox.MethodDecline)
	wantError(t, errOf(r.Pay(ctx, req)), engine.ErrDeclined)
	r.exec("UPDATE payonce.journal SET state = 'failed' WHERE state = 'declined'")
	for range 2 {
		wantError(t, errOf(r.Pay(ctx, req)), engine.ErrUnavailable)
	}
	r.wantOpen(engine.ReasonUnreadable)
}

func TestLimitsThatMeanForEverDoNotOverflow(t *testing.T) {
	t.Parallel()
	r, _ := newUnruly(t, engine.Config{}, func(info *provider.Info) { info.LandsWithin, info.HoldLimit = math.MaxInt64, math.MaxInt64 })
	r.books.Script(provider.Capture, 1, sandbox.Fault{Failure: sandbox.StoredError})
	id, _ := r.Enqueue(ctx, request("k"))
	r.sweep()
	r.advance(3 * day)
	r.converge()
	if n := len(r.sends(provider.Capture)); n > 2 {
		t.Errorf("the capture was sent %d times", n)
	}
	r.wantState(id, states.Authorised)

	backwards := &unruly{Sandbox: r.books, info: func(info *provider.Info) { info.KeyWindow = -1 }}
	if _, err := engine.New(ctx, r.Pool(), engine.Config{Schema: r.Schema, Providers: []provider.Provider{backwards}}); err == nil {
		t.Error("a negative key window was accepted")
	}
}

func TestHugeChargebacksDoNotMakeRoomToRefund(t *testing.T) {
	t.Parallel()
	r := newRig(t, inProcess, engine.Config{})
	id := r.paid("k")
	chargeback := func(ref string, minor int64) error {
		return r.Notify(ctx, "", provider.Notice{Kind: provider.Chargeback, PaymentID: id, Outcome: provider.Outcome{
			Status: provider.Succeeded, Ref: ref, Amount: usd(minor),
		}})
	}
	must(t, errors.Join(chargeback("a", math.MaxInt64-5), chargeback("b", -5)))
	r.wantOpen(engine.ReasonUnrecognisedNotice)
	equal(t, "charged back", r.get(id).ChargedBack, usd(0))
	must(t, errors.Join(chargeback("a", money.MaxMinor), chargeback("b", money.MaxMinor)))
	// Format 1 stored any figure.
	r.exec("UPDATE payonce.journal SET opens_amount = 9223372036854775800 WHERE opens = 'chargeback'")
	wantError(t, errOf(r.Refund(ctx, engine.RefundRequest{Key: "r", PaymentID: id, All: true})), engine.ErrWrongState)
}

func TestEnqueueTxShowsASerialisationFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, inProcess, engine.Config{})
	err := pgx.BeginTxFunc(ctx, r.Pool(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT count(*) FROM "+r.Schema+".intents WHERE account = ''") // takes the snapshot, on Citus the shard's
		must(t, err)
		r.paid("k")
		return errOf(r.EnqueueTx(ctx, tx, request("k")))
	})
	wantError(t, err, engine.ErrUnavailable)
	if refused, ok := errors.AsType[*pgconn.PgError](err); !ok || refused.Code != "40001" {
		t.Errorf("got %v", err)
	}
}
