package upgrade

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/payonce/payonce/cmd/cli"
	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/httpapi/client"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/provider/sandbox/adyenwire"
	"github.com/payonce/payonce/test/released"
)

const (
	releasedCommit = released.Commit
	// asCommand makes the test binary act as this release's payonce.
	asCommand = "UPGRADE_TEST_AS_COMMAND"
	patience  = 2 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		cli.Main(cli.Config{})
		return
	}
	m.Run()
}

func git(args ...string) *exec.Cmd {
	return exec.Command("git", append([]string{"-C", "../.."}, args...)...)
}

var releasedBinary = sync.OnceValues(func() (string, error) { return released.Build("cmd/payonce") })

// fleet is a shop's servers, on a database that the released build migrated.
type fleet struct {
	*shop
	released, current string // binaries
	// The servers' role has only the documented grants.
	role, ownerURL, serverURL string
	apiKey, eventURL          string

	mu      sync.Mutex
	servers []*server
	events  map[string]bool // the ids delivered
}

func newFleet(t testing.TB) *fleet {
	released, err := releasedBinary()
	if err != nil {
		t.Fatal(err)
	}
	// An index build waits for every older transaction in its database, so this has its own.
	admin := testdb.Pool(t)
	role := testdb.Schema(t, admin)
	must(admin.Exec(ctx, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%[1]s'", role)))
	t.Cleanup(func() { must(admin.Exec(ctx, "DROP ROLE "+role)) })
	settings := testdb.Database(t, "")
	address := must(url.Parse(testdb.URL(t)))
	address.Path = "/" + settings.ConnConfig.Database
	f := &fleet{
		shop: &shop{newWorld(t, func(string, *sandbox.Config) {}), testdb.Connect(t, settings), "payonce"},
		role: role, released: released, current: must(os.Executable()), ownerURL: address.String(), events: map[string]bool{},
	}
	query := address.Query()
	query.Del("user")
	query.Set("pool_max_conns", "4")
	address.User, address.RawQuery = url.UserPassword(role, role), query.Encode()
	f.serverURL = address.String()

	f.run(f.released, "migrate")
	f.grant(must(git("show", releasedCommit+":docs/operations.md").Output()))
	f.apiKey = strings.TrimSpace(f.run(f.released, "apikey", "create", "--account", account))
	consumer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.events[r.Header.Get("Webhook-Id")] = true
	}))
	t.Cleanup(consumer.Close)
	f.eventURL = consumer.URL
	return f
}

// grant gives the servers' role the grants in a release's docs/operations.md.
func (f *fleet) grant(manual []byte) {
	for _, grant := range regexp.MustCompile(`(?m)^GRANT [^;]*;$`).FindAll(manual, -1) {
		must(f.pool.Exec(ctx, strings.ReplaceAll(string(grant), "payonce_app", f.role)))
	}
}

func (f *fleet) command(ctx context.Context, binary, databaseURL string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = []string{
		asCommand + "=1", "DATABASE_URL=" + databaseURL,
		"STRIPE_API_URL=" + f.url, "STRIPE_API_KEY=" + stripeKey, "STRIPE_WEBHOOK_SECRET=" + stripeSecret,
		"ADYEN_API_URL=" + f.url, "ADYEN_API_KEY=" + adyenwire.APIKey, "ADYEN_MERCHANT_ACCOUNT=" + adyenwire.MerchantAccount,
		"ADYEN_WEBHOOK_SECRET=" + adyenwire.WebhookSecret,
	}
	return cmd
}

// run runs a command as the schema's owner, and returns its output.
func (f *fleet) run(binary string, args ...string) string {
	f.t.Helper()
	var complaint strings.Builder
	cmd := f.command(f.t.Context(), binary, f.ownerURL, args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		f.t.Fatalf("payonce %s: %v\n%s", args, err, &complaint)
	}
	return string(output)
}

// server is one `payonce serve`.
type server struct {
	*client.Client
	url      string
	released bool
	stop     func() // lets it drain
}

// tryServe returns what the process said if it did not start.
func (f *fleet) tryServe(binary, name string, flags ...string) (*server, error) {
	cmd := f.command(f.t.Context(), binary, f.serverURL, "serve", "--listen", "127.0.0.1:0", "--name", name,
		"--schedule", "@every 50ms", "--lease", "1s", "--max-backoff", "200ms", "--event-url", f.eventURL)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = append(cmd.Env, "PAYONCE_EVENT_SECRET=whsec_"+strings.Repeat("A", 32))
	log := bufio.NewReader(must(cmd.StderrPipe()))
	must(0, cmd.Start())
	var started struct{ Message, Listen string }
	for said := ""; started.Message != "started"; {
		line, err := log.ReadString('\n')
		if said += line; err != nil {
			return nil, fmt.Errorf("%s did not start: %w\n%s", name, cmd.Wait(), said)
		}
		_ = json.Unmarshal([]byte(line), &started) // a refusal is not JSON
	}
	exit := make(chan error, 1)
	go func() {
		said, _ := io.ReadAll(log)
		if err := cmd.Wait(); err != nil {
			exit <- fmt.Errorf("%s: %w\n%s", name, err, said[max(0, len(said)-4000):])
		}
		close(exit)
	}()
	s := &server{url: "http://" + started.Listen, released: binary == f.released}
	s.Client = must(client.New(client.Config{BaseURL: s.url, APIKey: f.apiKey, MaxTries: 1}))
	s.stop = func() {
		f.mu.Lock()
		f.servers = slices.DeleteFunc(f.servers, func(other *server) bool { return other == s })
		f.mu.Unlock()
		must(0, cmd.Process.Signal(syscall.SIGTERM))
		if err := <-exit; err != nil {
			f.t.Error(err)
		}
	}
	f.t.Cleanup(func() { <-exit }) //nolint:errcheck // The test's context has killed it.
	f.mu.Lock()
	defer f.mu.Unlock()
	f.servers = append(f.servers, s)
	return s, nil
}

func (f *fleet) serve(binary, name string, flags ...string) *server {
	f.t.Helper()
	s, err := f.tryServe(binary, name, flags...)
	if err != nil {
		f.t.Fatal(err)
	}
	return s
}

func (f *fleet) wantRefused(binary string) {
	f.t.Helper()
	if _, err := f.tryServe(binary, "refused"); err == nil || !strings.Contains(err.Error(), "upgrade this program") {
		f.t.Errorf("got %v, want a refusal that names the fix", err)
	}
}

// deliver posts a webhook, and reports whether it was acknowledged.
func (s *server) deliver(ctx context.Context, name string, delivery webhook) bool {
	r := must(http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/webhooks/"+name, strings.NewReader(string(delivery.body))))
	r.Header = delivery.header
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}

func (s *shop) count(from string, args ...any) (n int) {
	must(0, s.pool.QueryRow(ctx, "SELECT count(*) FROM "+from, args...).Scan(&n))
	return n
}

func (s *shop) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) || s.t.Failed() {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// unsettled reports whether a caller should ask again.
func unsettled(err error) bool {
	return errors.Is(err, engine.ErrUnavailable) || errors.Is(err, engine.ErrPending)
}
