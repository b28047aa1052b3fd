package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/httpapi"
	"github.com/payonce/payonce/recovery"
)

const serviceHelp = `

Each flag is also a variable: --event-url is PAYONCE_EVENT_URL. The flag wins.
Secrets are only variables: PAYONCE_EVENT_SECRET signs what --event-url is sent,
and PAYONCE_ACCOUNT_EVENT_SECRET turns on the URLs of 'event-url set'.

On SIGTERM or Ctrl-C it takes no more work, and finishes what is under way within
--drain-timeout. Whatever is left is safe, and the next process finishes it.`

func (a *app) daemonCommand() *cobra.Command {
	return a.serviceCommand(&service{}, &cobra.Command{
		Use:   "daemon",
		Short: "Finish open payments, deliver events and take webhooks",
		Long: `Finish the payments that checkout could not, deliver events, and prune what is
past retention. Run as many as you like: they need no leader.

--listen takes providers' webhooks at /webhooks/stripe and /webhooks/adyen.`,
		Example: `  payonce daemon
  payonce daemon --listen :8080 --metrics-listen 127.0.0.1:9464
  payonce daemon --rate stripe=20 --event-url https://shop.example/payments/events
  payonce daemon --reconcile-dir /srv/statements --reconcile-schedule "30 6 * * *"`,
	})
}

func (a *app) serveCommand() *cobra.Command {
	return a.serviceCommand(&service{payments: true, listen: "127.0.0.1:8080"}, &cobra.Command{
		Use:   "serve",
		Short: "Serve the payments API over HTTP, with a daemon inside",
		Long: `Serve the payments API under /v1, and do all that the daemon does. Each call needs
a secret from 'payonce apikey create'. /openapi.json describes the API.

It speaks plain HTTP, and only on loopback unless --listen says otherwise. Put a
proxy that does TLS in front of it.`,
		Example: `  payonce serve --sandbox
  payonce serve --listen :8080 --metrics-listen 127.0.0.1:9464`,
	})
}

// service is the long-running process behind daemon and serve.
type service struct {
	// payments adds the payments API to the public listener.
	payments bool

	listen, metricsListen string
	rates                 rateFlag
	statements            statements
	engine                engine.Config
	recovery              recovery.Config
}

func (a *app) serviceCommand(s *service, cmd *cobra.Command) *cobra.Command {
	cmd.Long += serviceHelp
	cmd.Args = cobra.NoArgs
	s.addFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := errors.Join(a.flagsFromEnvironment(cmd.Flags()), a.setUpLog()); err != nil {
			return badUsage("%w", err)
		}
		if isTerminal(a.stderr) {
			console := zerolog.ConsoleWriter{Out: a.stderr, TimeFormat: time.TimeOnly, NoColor: a.getenv("NO_COLOR") != ""}
			a.log = a.log.Output(zerolog.SyncWriter(console))
		}
		return a.runService(cmd.Context(), s)
	}
	return cmd
}

// runService checks every setting before it starts any work.
func (a *app) runService(ctx context.Context, s *service) error {
	if err := s.statements.check(); err != nil {
		return err
	}
	public, err := a.listen("--listen", s.listen)
	if err != nil {
		return err
	}
	private, err := a.listen("--metrics-listen", s.metricsListen)
	if err != nil {
		return err
	}
	var exported *metrics
	if private != nil {
		if exported, err = newMetrics(); err != nil {
			return err
		}
		s.engine.MeterProvider = exported.provider
	}
	var pages *sandboxPages
	if a.sandbox && public != nil {
		pages = a.openSandboxPages(public)
	}
	eng, rec, err := a.openRecovery(ctx, s)
	if err != nil {
		return inFlagTerms(err)
	}
	if err := s.statements.checkProviders(eng); err != nil {
		return err
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	tasks, ctx := errgroup.WithContext(ctx)
	limit := s.recovery.DrainTimeout
	deadline, stop := afterGrace(ctx, limit)
	defer stop()
	health := &health{serving: ctx, admin: admin.New(eng)}
	started := a.log.Info().Str("version", buildVersion()).Strs("providers", identities(eng))
	if private != nil {
		if err := exported.observe(eng, a.log); err != nil {
			return err
		}
		routes := health.routes()
		routes.Handle("GET /metrics", exported.handler())
		server := a.serveHTTP(private, routes, fail)
		defer server.Close() // last, so that the drain can be watched
		started.Str("metrics_listen", private.Addr().String())
	}
	if public != nil {
		routes, cfg := health.routes(), httpapi.Config{Logger: a.log}
		routes.Handle("/webhooks/", httpapi.Webhooks(eng, cfg))
		if s.payments {
			routes.Handle("/", httpapi.New(eng, cfg))
		}
		if pages != nil {
			pages.eng = eng
			pages.mount(routes)
			tasks.Go(func() error { pages.Run(ctx); return nil })
		}
		server := a.serveHTTP(public, routes, fail)
		defer server.Close()
		tasks.Go(func() error {
			<-ctx.Done()
			return server.Shutdown(deadline)
		})
		started.Str("listen", public.Addr().String())
	}
	started.Msg("started")
	tasks.Go(func() error { return rec.Run(ctx) })
	tasks.Go(func() error { a.keepBooks(ctx, eng, s.statements); return nil })
	tasks.Go(func() error { a.keepSumming(ctx, eng); return nil })

	<-ctx.Done()
	a.log.Info().Stringer("limit", limit).Msg("draining")
	err = errors.Join(tasks.Wait(), eng.Close(deadline))
	if err != nil && deadline.Err() != nil {
		return fmt.Errorf("work was still under way after --drain-timeout of %s: nothing is lost, and the next daemon or server finishes it", limit)
	}
	a.log.Info().Msg("stopped")
	return cmp.Or(listenerFailure(ctx), err)
}

func (a *app) openRecovery(ctx context.Context, s *service) (*engine.Engine, *recovery.Recovery, error) {
	providers, err := a.providers()
	if err != nil {
		return nil, nil, err
	}
	if len(providers) == 0 {
		return nil, nil, errors.New("no provider is on: set STRIPE_API_KEY or ADYEN_API_KEY, or try it out with --sandbox")
	}
	s.engine.Providers, s.engine.OnComplete, s.engine.HookName = providers, a.cfg.OnComplete, a.cfg.HookName
	eng, err := a.startEngine(ctx, s.engine)
	if err != nil {
		return nil, nil, err
	}
	s.recovery.Rates, s.recovery.Logger = s.rates, a.log
	s.recovery.OnEvent, s.recovery.EventSecret = a.cfg.OnEvent, a.getenv(eventSecretVariable)
	s.recovery.AccountEventSecret = a.getenv(accountEventSecretVariable)
	rec, err := recovery.New(eng, s.recovery)
	return eng, rec, err
}

// afterGrace returns a context that ends a grace period after ctx does.
func afterGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, cancel
}

func identities(eng *engine.Engine) (names []string) {
	for _, p := range eng.Providers() {
		names = append(names, p.Info().Identity())
	}
	return names
}
