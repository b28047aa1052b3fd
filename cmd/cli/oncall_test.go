package cli

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/engine/enginetest"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
)

func TestOutageDrill(t *testing.T) {
	t.Parallel()
	const applied, lost, total = 10, 5, 4000
	s := newSite(t)
	s.useBinary = true
	s.ok("status")
	s.enqueue("lost-", lost)
	s.fail(sandbox.StoredError)
	s.exits(exitAttention, "retry", "--all")
	s.exits(exitAttention, "retry", "--all") // the replayed error shows that resending cannot help
	s.enqueue("applied-", applied)
	s.fail(sandbox.LostReply)
	s.exits(exitAttention, "retry", "--reason", "queued")
	s.eng.Advance(49 * time.Hour) // the provider forgets their keys
	s.enqueue("recent-", total-applied-lost)
	s.fail(sandbox.Outage)
	s.exits(exitAttention, "retry", "--reason", "queued", "--concurrency", "128")

	wantText(t, s.exits(exitAttention, "status").stdout, "provider_error", "stripe")
	s.wantStuck(total)
	s.wantStuck(applied+lost, "--older-than", "1d")
	s.ok("pause", "stripe", "--why", "outage")
	wantText(t, s.exits(exitAttention, "status").stdout, fmt.Sprint(total-lost, " paused at stripe"))
	wantText(t, s.exits(exitAttention, "retry", "--all").stderr, "paused")
	calls := s.books.RequestCount()
	for _, try := range decode[[]admin.Retried](t, s.ok("retry", "--older-than", "1d", "--dry-run", "--json")) {
		if try.Move != engine.MoveLookUp || try.DerivedKey == "" || s.books.RequestCount() != calls {
			t.Fatalf("a dry run past the key window: %+v", try)
		}
	}

	s.books.Heal()
	s.ok("resume", "stripe")
	s.launch("daemon")
	s.until("the calls", func() bool { return s.books.RequestCount() >= calls+total-lost })
	s.until("recovery to finish", func() bool { return countOpen(decode[statusReport](t, s.run("status", "--json").stdout).Open) <= lost })
	for _, item := range s.wantStuck(lost, "--reason", "outcome_unknown") {
		wantText(t, s.exits(exitAttention, "resolve", item.ID, "succeeded", "--why", "a guess").stderr, "contradicts")
		s.ok("resolve", item.ID, "failed", "--why", "not in the dashboard")
	}
	s.ok("status")
	s.ok("verify")
	var ours int64
	if err := s.eng.Pool().QueryRow(t.Context(), "SELECT sum(captured)::bigint FROM "+s.eng.Schema+".payments").Scan(&ours); err != nil {
		t.Fatal(err)
	}
	if got := s.books.GrandTotals(); got.Holds != total-lost || got.Captures != total-lost || got.Captured != ours {
		t.Errorf("the provider has %+v, and we have %d", got, ours)
	}
}

func TestTwoOperatorsRetryOneRefund(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p, err := s.eng.Pay(t.Context(), accountPayment("shop", "paid"))
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, s.exits(exitUnknown, "refund", p.ID, "--key", "r", "--amount", "12").stderr, "12.00")
	s.fail(sandbox.LostReply)
	wantText(t, s.exits(exitAttention, "refund", p.ID, "--key", "r", "--amount", "12.50").stderr, "same --key")
	s.books.Heal()
	var both sync.WaitGroup
	for _, who := range []string{"first", "second"} {
		both.Go(func() {
			if r := s.run("retry", p.ID, "--who", who); r.code != exitOK {
				t.Errorf("%+v", r)
			}
		})
	}
	both.Wait()
	shown := decode[story](t, s.ok("show", "r", "--json"))
	if got := s.books.Totals(p.ID); got.Refunds != 1 || got.Refunded != 1250 || shown.Refunded.Minor != 1250 || len(shown.Actions) != 3 {
		t.Errorf("the provider has %+v, and we have %v after %v", got, shown.Refunded, shown.Actions)
	}
	for _, call := range s.books.Requests() {
		if call.Kind == provider.Refund && call.Key != shown.Operations[2].DerivedKey {
			t.Errorf("a refund was sent under %s", call.Key)
		}
	}
}

