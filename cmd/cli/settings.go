package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/adyen"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/provider/stripe"
)

const (
	// Writes are batched, so a few connections serve any load; the rest are for hooks.
	defaultPoolSize       = 16
	defaultConnectTimeout = 10 * time.Second
	// drainTimeout outlasts one provider call and the commit of its answer.
	drainTimeout = 40 * time.Second
)

// openPool returns a pool on DATABASE_URL, which is closed when the command ends.
func (a *app) openPool(ctx context.Context) (*pgxpool.Pool, error) {
	url := a.getenv("DATABASE_URL")
	if url == "" {
		return nil, errors.New("DATABASE_URL is not set: give one such as postgres://user:password@localhost:5432/shop")
	}
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The parser's message quotes the URL, and cannot find the password in a malformed one.
		return nil, errors.New("DATABASE_URL is not a valid PostgreSQL URL: write postgres://user:password@host:5432/database, " +
			"percent-encode any @ : / ? # or % in the password, and check each option after the ?")
	}
	if plain, err := pgconn.ParseConfig(url); err == nil && plain.RuntimeParams["pool_max_conns"] == "" {
		cfg.MaxConns = defaultPoolSize
	}
	cfg.ConnConfig.ConnectTimeout = cmp.Or(cfg.ConnConfig.ConnectTimeout, defaultConnectTimeout)
	params := cfg.ConnConfig.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], programName)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), cfg)
	if err != nil {
		return nil, fmt.Errorf("DATABASE_URL: %w", err)
	}
	a.onExit(pool.Close)
	return pool, nil
}

// openReader returns an engine with no provider, for commands that drive no payment.
func (a *app) openReader(ctx context.Context) (*engine.Engine, error) {
	return a.startEngine(ctx, engine.Config{WithoutProviders: true})
}

// reading is the RunE of a command that begins with openReader.
func (a *app) reading(run func(ctx context.Context, eng *engine.Engine, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		eng, err := a.openReader(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), eng, args)
	}
}

// looking is reading for a command that needs only the operators' API.
func (a *app) looking(run func(ctx context.Context, adm *admin.Admin, args []string) error) func(*cobra.Command, []string) error {
	return a.reading(func(ctx context.Context, eng *engine.Engine, args []string) error {
		return run(ctx, admin.New(eng), args)
	})
}

// startEngine returns an engine that is drained when the command ends.
func (a *app) startEngine(ctx context.Context, cfg engine.Config) (*engine.Engine, error) {
	pool, err := a.openPool(ctx)
	if err != nil {
		return nil, err
	}
	cfg.Schema, cfg.Logger = a.schema, a.log
	eng, err := engine.New(ctx, pool, cfg)
	if err != nil {
		return nil, err
	}
	a.onExit(func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if err := eng.Close(ctx); err != nil {
			a.printError(err)
		}
	})
	return eng, nil
}

// readSandbox lets the variable stand for --sandbox in every command, or a shell
// set up for trying things out would reach a real provider with some of them.
func (a *app) readSandbox(cmd *cobra.Command) (err error) {
	if !cmd.Flags().Changed("sandbox") {
		a.sandbox, err = a.envBool(flagVariable("sandbox"))
	}
	return err
}

// providers returns the shop's, then those of the environment. With --sandbox it
// returns the sandbox alone, so that nothing can reach a real one.
func (a *app) providers() ([]provider.Provider, error) {
	if a.sandbox {
		return []provider.Provider{cmp.Or(a.pretend, sandbox.New(sandbox.Config{}))}, nil
	}
	providers := slices.Clone(a.cfg.Providers)
	for _, known := range []struct {
		prefix string
		build  func(key string) (provider.Provider, error)
	}{
		{"STRIPE", a.stripe},
		{"ADYEN", a.adyen},
	} {
		key := a.getenv(known.prefix + "_API_KEY")
		// A shop that builds its own adapter is likely to read the same variable for it.
		taken := slices.ContainsFunc(a.cfg.Providers, func(p provider.Provider) bool {
			return p != nil && strings.EqualFold(p.Info().Name, known.prefix)
		})
		if key == "" || taken {
			continue
		}
		p, err := known.build(key)
		if err != nil {
			return nil, fmt.Errorf("check the %s_ variables that 'payonce help' lists: %w", known.prefix, err)
		}
		providers = append(providers, p)
	}
	return providers, nil
}

func (a *app) stripe(key string) (provider.Provider, error) {
	return stripe.New(stripe.Config{
		APIKey: key, BaseURL: a.getenv("STRIPE_API_URL"), Account: a.getenv("STRIPE_ACCOUNT"),
		WebhookSecrets: a.envList("STRIPE_WEBHOOK_SECRET"),
	})
}

func (a *app) adyen(key string) (provider.Provider, error) {
	live, liveErr := a.envBool("ADYEN_LIVE")
	multiple, multipleErr := a.envBool("ADYEN_MULTIPLE_CAPTURES")
	manualSEPA, manualSEPAErr := a.envBool("ADYEN_MANUAL_SEPA_CAPTURE")
	if err := errors.Join(liveErr, multipleErr, manualSEPAErr); err != nil {
		return nil, err
	}
	return adyen.New(adyen.Config{
		APIKey: key, MerchantAccount: a.getenv("ADYEN_MERCHANT_ACCOUNT"), BaseURL: a.getenv("ADYEN_API_URL"),
		Live: live, MultipleCaptures: multiple, ManualSEPACapture: manualSEPA, WebhookSecrets: a.envList("ADYEN_WEBHOOK_SECRET"),
	})
}

func (a *app) envBool(name string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(a.getenv(name), "false"))
	if err != nil {
		return false, fmt.Errorf("%s must be true or false", name)
	}
	return value, nil
}

// envList reads a comma-separated variable.
func (a *app) envList(name string) []string {
	return strings.Fields(strings.ReplaceAll(a.getenv(name), ",", " "))
}

// setUpLog logs to standard error, as JSON lines.
func (a *app) setUpLog() error {
	if !slices.Contains([]string{"debug", "info", "warn", "error"}, a.logLevel) {
		return fmt.Errorf("--log-level %q is not debug, info, warn or error", a.logLevel)
	}
	level, err := zerolog.ParseLevel(a.logLevel)
	a.log = zerolog.New(zerolog.SyncWriter(inertJSON{a.stderr})).Level(level).With().Timestamp().Logger()
	return err
}
