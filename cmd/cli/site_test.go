package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/engine/enginetest"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/provider/sandbox/stripewire"
	"github.com/payonce/payonce/provider/stripe"
)

// site is a schema and a Stripe on loopback, for a daemon or a server to run on.
type site struct {
	*shell
	eng   *enginetest.Engine
	books *sandbox.Sandbox
}

func newSite(t *testing.T) *site { return newSiteOn(t, nil) }

// newSiteOn keeps the schema in pool's database, or DATABASE_URL's for nil.
func newSiteOn(t *testing.T, pool *pgxpool.Pool) *site {
	s := &site{books: sandbox.New(sandbox.Config{})}
	api := httptest.NewServer(stripewire.New(s.books))
	t.Cleanup(api.Close)
	psp, err := stripe.New(stripe.Config{APIKey: "sk_test_site", BaseURL: api.URL})
	if err != nil {
		t.Fatal(err)
	}
	s.eng = enginetest.New(t, pool, engine.Config{Providers: []provider.Provider{psp}})
	s.eng.Sandbox = s.books // so that Advance moves both clocks
	s.shell = newShell(t, s.eng.Schema)
	s.env["STRIPE_API_KEY"], s.env["STRIPE_API_URL"], s.env["STRIPE_WEBHOOK_SECRET"] = "sk_test_site", api.URL, "whsec_site"
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func sitePayment(key string) engine.PayRequest {
	return engine.PayRequest{Key: key, Order: key, Amount: money.Amount{Minor: 5000, Currency: "USD"}, Method: sandbox.MethodApprove}
}

func accountPayment(account, key string) engine.PayRequest {
	req := sitePayment(key)
	req.Account, req.Order = account, "order "+key
	return req
}

func (s *site) enqueue(prefix string, n int) {
	s.t.Helper()
	var group errgroup.Group
	group.SetLimit(256)
	for i := range n {
		group.Go(func() error {
			_, err := s.eng.Enqueue(s.t.Context(), sitePayment(fmt.Sprint(prefix, i)))
			return err
		})
	}
	s.check(group.Wait())
}

func (s *site) wantStuck(n int, filters ...string) []openItem {
	s.t.Helper()
	items := decode[[]openItem](s.t, s.ok(append([]string{"stuck", "--json"}, filters...)...))
	if len(items) != n || items == nil {
		s.t.Fatalf("stuck %q lists %d, want %d\n%s", filters, len(items), n, s.run("status").stdout)
	}
	return items
}

func (s *site) awaitNothingOpen() {
	s.t.Helper()
	s.until("nothing to be open", func() bool { return s.ok("stuck", "--json") == "[]\n" })
}

func (s *site) fail(failure sandbox.Failure) {
	s.books.SetFaults(func(sandbox.Call) sandbox.Fault { return sandbox.Fault{Failure: failure} })
}

// until polls for what another process does, less often as it goes on.
func (s *site) until(what string, happened func() bool) {
	s.t.Helper()
	for started := time.Now(); !happened(); time.Sleep(min(10*time.Millisecond+time.Since(started)/10, 250*time.Millisecond)) {
		if time.Since(started) > 2*time.Minute {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *site) await(what string, signal <-chan struct{}) {
	s.t.Helper()
	select {
	case <-signal:
	case <-time.After(time.Minute):
		s.t.Fatalf("gave up waiting for %s", what)
	}
}

func (s *site) get(address, path string) (status int, body string) {
	s.t.Helper()
	response, err := http.Get("http://" + address + path)
	s.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.check(err)
	return response.StatusCode, string(text)
}

func (s *site) wantStatus(want int, address, path string) {
	s.t.Helper()
	if got, body := s.get(address, path); got != want {
		s.t.Errorf("GET %s gave %d, want %d: %.200s", path, got, want, body)
	}
}

// launched is the real binary, running a daemon or a server.
type launched struct {
	Message       string
	Listen        string
	MetricsListen string `json:"metrics_listen"`

	cmd   *exec.Cmd
	ended chan struct{}

	mu  sync.Mutex
	log strings.Builder // after its first line
}

// launch returns once the process has logged its addresses.
func (s *site) launch(args ...string) *launched {
	s.t.Helper()
	p := &launched{cmd: s.command(append(args, "--schedule", "@every 20ms")...), ended: make(chan struct{})}
	stderr, err := p.cmd.StderrPipe()
	s.check(err)
	s.check(p.cmd.Start())
	s.t.Cleanup(func() { _ = p.cmd.Wait() })
	log := bufio.NewReader(stderr)
	first, _ := log.ReadBytes('\n')
	if err := json.Unmarshal(first, p); err != nil || p.Message != "started" {
		s.t.Fatalf("it did not start: %s", first)
	}
	go func() {
		defer close(p.ended)
		_, _ = io.Copy(p, log)
	}()
	return p
}

func (p *launched) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(text)
}

func (p *launched) logged() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func (p *launched) wait() (code int, log string) {
	<-p.ended
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.ExitCode(), p.logged()
}
