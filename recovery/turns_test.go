package recovery_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/store"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/recovery"
)

// enqueueFor gives an account n payments, whose keys and orders start with its name.
func (r rig) enqueueFor(account string, n int) {
	r.t.Helper()
	r.each(account, n, func(ctx context.Context, req engine.PayRequest) error {
		req.Account = account
		_, err := r.Enqueue(ctx, req)
		return err
	})
}

func TestAccountsTakeTurnsBehindABacklog(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	for _, account := range []string{"a", "b", "c"} {
		r.enqueueFor(account, map[string]int{"a": 4, "b": 1, "c": 2}[account])
	}
	var paid, heard strings.Builder // one worker calls each
	r.Sandbox.SetFaults(func(call sandbox.Call) sandbox.Fault {
		if call.Kind == provider.Authorise {
			paid.WriteString(call.Order[:1])
		}
		return sandbox.Fault{}
	})
	r.once(recovery.Config{Concurrency: 1, EventConcurrency: 1, OnEvent: func(_ context.Context, e engine.Event) error {
		if e.Type == "payment.completed" {
			heard.WriteString(e.Payment.Account)
		}
		return nil
	}})
	equal(t, "order of payments", paid.String(), "abcacaa")
	equal(t, "order of events", heard.String(), "abcacaa")
}

func TestMoreAccountsThanAClaimCanServeAllGetATurnFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	const accounts = 25
	for i := range accounts {
		r.enqueueFor(fmt.Sprintf("%02d", i), 2)
	}
	var order []string
	r.Sandbox.SetFaults(func(call sandbox.Call) sandbox.Fault {
		if call.Kind == provider.Authorise {
			order = append(order, call.Order[:2])
		}
		return sandbox.Fault{}
	})
	equal(t, "finished", r.once(recovery.Config{Concurrency: 1}).Finished, 2*accounts)
	for i, account := range order {
		equal(t, "turn", account, fmt.Sprintf("%02d", i%accounts))
	}
}

func TestAccountsThatStallLeaveWorkersForAnother(t *testing.T) {
	t.Parallel()
	for stalling, held := range map[int]int{1: 60, 2: 62} {
		r := newRig(t, engine.Config{CallTimeout: 2 * time.Minute})
		for i := range stalling {
			r.enqueueFor(fmt.Sprint("bad", i), 100)
		}
		gate := sandbox.NewGate()
		defer gate.Open()
		r.fail("bad", sandbox.Fault{Before: gate.Wait})
		r.run(r.Engine.Engine, recovery.Config{Concurrency: 64})
		<-gate.Reached()
		r.enqueueFor("good", 10)
		r.awaitCompleted(10)
		equal(t, "leases", r.count("work WHERE holder <> 0"), held)
		gate.Open()
		r.awaitCompleted(10 + 100*stalling)
	}
}

func TestRunOnceEndsBeforeAPausedBacklog(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	r.enqueue("k", 40)
	must(driver.Of(r).Store().Pause(t.Context(), "sandbox", "on call", "outage"))
	equal(t, "report", r.once(recovery.Config{Concurrency: 32}), recovery.Report{})
}

func TestRunOnceGivesAFailureOneTurnBesideABacklog(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	r.enqueueFor("bad", 1)
	r.enqueueFor("good", 5)
	r.fail("", sandbox.Fault{Failure: sandbox.Outage})
	r.once(recovery.Config{})
	r.Advance(time.Second)
	r.Sandbox.SetFaults(func(call sandbox.Call) sandbox.Fault {
		if strings.HasPrefix(call.Order, "bad") {
			return sandbox.Fault{Failure: sandbox.Outage}
		}
		return sandbox.Fault{Before: func(context.Context) { r.Advance(5 * time.Second) }} // past the failure's backoff
	})
	equal(t, "report", r.once(recovery.Config{Concurrency: 1}), recovery.Report{Resumed: 6, Finished: 5, Failed: 1})
}

func (r rig) putNotice(account, ref string) {
	st := driver.Of(r).Store()
	equal(r.t, "error", st.PutNotice(r.t.Context(), store.InboxItem{
		Provider: r.Sandbox.Info().Identity(), Account: account, Due: st.Now().Add(-time.Second),
		Notice: provider.Notice{Kind: provider.Capture, PaymentRef: ref, Outcome: provider.Outcome{Status: provider.Succeeded}},
	}), nil)
}

