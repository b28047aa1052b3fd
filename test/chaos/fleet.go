package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/payonce/payonce/httpapi/client"
	"github.com/payonce/payonce/provider/sandbox/adyenwire"
	"github.com/payonce/payonce/test/chaos/audit"
)

var roles = [...]role{checkout, server, checkout, daemon}

// fleet keeps a process running for each of roles.
type fleet struct {
	run       *run
	self, dir string
	// binary is what children run: self, or the released build until it is upgraded.
	binary atomic.Pointer[string]
	// up is held while a process starts, and exclusively to keep all of them down.
	up      sync.RWMutex
	numbers atomic.Int64
	slots   [len(roles)]atomic.Pointer[process]
	trap    atomic.Pointer[trap]
	// lastWords is the end of the log of the latest process that failed to start.
	lastWords atomic.Pointer[string]
}

// process is one life of a child.
type process struct {
	role      role
	number    int
	cmd       *exec.Cmd
	stdin     io.WriteCloser
	providers net.Listener
	exited    chan struct{}
	ready     atomic.Bool // and the fields below are set
	doomed    atomic.Bool
	calls     atomic.Int64 // that it has yet to answer

	rpc             *rpc.Client
	clients         map[string]*client.Client // by account
	url, metricsURL string
}

func newFleet(r *run, dir string) (*fleet, error) {
	self, err := os.Executable()
	f := &fleet{run: r, self: self, dir: dir}
	f.binary.Store(&f.self)
	f.lastWords.Store(new(string))
	return f, err
}

func (f *fleet) eventsFile() string { return filepath.Join(f.dir, "events") }
func (f *fleet) calmFile() string   { return filepath.Join(f.dir, "calm") }

func (f *fleet) calmChildren() error { return os.WriteFile(f.calmFile(), nil, 0o600) }

// command prepares a child. It inherits no variable, so no real provider's key.
func (f *fleet) command(ctx context.Context, as role, args ...string) (p *process, err error) {
	r := f.run
	p = &process{role: as, number: int(f.numbers.Add(1)), cmd: exec.CommandContext(ctx, *f.binary.Load(), args...), exited: make(chan struct{})}
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if p.providers, err = r.providers.serve(p.number); err != nil {
		return nil, err
	}
	stripe, adyen, url := r.providers.stripe, r.providers.adyen, "http://"+p.providers.Addr().String()
	p.cmd.Env = []string{
		roleVariable + "=" + string(as), calmVariable + "=" + f.calmFile(),
		hookVariable + "=" + hookKinds[p.number%len(hookKinds)],
		// Five processes and PostgreSQL may share two cores, where idle threads only spin.
		"GOGC=400", fmt.Sprint("GOMAXPROCS=", (runtime.NumCPU()+1)/2),
		"DATABASE_URL=" + r.db.urlThrough(r.proxy.listener.Addr().String()), "PAYONCE_SCHEMA=" + r.db.schema,
		fmt.Sprintf("PAYONCE_NAME=%s-%d", as, p.number),
		"STRIPE_API_KEY=" + stripe.apiKey, "STRIPE_API_URL=" + url, "STRIPE_WEBHOOK_SECRET=" + stripe.webhookSecret,
		"ADYEN_API_KEY=" + adyen.apiKey, "ADYEN_API_URL=" + url, "ADYEN_WEBHOOK_SECRET=" + adyen.webhookSecret,
		"ADYEN_MERCHANT_ACCOUNT=" + adyenwire.MerchantAccount,
	}
	return p, nil
}

// wait returns once the process has exited, and frees what it had.
func (p *process) wait() error {
	defer close(p.exited)
	defer p.providers.Close()
	for _, c := range p.clients {
		defer c.Close()
	}
	return p.cmd.Wait()
}

// supervise restarts whatever exits, until ctx ends and all have gone.
func (f *fleet) supervise(ctx context.Context) {
	var supervisors sync.WaitGroup
	for slot := range roles {
		supervisors.Go(func() {
			for pause := time.Duration(0); sleep(ctx, pause); pause = 20 * time.Millisecond {
				p, log, err := f.start(ctx, slot)
				if err != nil {
					f.lastWords.Store(new(err.Error()))
					continue
				}
				said := f.follow(p, log)
				_ = p.wait() // its log says why
				switch wasReady := p.ready.Swap(false); {
				case p.doomed.Load() || ctx.Err() != nil:
				case wasReady:
					f.run.failf(audit.Unproven, "%s-%d died of its own accord:\n%s", p.role, p.number, said)
				default: // it may have found the database down
					f.lastWords.Store(&said)
				}
			}
		})
	}
	supervisors.Wait()
}