func TestHoldsAreFoundShownAndClosed(t *testing.T) {
	t.Parallel()
	const key = "k\u202e'$(x)"
	s := newSite(t)
	first, firstErr := s.eng.Authorise(t.Context(), accountPayment("a", key))
	second, secondErr := s.eng.Authorise(t.Context(), accountPayment("b", key))
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	ambiguous := s.exits(exitAttention, "show", key).stderr
	wantText(t, ambiguous, first.ID, second.ID)
	shown := s.ok("show", "order "+key, "--account", "b")
	wantText(t, shown, second.ID, "DERIVED KEY", "payonce capture")
	for _, out := range []string{ambiguous, shown, s.ok("list"), s.ok("list", "--json"), s.ok("stuck"), s.ok("stuck", "--json")} {
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%q can act on a terminal", out)
		}
	}
	s.eng.Advance(5 * 24 * time.Hour)
	s.wantStuck(1, "--reason", "hold_expiring", "--account", "a")
	s.ok("capture", first.ID, "--key", "c", "--minor", "700")
	s.ok("void", second.ID, "--key", "v")
	s.wantStuck(0)
	if got := s.books.GrandTotals(); got.Captured != 700 || got.Held != 0 {
		t.Errorf("the provider has %+v", got)
	}

	s.env["DATABASE_URL"] = "postgres://user:hunter%2/@127.0.0.1:x/db"
	if r := s.exits(exitUnknown, "status"); strings.Contains(r.stderr, "hunter") {
		t.Errorf("the password is in %q", r.stderr)
	}
	wantText(t, s.ok("migrate", "--sql"), "CREATE TABLE")
}

func TestRetryRestsAfterA429(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.enqueue("short-", 2)
	s.books.Script(sandbox.AnySend, 1, sandbox.Fault{Failure: sandbox.Throttled})
	wantText(t, s.exits(exitAttention, "retry", "--all", "--concurrency", "1").stderr, "1 completed", "1 throttled")
	// The rest is a second on the database's clock, which a process knows only to within a round trip.
	if calls := s.books.Requests(); calls[1].At.Sub(calls[0].At) < time.Second/2 {
		t.Errorf("the next call came %v after the 429", calls[1].At.Sub(calls[0].At))
	}

	s.enqueue("long-", 2)
	calls := s.books.RequestCount()
	s.books.Script(sandbox.AnySend, 1, sandbox.Fault{Failure: sandbox.Throttled, RetryAfter: 4 * time.Minute})
	wantText(t, s.exits(exitAttention, "retry", "--all", "--concurrency", "1").stdout, "throttled", "not tried")
	if got := s.books.RequestCount() - calls; got != 1 {
		t.Errorf("the provider got %d calls, though it asked for a rest after the first", got)
	}
}

func TestRetryRestsOnlyTheProviderThatAsked(t *testing.T) {
	t.Parallel()
	throttling, healthy := sandbox.New(sandbox.Config{Name: "throttling"}), sandbox.New(sandbox.Config{Name: "healthy"})
	providers := []provider.Provider{throttling, healthy}
	eng := enginetest.New(t, nil, engine.Config{Providers: providers})
	sh := newShell(t, eng.Schema)
	sh.cfg.Providers = providers
	args := []string{"retry", "--concurrency", "1"}
	for _, name := range []string{"throttling", "healthy"} {
		req := sitePayment(name)
		req.Provider = name
		id, err := eng.Enqueue(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		args = append(args, id)
	}
	throttling.Script(sandbox.AnySend, 1, sandbox.Fault{Failure: sandbox.Throttled, RetryAfter: 4 * time.Minute})
	if r := sh.exits(exitAttention, args...); healthy.GrandTotals().Captures != 1 {
		t.Errorf("one provider's 429 held up another's payment:\n%s", r.stdout)
	}
}

// Bank files and spreadsheets pad amounts with zeros.
func TestPaddedMinorUnitsAreDecimal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p, err := s.eng.Pay(t.Context(), sitePayment("paid"))
	s.check(err)
	wantText(t, s.exits(exitUnknown, "refund", p.ID, "--key", "big", "--minor", "9999").stderr, "--minor is 99.99")
	s.ok("refund", p.ID, "--key", "r", "--minor", "0001250")
	wantText(t, s.ok("show", p.ID), "refund 99.99 USD under the key big", "refund 12.50 USD under the key r")
	if got := s.books.Totals(p.ID).Refunded; got != 1250 {
		t.Errorf("the provider refunded %d, want 1250", got)
	}
}
