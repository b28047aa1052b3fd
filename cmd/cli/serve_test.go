//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/payonce/payonce/httpapi/client"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/states"
)

func (s *site) client(baseURL string, tries int) *client.Client {
	key := decode[struct{ Secret string }](s.t, s.ok("apikey", "create", "--account", "shop", "--json"))
	c, err := client.New(client.Config{BaseURL: baseURL, APIKey: key.Secret, MaxTries: tries, MaxBackoff: 100 * time.Millisecond})
	s.check(err)
	s.t.Cleanup(c.Close)
	return c
}

func TestServeListensOnLoopbackUnlessTold(t *testing.T) {
	t.Parallel()
	if got := new(app).serveCommand().Flag("listen").DefValue; got != "127.0.0.1:8080" {
		t.Errorf("the default is %q", got)
	}
}

func TestServeChargesOnceThroughKillsAndDroppedReplies(t *testing.T) {
	t.Parallel()
	const shoppers = 20
	s := newSite(t)
	// The first server dies with every authorisation unanswered, and the second with every capture.
	stalled := make(chan struct{}, 2*shoppers)
	var seen sync.Map
	s.books.SetFaults(func(call sandbox.Call) (fault sandbox.Fault) {
		if _, again := seen.LoadOrStore(call.Key, true); !again && call.Kind != sandbox.Lookup {
			fault.After = func(ctx context.Context) {
				stalled <- struct{}{}
				<-ctx.Done()
			}
		}
		return fault
	})

	var server atomic.Pointer[launched]
	start := func() { server.Store(s.launch("serve", "--listen", "127.0.0.1:0", "--lease", "500ms")) }
	start()
	var dropped sync.Map // the first success under each key
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: server.Load().Listen}) },
		ModifyResponse: func(r *http.Response) error {
			if r.StatusCode == http.StatusCreated {
				if _, before := dropped.LoadOrStore(r.Request.Header.Get("Idempotency-Key"), true); !before {
					return errors.New("dropped")
				}
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(proxy.Close)
	c := s.client(proxy.URL, 1000)

	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	for i := range shoppers {
		calls.Go(func() {
			req := sitePayment(fmt.Sprint("order-", i))
			req.MultiCapture = i%2 == 0 // which takes two calls
			p, err := c.Pay(t.Context(), req)
			if err != nil || p.State != states.Completed || !p.Replayed {
				t.Errorf("order %d: got %+v and %v, want the replay of a completed payment", i, p, err)
			} else if got := s.books.Totals(p.ID); got != (sandbox.Totals{Holds: 1, Captures: 1, Captured: 5000}) {
				t.Errorf("order %d: the provider has %+v", i, got)
			}
		})
	}
	for _, unanswered := range []int{shoppers, shoppers / 2} {
		for range unanswered {
			s.await("a call to stall", stalled)
		}
		s.check(server.Load().cmd.Process.Kill())
		server.Load().wait()
		start()
	}
	calls.Wait()
	if got := s.books.GrandTotals(); got.Holds != shoppers || got.Captures != shoppers {
		t.Errorf("the provider has %+v for %d shoppers", got, shoppers)
	}
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	gate := sandbox.NewGate()
	defer gate.Open()
	s.books.Script(provider.Authorise, 1, sandbox.Fault{After: gate.Wait})
	server := s.launch("serve", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")
	for _, address := range []string{server.Listen, server.MetricsListen} {
		s.wantStatus(http.StatusOK, address, "/healthz")
		s.until("the server to be ready", func() bool { status, _ := s.get(address, "/readyz"); return status == http.StatusOK })
	}
	c := s.client("http://"+server.Listen, 1)
	paid := make(chan error, 1)
	go func() {
		_, err := c.Pay(t.Context(), sitePayment("order-1"))
		paid <- err
	}()
	s.await("the authorisation", gate.Reached())

	s.check(server.cmd.Process.Signal(syscall.SIGTERM))
	s.until("the drain to begin", func() bool {
		status, _ := s.get(server.MetricsListen, "/readyz")
		return status == http.StatusServiceUnavailable
	})
	gate.Open()
	s.check(<-paid)
	if code, log := server.wait(); code != exitOK || s.books.GrandTotals().Captures != 1 {
		t.Errorf("exit %d, with %+v at the provider:\n%s", code, s.books.GrandTotals(), log)
	}
}
