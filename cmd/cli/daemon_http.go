package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/httpapi"
)

// listen returns nil for an empty address.
func (a *app) listen(flag, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s %s is in use: stop the process that has it, or choose another port", flag, address)
	case err != nil:
		return nil, badUsage("%s: %w: give an address of this machine, such as 127.0.0.1:8080", flag, err)
	}
	a.onExit(func() { _ = listener.Close() }) // its server may have closed it
	return listener, nil
}

var errListener = errors.New("a listener failed")

// listenerFailure returns the cause of ctx's end, if that is a server which could not go on.
func listenerFailure(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, errListener) {
		return cause
	}
	return nil
}

// serveHTTP serves in the background, and calls fail if it cannot go on.
func (a *app) serveHTTP(listener net.Listener, handler http.Handler, fail func(error)) *http.Server {
	server := httpapi.NewServer(handler)
	server.ErrorLog = stdlog.New(a.log.With().Str("level", "error").Logger(), "", 0)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fail(fmt.Errorf("%w: %w", errListener, err))
		}
	}()
	return server
}

const (
	probeTimeout = 2 * time.Second
	// probeInterval keeps /readyz, which anyone may call, from loading the database.
	probeInterval = 500 * time.Millisecond
)

// health answers probes. A database that is down makes the process unready but
// not unhealthy, since a restart would not help.
type health struct {
	serving context.Context // ends when the drain begins
	admin   *admin.Admin

	mu        sync.Mutex
	probedAt  time.Time
	reachable bool
}

func (h *health) routes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case h.serving.Err() != nil:
			http.Error(w, "draining", http.StatusServiceUnavailable)
		case !h.databaseAnswers():
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, "ok\n")
		}
	})
	return routes
}

func (h *health) databaseAnswers() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.probedAt) > probeInterval {
		ctx, cancel := context.WithTimeout(h.serving, probeTimeout)
		defer cancel()
		err := h.admin.Ping(ctx)
		h.probedAt, h.reachable = time.Now(), err == nil
	}
	return h.reachable
}
