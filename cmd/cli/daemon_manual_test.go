//go:build unix

package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/pflag"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider/sandbox"
)

func repositoryFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestManualListsEveryDaemonFlag(t *testing.T) {
	t.Parallel()
	manual := repositoryFile(t, "docs/operations.md")
	new(app).daemonCommand().Flags().VisitAll(func(flag *pflag.Flag) { wantText(t, manual, "| `--"+flag.Name+"` |") })
}

// The server is the test's own, because a role belongs to a whole cluster.
func TestServeNeedsOnlyTheManualsGrants(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	database, err := testdb.NewServer(ctx, "fsync=off")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = database.Close() })
	s := &site{shell: newShell(t, "")}
	s.env["DATABASE_URL"] = database.URL()
	s.ok("migrate")
	owner, err := pgx.Connect(ctx, database.URL())
	s.check(err)
	defer owner.Close(ctx)
	grants := regexp.MustCompile("(?s)```sql\n(.*?)```").FindStringSubmatch(repositoryFile(t, "docs/operations.md"))[1]
	_, err = owner.Exec(ctx, "CREATE ROLE payonce_app LOGIN;"+grants)
	s.check(err)

	s.env["DATABASE_URL"] = strings.Replace(database.URL(), "postgres@", "payonce_app@", 1)
	consumer := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer consumer.Close()
	s.env["PAYONCE_EVENT_URL"], s.env["PAYONCE_EVENT_SECRET"] = consumer.URL, siteEventSecret
	statements := t.TempDir()
	s.env["PAYONCE_RECONCILE_DIR"], s.env["PAYONCE_RECONCILE_SCHEDULE"] = statements, "@every 1s"
	server := s.launch("serve", "--sandbox", "--listen", "127.0.0.1:0", "--retention", "1s", "--prune-schedule", "@every 50ms")
	c := s.client("http://"+server.Listen, 1)
	declined := sitePayment("order-1")
	declined.Key, declined.Method = "first-card", sandbox.MethodDecline
	if _, err := c.Pay(ctx, declined); !errors.Is(err, engine.ErrDeclined) {
		t.Fatalf("got %v, want a decline", err)
	}
	p, err := c.Pay(ctx, sitePayment("order-1"))
	s.check(err)
	_, err = c.Refund(ctx, engine.RefundRequest{Key: "refund", PaymentID: p.ID, Amount: money.Amount{Minor: 100, Currency: "USD"}})
	s.check(err)
	s.until("events to be delivered and keys to expire", func() (done bool) {
		s.check(owner.QueryRow(ctx, `SELECT (SELECT bool_and(caught_up) FROM payonce.consumers) IS TRUE
			AND NOT EXISTS (SELECT FROM payonce.outbox) AND NOT EXISTS (SELECT FROM payonce.intents WHERE request IS NOT NULL)`).Scan(&done))
		return done
	})
	s.awaitFindingIn(statements)
	s.ok("pause", "sandbox", "--sandbox", "--why", "a test")
	s.ok("resume", "sandbox", "--sandbox", "--why", "a test")
	s.ok("verify")
	s.check(server.cmd.Process.Signal(syscall.SIGTERM))
	if code, log := server.wait(); code != exitOK || strings.Contains(log, "permission denied") {
		t.Errorf("exit %d and:\n%s", code, log)
	}

	_, err = owner.Exec(ctx, "SET ROLE payonce_app; UPDATE payonce.journal SET captured = 0")
	if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "42501" {
		t.Errorf("rewriting the journal got %v, want a refusal", err)
	}
}

// The Go runtime ends a crashed process with the exit code of a bad setting.
func TestUnitRestartsACrashedDaemon(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	daemon := s.launch("daemon")
	s.check(daemon.cmd.Process.Signal(syscall.SIGQUIT))
	code, _ := daemon.wait()
	unit := repositoryFile(t, "deploy/payonce.service")
	wantText(t, unit, "\nRestart=always\n")
	if regexp.MustCompile(fmt.Sprintf(`(?m)^RestartPreventExitStatus=.*\b%d\b`, code)).MatchString(unit) {
		t.Errorf("systemd would not restart a daemon that crashed with exit code %d", code)
	}
}
