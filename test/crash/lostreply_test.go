//go:build unix

package crash

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
)

// The first statement's reply is lost, then the second's, and so on. PostgreSQL
// has run each to its end, so a write has committed and the engine cannot know.
func TestLostReplyOfEveryCommit(t *testing.T) {
	t.Parallel()
	eachScenario(t, func(t *testing.T, r *rig, s scenario) {
		cutter, pool := newCutter(t)
		cfg, err := r.config(nil, pool)
		must(t, err)
		eng, err := engine.New(t.Context(), pool, cfg)
		must(t, err)
		defer eng.Close(t.Context())

		var usual answer
		for n := 0; ; n++ { // the first round cuts nothing
			req := s.request(r, n)
			// Unless it learns that the clock was advanced, the engine takes a new notice for an old one, and backs off.
			must(t, failure(driver.Of(eng).Store().ReadClock(t.Context())))
			cutter.countdown.Store(int64(n))
			got := answerOf(s.do(t.Context(), eng, req))
			missed := cutter.countdown.Swap(0) > 0
			if n == 0 {
				usual = got
			}
			// A cut inside the hook's transaction is a failure of the hook.
			if got != usual && (s.hook == noHook || got != answerPending) {
				t.Errorf("with reply %d lost the answer is %q, want %q", n, got, usual)
			}
			r.finish(s, req)
			r.wantOutcome(s, req.Order)
			if missed {
				if n <= s.sends+1 {
					t.Errorf("only %d replies were cut, for %d provider calls", n-1, s.sends)
				}
				break
			}
		}
		sent := map[string]bool{}
		for _, call := range r.books.Requests() {
			// Adyen gives the shopper's way in again only as a replay of the key.
			fetchesAction := r.Format == adyenFormat && s.hasShopper && call.Kind == provider.Authorise
			if call.Kind != sandbox.Lookup && sent[call.Key] && !fetchesAction {
				t.Errorf("the %s of %s was sent twice", call.Kind, call.PaymentID)
			}
			sent[call.Key] = true
		}
	})
}

// cutter is a TCP proxy in front of PostgreSQL. Each statement that completes
// lowers countdown, and the one that brings it to zero loses its connection.
type cutter struct{ countdown atomic.Int64 }

func newCutter(t *testing.T) (*cutter, *pgxpool.Pool) {
	cfg, err := pgxpool.ParseConfig(testdb.URL(t))
	must(t, err)
	network, address := pgconn.NetworkAddress(cfg.ConnConfig.Host, cfg.ConnConfig.Port)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	c := new(cutter)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go c.relay(client, network, address)
		}
	}()
	cfg.ConnConfig.TLSConfig, cfg.ConnConfig.Fallbacks = nil, nil
	cfg.ConnConfig.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	must(t, err)
	t.Cleanup(pool.Close)
	return c, pool
}

// The server's messages that matter here.
const (
	authentication  = 'R'
	commandComplete = 'C'
	readyForQuery   = 'Z' // sent after the commit
)

func (c *cutter) relay(client net.Conn, network, address string) {
	defer client.Close()
	server, err := net.Dial(network, address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	var (
		from      = bufio.NewReader(server)
		reply     []byte
		completed bool
	)
	for {
		message, err := readMessage(from)
		if err != nil {
			return
		}
		reply = append(reply, message...)
		completed = completed || message[0] == commandComplete
		if message[0] != readyForQuery && message[0] != authentication {
			continue
		}
		if completed && c.countdown.Add(-1) == 0 {
			return
		}
		if _, err := client.Write(reply); err != nil {
			return
		}
		reply, completed = nil, false
	}
}

func readMessage(from *bufio.Reader) ([]byte, error) {
	header, err := from.Peek(5)
	if err != nil {
		return nil, err
	}
	message := make([]byte, 1+binary.BigEndian.Uint32(header[1:]))
	_, err = io.ReadFull(from, message)
	return message, err
}

// answer is what a caller was told.
type answer string

const (
	answerDone    answer = "done"
	answerPending answer = "pending"
)

func answerOf(err error) answer {
	switch {
	case err == nil:
		return answerDone
	case errors.Is(err, engine.ErrPending):
		return answerPending
	}
	return answer(err.Error())
}
