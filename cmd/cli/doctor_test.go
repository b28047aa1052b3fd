package cli

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/schema"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/provider/sandbox/adyenwire"
	"github.com/payonce/payonce/provider/sandbox/stripewire"
	"github.com/payonce/payonce/recovery"
)

const siteHMACKey = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"

func (s *site) serveOnLoopback(handler http.Handler) string {
	server := httptest.NewServer(handler)
	s.t.Cleanup(server.Close)
	return server.URL
}

// useAdyen replaces the site's Stripe, and sets no webhook secret.
func (s *site) useAdyen() {
	s.books = sandbox.New(adyenwire.BooksConfig())
	api, err := adyenwire.New(s.books, adyenwire.Config{APIKey: "site-key", MerchantAccount: "SiteECOM", WebhookSecret: siteHMACKey})
	s.check(err)
	delete(s.env, "STRIPE_API_KEY")
	s.env["ADYEN_API_KEY"], s.env["ADYEN_MERCHANT_ACCOUNT"], s.env["ADYEN_API_URL"] = "site-key", "SiteECOM", s.serveOnLoopback(api)
}

// wantDoctor runs doctor, and expects a level of each check that is named. It returns them all.
func (s *site) wantDoctor(want map[string]provider.Level, args ...string) map[string]admin.Finding {
	s.t.Helper()
	r := s.run(append([]string{"doctor", "--json"}, args...)...)
	found, code := map[string]admin.Finding{}, exitOK
	for _, f := range decode[[]admin.Finding](s.t, r.stdout) {
		if found[f.Check] = f; (f.Fix == "") != (f.Level == provider.OK) {
			s.t.Errorf("%+v: a fix goes with whatever is not ok", f)
		}
		if f.Level == provider.Fail {
			code = exitAttention
		}
	}
	for check, level := range want {
		if found[check].Level != level {
			s.t.Errorf("%s: got %+v, want %s", check, found[check], level)
		}
	}
	if r.code != code {
		s.t.Errorf("exit %d, want %d: %s", r.code, code, r.stderr)
	}
	return found
}

type levels = map[string]provider.Level

// The server is the test's own, for its settings and its roles.
func TestDoctorNamesFixesThatWork(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	database, err := testdb.NewServer(ctx, "full_page_writes=off", "fsync=off")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = database.Close() })
	s := &site{shell: newShell(t, "")}
	s.env["DATABASE_URL"] = ""
	s.wantDoctor(levels{"variables": "fail"})
	s.env["DATABASE_URL"] = strings.Replace(database.URL(), "postgres@", "nobody@", 1)
	s.wantDoctor(levels{"connection": "fail"})
	s.env["DATABASE_URL"] = database.URL()
	s.wantDoctor(levels{"schema": "fail", "fsync": "fail", "full_page_writes": "warn", "clock": "ok", "credentials": "warn"})
	s.ok("migrate")
	owner, err := pgx.Connect(ctx, database.URL())
	s.check(err)
	defer owner.Close(ctx)
	run := func(statements string) {
		t.Helper()
		_, err := owner.Exec(ctx, statements)
		s.check(err)
	}
	run("CREATE ROLE payonce_app LOGIN; ALTER TABLE payonce.audit SET UNLOGGED")

	s.env["DATABASE_URL"] = strings.Replace(database.URL(), "postgres@", "payonce_app@", 1)
	_, fix, _ := strings.Cut(s.wantDoctor(levels{"schema": "fail", "grants": "fail", "tables": "fail"})["grants"].Fix, "run: ")
	run(fix)
	s.wantDoctor(levels{"schema": "ok", "grants": "ok", "exercise": "fail"}, "--sandbox", "--exercise")
	run("REVOKE ALL ON ALL TABLES IN SCHEMA payonce FROM payonce_app;" + schema.Grants + "REVOKE UPDATE (request) ON payonce.intents FROM payonce_app")
	if fix := s.wantDoctor(levels{"grants": "fail"})["grants"].Fix; !strings.HasSuffix(fix, "run: GRANT UPDATE (request) ON payonce.intents TO payonce_app;") {
		t.Errorf("got the fix %s", fix)
	}
	run("ALTER ROLE payonce_app SET default_transaction_read_only = on")
	s.wantDoctor(levels{"primary": "fail"})
	wantText(t, s.exits(exitAttention, "doctor").stdout, "fix: Run: ALTER SYSTEM SET fsync = on")
}

func TestManualPrintsTheGrantsThatDoctorChecks(t *testing.T) {
	t.Parallel()
	wantText(t, repositoryFile(t, "docs/operations.md"), "```sql\n"+schema.Grants+"```")
}

func TestExerciseAtStripeLeavesTheShopAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.cfg.OnComplete = func(context.Context, pgx.Tx, *engine.Payment) error {
		t.Error("the shop's hook ran")
		return nil
	}
	rec, err := recovery.New(s.eng.Engine, recovery.Config{OnEvent: func(context.Context, engine.Event) error { return nil }})
	s.check(err)
	_, err = rec.RunOnce(t.Context())
	s.check(err)
	s.wantDoctor(levels{
		"credentials": "ok", "webhook secrets": "ok", "webhook events": "ok", "a payment": "ok", "a repeated key": "ok", "a refund": "ok",
		"a decline": "ok", "a hold": "ok", "a capture": "ok", "a void": "ok", "a key sent twice": "ok",
	}, "--exercise")
	if got := s.books.GrandTotals(); got.Holds != 4 || got.Captured != 2000 || got.Refunded != 1000 {
		t.Errorf("the provider has %+v", got)
	}
	page, err := s.eng.List(t.Context(), engine.ListRequest{AllAccounts: true})
	s.check(err)
	if report, err := rec.RunOnce(t.Context()); err != nil || report.Delivered > 0 || len(page.Payments) > 0 {
		t.Errorf("the shop has %d payments, and recovery did %+v, %v", len(page.Payments), report, err)
	}
}

func TestExerciseCatchesAProxyThatDropsTheKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api := stripewire.NewServer(s.books, stripewire.Config{Endpoints: []stripewire.Endpoint{}})
	s.env["STRIPE_API_URL"] = s.serveOnLoopback(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Idempotency-Key")
		api.ServeHTTP(w, r)
	}))
	s.wantDoctor(levels{"a key sent twice": "fail", "webhook events": "warn"}, "--exercise")
}

func TestExerciseAtAdyenSaysWhatItCannotConfirm(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.useAdyen()
	found := s.wantDoctor(levels{
		"credentials": "ok", "webhook secrets": "fail", "a payment": "warn", "a repeated key": "ok", "a refund": "warn",
		"a decline": "ok", "a hold": "ok", "a capture": "warn", "a void": "warn", "a key sent twice": "ok",
	}, "--exercise")
	wantText(t, found["a capture"].Detail, "only by webhook")
}

// livePSP is the sandbox, claiming to be a real provider in live mode.
type livePSP struct{ *sandbox.Sandbox }

func (p livePSP) Info() provider.Info {
	info := p.Sandbox.Info()
	info.Name, info.Live, info.Pretend = "bank", true, false
	return info
}

func TestExerciseRefusesALiveProviderBeforeAnyCall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.cfg.Providers = []provider.Provider{livePSP{s.books}}
	wantText(t, s.exits(exitUnknown, "doctor", "--exercise").stderr, "bank is live")
	if n := s.books.RequestCount(); n > 0 {
		t.Errorf("%d calls were made", n)
	}
}

func TestSandboxReachesNoOtherProvider(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	queued, err := s.eng.Enqueue(t.Context(), sitePayment("queued"))
	s.check(err)
	before := s.books.RequestCount()
	c := s.client("http://"+s.launch("serve", "--sandbox", "--listen", "127.0.0.1:0").Listen, 1)
	if p, err := c.Pay(t.Context(), sitePayment("default")); err != nil || p.Provider != "sandbox" {
		t.Errorf("got %+v, %v", p, err)
	}
	named := sitePayment("named")
	named.Provider = "stripe"
	if _, err := c.Pay(t.Context(), named); !errors.Is(err, engine.ErrInvalid) {
		t.Errorf("naming Stripe got %v", err)
	}
	s.cfg.Providers = []provider.Provider{livePSP{s.books}}
	s.exits(exitAttention, "retry", queued, "--sandbox")
	s.env["PAYONCE_SANDBOX"] = "true"
	s.exits(exitAttention, "retry", queued)
	s.wantDoctor(levels{"a payment": "ok"}, "--exercise")
	if n := s.books.RequestCount() - before; n > 0 {
		t.Errorf("%d calls reached a provider other than the sandbox", n)
	}
}

func TestProcessThatCannotGetWebhooksSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.useAdyen()
	const alarm = "adyen:test:SiteECOM needs webhooks"
	alarmed := func() bool { return strings.Contains(s.run("status").stdout, alarm) }
	wantLogged := func(advice string, args ...string) {
		daemon := s.launch(args...)
		s.until("the alarm", alarmed)
		s.until("the log to say "+advice, func() bool { return strings.Contains(daemon.logged(), advice) })
		s.check(daemon.cmd.Process.Signal(syscall.SIGTERM))
		daemon.wait()
		s.eng.Advance(3 * time.Minute)
	}
	wantLogged("set its webhook secret", "daemon", "--listen", "127.0.0.1:0")
	s.env["ADYEN_WEBHOOK_SECRET"] = siteHMACKey
	wantLogged("no process is known to take them", "daemon")

	s.launch("daemon")
	s.until("the alarm", alarmed)
	s.launch("daemon", "--listen", "127.0.0.1:0")
	s.until("another process to end the alarm", func() bool { return !alarmed() })
}