func (f *fleet) start(ctx context.Context, slot int) (p *process, log io.Reader, err error) {
	f.up.RLock()
	defer f.up.RUnlock()
	p, err = f.command(ctx, roles[slot], string(roles[slot]), "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--log-level=debug",
		"--lease="+lease.String(), "--call-timeout="+callTimeout.String(), "--max-backoff="+maxBackoff.String(),
		"--hook-timeout="+hookTimeout.String(), "--event-timeout="+callTimeout.String())
	if err != nil {
		return nil, nil, err
	}
	if log, err = p.cmd.StderrPipe(); err != nil {
		return nil, nil, err
	}
	if p.role == checkout {
		stdout, err := p.cmd.StdoutPipe()
		if err != nil {
			return nil, nil, err
		}
		p.rpc = rpc.NewClient(pipes{stdout, p.stdin})
	} else {
		events, err := os.OpenFile(f.eventsFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, nil, err
		}
		defer events.Close()
		p.cmd.Stdout = events
	}
	if err := p.cmd.Start(); err != nil {
		return nil, nil, err
	}
	f.slots[slot].Store(p)
	return p, log, nil
}

// follow reads a child's log to its end, and returns the lines that are not
// structured, which is where a crash explains itself.
func (f *fleet) follow(p *process, log io.Reader) string {
	const keep = 4 << 10
	var said strings.Builder
	lines := bufio.NewReader(log)
	for {
		line, err := lines.ReadBytes('\n')
		f.run.search("a log or a span", line)
		var started struct {
			Message, Listen string
			Metrics         string `json:"metrics_listen"`
		}
		switch name, marked := bytes.CutPrefix(line, []byte(faultMark)); {
		case err != nil:
			return said.String()
		case marked:
			f.run.fire(fault(bytes.TrimSpace(name)))
		case !p.ready.Load() && json.Unmarshal(line, &started) == nil && started.Message == "started":
			p.url, p.metricsURL = "http://"+started.Listen, "http://"+started.Metrics+"/metrics"
			p.ready.Store(f.connect(p) == nil)
		case line[0] != '{' && line[0] != '[' && said.Len() < keep:
			said.Write(line)
		}
	}
}

func (f *fleet) connect(p *process) (err error) {
	if p.role != server {
		return nil
	}
	p.clients = map[string]*client.Client{}
	for account, key := range f.run.db.apiKeys {
		// Its retries would go to a port that a dead server has given up.
		c, err := client.New(client.Config{BaseURL: p.url, APIKey: key, MaxTries: 1})
		if err != nil {
			return err
		}
		p.clients[account] = c
	}
	return nil
}

func (p *process) live() bool { return p != nil && p.ready.Load() && !p.doomed.Load() }

// pick returns a live process in one of these roles, or nil.
func (f *fleet) pick(wanted ...role) *process {
	var found []*process
	for slot := range f.slots {
		if p := f.slots[slot].Load(); p.live() && slices.Contains(wanted, p.role) {
			found = append(found, p)
		}
	}
	if len(found) == 0 {
		return nil
	}
	return found[rand.N(len(found))]
}

func (f *fleet) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for slot := range f.slots {
		if !await(ctx, func() bool { return f.slots[slot].Load().live() }) {
			return fmt.Errorf("%s did not start: %w\n%s", roles[slot], ctx.Err(), *f.lastWords.Load())
		}
	}
	return nil
}

// probe has the server and the daemon read the database's clock. One that is idle would not see it jump.
func (f *fleet) probe() {
	client := http.Client{Timeout: 10 * time.Second}
	for _, role := range []role{server, daemon} {
		if p := f.pick(role); p != nil {
			if resp, err := client.Get(p.url + "/readyz"); err == nil {
				_ = resp.Body.Close()
			}
		}
	}
}

// deliveries returns what the consumer has accepted.
func (f *fleet) deliveries() (all []audit.Delivery, err error) {
	file, err := os.Open(f.eventsFile())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		// A kill can cut a write short at a page's end. That event was not accepted,
		// and the next begins on the same line.
		line := lines.Text()
		var d audit.Delivery
		if _, err := fmt.Sscan(line[max(strings.LastIndex(line, "evt_"), 0):], &d.ID, &d.PaymentID, &d.Type, &d.Version, &d.Digest); err != nil {
			return nil, fmt.Errorf("read the delivery %q: %w", line, err)
		}
		all = append(all, d)
	}
	return all, lines.Err()
}

func (p *process) signal(sig syscall.Signal) {
	if sig == syscall.SIGKILL {
		p.doomed.Store(true)
	}
	_ = p.cmd.Process.Signal(sig) // it fails only if the process has gone
}