func TestNoticesAreClaimedByAccount(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	for i, account := range []string{"a", "a", "a", "b"} {
		r.putNotice(account, fmt.Sprint(i))
	}
	st, identity := driver.Of(r).Store(), r.Sandbox.Info().Identity()
	equal(t, "accounts", fmt.Sprint(must(st.DueNotices(identity).Accounts(t.Context(), store.Pick{}, "", 10))), "[a b]")
	claimed := must(st.ClaimNotices(t.Context(), identity, store.Pick{}, store.Share{Account: "b", Rows: 2}))
	equal(t, "claims", len(claimed), 1)
	equal(t, "notice", claimed[0].Notice.PaymentRef, "3")
}

func TestAnUnreadableNoticeIsListedAndFailsNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	for _, ref := range []string{"shape", "time", "sound"} {
		r.putNotice("", ref)
	}
	must(r.Pool().Exec(t.Context(), `
		UPDATE `+r.Schema+`.inbox SET notice = '[1]' WHERE notice->>'payment_ref' = 'shape';
		UPDATE `+r.Schema+`.inbox SET received_at = 'infinity' WHERE notice->>'payment_ref' = 'time'`))
	r.Advance(4 * day) // so that the sound one, which matches nothing, is given up on
	equal(t, "report after the outage", r.once(recovery.Config{}), recovery.Report{})
	r.Advance(2 * time.Hour)
	equal(t, "report", r.once(recovery.Config{}), recovery.Report{Notices: 1})
	equal(t, "reviews", r.count("reviews WHERE reason = 'unreadable'"), 2)
	equal(t, "notices kept", r.count("inbox WHERE due IS NOT NULL"), 2)
}

type silentError struct{ text string }

func (e *silentError) Error() string { return e.text }

func TestWhateverGoesWrongWithADeliveryHarmsNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	var hung atomic.Int32
	cfg := recovery.Config{EventConcurrency: 3, EventTimeout: 3 * time.Second, OnEvent: func(_ context.Context, e engine.Event) error {
		switch e.Payment.Key {
		case "k-0":
			panic("in OnEvent")
		case "k-1":
			runtime.Goexit()
		case "k-2":
			return (*silentError)(nil)
		case "k-3":
			hung.Add(1)
			<-t.Context().Done()
		}
		return nil
	}}
	r.once(cfg)
	r.pay("k", 8)
	for key, damage := range map[string]string{"k-4": "first_version = 99", "k-5": "payment_id = md5('no payment')::uuid"} {
		must(r.Pool().Exec(t.Context(), "UPDATE "+r.Schema+".outbox SET "+damage+
			" WHERE payment IN (SELECT payment FROM "+r.Schema+".intents WHERE key = $1)", key))
	}
	equal(t, "report", r.once(cfg), recovery.Report{Delivered: 9, Undelivered: 5})
	equal(t, "deliveries kept", r.count("outbox WHERE tries = 1 AND last_error <> ''"), 5)
	equal(t, "calls that hang", hung.Load(), 1)
}

func TestCallsThatHangAreLimitedForTheirPaymentAndAccount(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Config{})
	var hung atomic.Int32
	rec := must(recovery.New(r.Engine.Engine, recovery.Config{
		EventConcurrency: 3, EventTimeout: 100 * time.Millisecond,
		OnEvent: func(_ context.Context, e engine.Event) error {
			if e.Payment.Account == "bad" {
				hung.Add(1)
				<-t.Context().Done()
				return errors.New("too late")
			}
			return nil
		},
	}))
	r.enqueueFor("bad", 1)
	for range 7 {
		must(rec.RunOnce(t.Context()))
		r.Advance(time.Minute)
	}
	equal(t, "calls for one payment", hung.Load(), 4)

	r.enqueueFor("bad", 30)
	r.enqueueFor("good", 10)
	for range 2 { // the second finds the account at its limit
		_, err := rec.RunOnce(t.Context())
		contains(t, err, "outlived their context")
		r.Advance(time.Minute)
	}
	equal(t, "the other account's backlog", r.count("outbox WHERE account = 'good'"), 0)
	if n := hung.Load(); n > 4*3 {
		t.Fatalf("%d calls hang", n)
	}
}
