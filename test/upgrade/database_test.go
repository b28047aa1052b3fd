package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/migrations"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/recovery"
)

func newShop(t *testing.T) *shop {
	pool := testdb.Pool(t)
	s := &shop{newWorld(t, func(string, *sandbox.Config) {}), pool, testdb.Schema(t, pool)}
	must(0, testdb.Migrate(ctx, pool, s.schema))
	return s
}

// through returns the shop on a pool with these settings.
func (s *shop) through(settings *pgxpool.Config) *shop {
	return &shop{s.world, testdb.Connect(s.t, settings), s.schema}
}

func requestOf(account, key string) engine.PayRequest {
	r := newRequest(key)
	r.Account = account
	return r
}

func TestAStricterDefaultIsolationLosesNoEvent(t *testing.T) {
	t.Parallel()
	// Statements are prepared, unless DATABASE_URL turns that off for PgBouncer.
	configured := testdb.Pool(t).Config().ConnConfig.DefaultQueryExecMode
	for _, c := range []struct {
		level     string
		mode      pgx.QueryExecMode
		fromStart bool
	}{
		{"repeatable read", configured, true},
		{"repeatable read", pgx.QueryExecModeExec, false},
		{"serializable", pgx.QueryExecModeExec, true},
		{"serializable", configured, false},
	} {
		t.Run(fmt.Sprintf("%s, %s, from the start %v", c.level, c.mode, c.fromStart), func(t *testing.T) {
			t.Parallel()
			owner := newShop(t)
			var strict atomic.Bool
			settings, strictRole := owner.pool.Config(), testdb.WithDefault(t, owner.pool, "default_transaction_isolation", c.level).ConnConfig
			settings.ConnConfig.DefaultQueryExecMode = c.mode
			settings.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
				if strict.Load() {
					conn.User, conn.Password = strictRole.User, strictRole.Password
				}
				return nil
			}
			strict.Store(c.fromStart)
			s := owner.through(settings)
			eng := s.start(engine.Config{})
			strict.Store(true)
			s.pool.Reset()
			if s.count("current_setting('transaction_isolation') level WHERE level = '"+c.level+"'") != 1 {
				t.Fatalf("the pool's default is not %s", c.level)
			}
			registerUnderLoad(s, eng)
			s.verify()
		})
	}
}

// registerUnderLoad expects each new consumer to hear all three events of every payment.
func registerUnderLoad(s *shop, eng *engine.Engine) {
	const callers, consumers = 8, 6
	var (
		paying sync.WaitGroup
		paid   atomic.Int64
		ended  atomic.Bool
	)
	for range callers {
		paying.Go(func() {
			for !ended.Load() {
				if _, err := eng.Pay(ctx, requestOf(account, fmt.Sprint(paid.Add(1)))); err != nil {
					s.t.Error(err)
				}
			}
		})
	}
	heard, recoveries := make([]sync.Map, consumers), make([]*recovery.Recovery, consumers)
	for i := range recoveries {
		recoveries[i] = must(recovery.New(eng, recovery.Config{Consumer: fmt.Sprint(i), OnEvent: func(_ context.Context, e engine.Event) error {
			heard[i].Store(e.ID, true)
			return nil
		}}))
		if _, err := recoveries[i].RunOnce(ctx); err != nil {
			s.t.Error(err)
		}
	}
	ended.Store(true)
	paying.Wait()
	s.await("the events", func() bool {
		for _, r := range recoveries {
			must(r.RunOnce(ctx))
		}
		return s.count(s.schema+".outbox") == 0
	})
	for i := range heard {
		var events int64
		for range heard[i].Range {
			events++
		}
		if events != 3*paid.Load() {
			s.t.Errorf("consumer %d heard %d events of %d payments", i, events, paid.Load())
		}
	}
}

func TestPaymentsGoOnAfterTheirSequenceRestarts(t *testing.T) {
	t.Parallel()
	owner := newShop(t)
	settings := testdb.AsRole(t, owner.pool, owner.schema, "SELECT, INSERT, UPDATE, DELETE")
	must(owner.pool.Exec(ctx, fmt.Sprintf("GRANT USAGE ON SEQUENCE %s.payment_numbers TO %[1]s", owner.schema)))
	s := owner.through(settings)
	cfg := engine.Config{MaxWait: 10 * time.Second}
	idle, running := s.start(cfg), s.start(cfg)
	pay := func(eng *engine.Engine, account, key string) {
		t.Helper()
		if _, err := eng.Pay(ctx, requestOf(account, key)); err != nil {
			t.Fatalf("%s: %v", key, err)
		}
	}
	restart := func() { must(owner.pool.Exec(ctx, "SELECT setval('"+s.schema+".payment_numbers', 1, false)")) }
	pay(running, "b", "first")
	pay(running, "a", "second")

	// In another account, a number that is used twice breaks no constraint.
	restart()
	pay(running, "c", "a running process")
	restart()
	pay(s.start(cfg), "d", "a new process")
	restart()
	must(0, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		_, err := running.EnqueueTx(ctx, tx, requestOf("e", "in a transaction"))
		return err
	}))
	must(owner.pool.Exec(ctx, "SELECT setval('"+s.schema+".payment_numbers', 1)"))
	pay(idle, "a", "a process that has seen no number")

	if twice := s.count("(SELECT payment FROM " + s.schema + ".intents GROUP BY payment HAVING count(*) > 1) numbers"); twice > 0 {
		t.Errorf("%d numbers were used twice", twice)
	}
	s.verify()
}

func TestADatabaseThatCannotKeepThePromisesIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	with := func(name, value string) *pgxpool.Config {
		settings := s.pool.Config()
		settings.ConnConfig.RuntimeParams[name], settings.ConnConfig.DefaultQueryExecMode = value, pgx.QueryExecModeExec
		return settings
	}
	escaping := testdb.WithDefault(t, s.pool, "bytea_output", "escape")
	escaping.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	readOnly := testdb.WithDefault(t, s.pool, "default_transaction_read_only", "on")
	readOnly.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	for fix, settings := range map[string]*pgxpool.Config{
		"EUC_JP, which cannot hold all text: use one made by CREATE DATABASE": testdb.Database(t, "ENCODING 'EUC_JP' LOCALE 'C'"),
		"add client_encoding=UTF8":          with("client_encoding", "LATIN1"),
		"add datestyle=ISO":                 with("datestyle", "German"),
		"SET bytea_output = hex":            escaping,
		"point DATABASE_URL at the primary": readOnly,
	} {
		pool := testdb.Connect(t, settings)
		_, starting := engine.New(ctx, pool, engine.Config{Schema: s.schema, Providers: []provider.Provider{s.adapters["stripe"]}})
		migrating := migrations.Up(ctx, pool, migrations.Config{Schema: testdb.Schema(t, s.pool)})
		if got := fmt.Sprint(errors.Join(starting, migrating)); strings.Count(got, fix) != 2 {
			t.Errorf("want starting and migrating both to say %q, got:\n%s", fix, got)
		}
	}
	// A tool that only reads can use a standby.
	id := must(s.start(engine.Config{}).Pay(ctx, requestOf(account, "read"))).ID
	must(s.through(readOnly).start(engine.Config{WithoutProviders: true}).Get(ctx, account, id))
}
