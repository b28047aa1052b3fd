package orm_test

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/engine/enginetest"
	"github.com/payonce/payonce/examples/orm"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/recovery"
	"github.com/payonce/payonce/sqltx"
	"github.com/payonce/payonce/states"
)

//go:embed schema.sql
var tables string

var ctx = context.Background()

// shop has its own tables in the engine's schema.
type shop struct {
	*enginetest.Engine
	t  *testing.T
	db *sql.DB
}

// onBothDrivers runs a test with pgx's driver and with lib/pq.
func onBothDrivers(t *testing.T, test func(*testing.T, *shop)) {
	t.Parallel()
	// Each has a setting that turns off prepared statements, for PgBouncer.
	for driver, unprepared := range map[string]string{"pgx": "default_query_exec_mode=exec", "postgres": "binary_parameters=yes"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := &shop{Engine: enginetest.New(t, nil, engine.Config{}), t: t}
			to := testdb.WithDefault(t, s.Pool(), "search_path", s.Schema).ConnConfig
			source := fmt.Sprintf("host=%s port=%d user=%s password='%s' dbname=%s sslmode=disable",
				to.Host, to.Port, to.User, to.Password, to.Database)
			if isPooled := to.DefaultQueryExecMode == pgx.QueryExecModeExec; isPooled {
				source += " " + unprepared
			}
			db, err := sql.Open(driver, source)
			must(t, err)
			t.Cleanup(func() { _ = db.Close() })
			_, err = db.Exec(tables)
			must(t, err)
			s.db = db
			test(t, s)
		})
	}
}

func (s *shop) sweep(eng *engine.Engine) {
	s.t.Helper()
	loop, err := recovery.New(eng, recovery.Config{})
	must(s.t, err)
	_, err = loop.RunOnce(ctx)
	must(s.t, err)
}

func (s *shop) wantPaid(want int) {
	s.t.Helper()
	var paid int
	must(s.t, s.db.QueryRow("SELECT count(*) FROM orders WHERE paid").Scan(&paid))
	if paid != want {
		s.t.Errorf("%d orders are paid, want %d", paid, want)
	}
}

func request(key string) engine.PayRequest {
	return engine.PayRequest{Key: key, Order: "order-" + key, Amount: money.Amount{Minor: 500, Currency: "EUR"}, Method: sandbox.MethodApprove}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestExamplesPlaceAndPayOrders(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *shop) {
		db, err := gorm.Open(postgres.New(postgres.Config{Conn: s.db}))
		must(t, err)
		hook, err := orm.GORMHook(db)
		must(t, err)
		eng := s.Another(engine.Config{Hook: hook})
		must(t, orm.PlaceWithGORM(ctx, db, eng, request("gorm")))
		s.sweep(eng)
		s.wantPaid(1)

		eng = s.Another(engine.Config{Hook: orm.SQLCHook(s.db)})
		for i := range 30 {
			must(t, orm.PlaceWithSQLC(ctx, s.db, eng, request(fmt.Sprint(i))))
		}
		s.sweep(eng)
		s.wantPaid(31)
	})
}

func TestEnqueueSharesItsTransaction(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *shop) {
		const awkward = `"a", (b) {c} \d 'é' NULL `
		req := request(strings.TrimSpace(awkward))
		req.Account, req.Description, req.Metadata = "NULL", awkward, map[string]string{"z": awkward, "a": ""}
		changed, sameOrder := req, req
		changed.Amount.Minor++
		sameOrder.Key = "another"
		for _, end := range []func(*sql.Tx) error{(*sql.Tx).Rollback, (*sql.Tx).Commit} {
			if _, err := s.GetByKey(ctx, req.Account, req.Key); !errors.Is(err, engine.ErrNotFound) {
				t.Fatalf("before a commit, the payment gave %v", err)
			}
			tx, err := s.db.Begin()
			must(t, err)
			for i, try := range []struct {
				req  engine.PayRequest
				want error
			}{{req, nil}, {req, nil}, {changed, engine.ErrKeyReused}, {sameOrder, engine.ErrOrderTaken}} {
				if _, err := sqltx.Enqueue(ctx, s.Engine.Engine, tx, try.req); !errors.Is(err, try.want) {
					t.Errorf("call %d gave %v, want %v", i, err, try.want)
				}
			}
			must(t, end(tx))
			if _, err := sqltx.Enqueue(ctx, s.Engine.Engine, tx, request("late")); !errors.Is(err, engine.ErrUnavailable) {
				t.Errorf("a transaction that has ended gave %v", err)
			}
		}
		p, err := s.Pay(ctx, req)
		must(t, err)
		if p.Description != awkward || !maps.Equal(p.Metadata, req.Metadata) {
			t.Errorf("the payment has %q and %q", p.Description, p.Metadata)
		}

		tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		must(t, err)
		defer func() { _ = tx.Rollback() }()
		_, err = sqltx.Enqueue(ctx, s.Engine.Engine, tx, req)
		if refused, ok := errors.AsType[*pgconn.PgError](err); !ok || refused.Code != "25006" {
			t.Errorf("a read-only transaction gave %v", err)
		}
	})
}

func TestHookThatMisbehavesCommitsNothing(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *shop) {
		never := make(chan struct{})
		raw := func(statement string) func(*sql.Tx) error {
			return func(tx *sql.Tx) error { _, _ = tx.Exec(statement); return nil }
		}
		faults := map[string]func(*sql.Tx) error{
			"error":        func(*sql.Tx) error { return errors.New("no stock") },
			"panic":        func(*sql.Tx) error { panic("no stock") },
			"commit":       func(tx *sql.Tx) error { _ = tx.Commit(); return nil },
			"rollback":     (*sql.Tx).Rollback,
			"raw-commit":   raw("COMMIT"),
			"raw-rollback": raw("ROLLBACK; BEGIN"),
			"hidden-error": raw("SELECT 1/0"),
			"hang":         func(*sql.Tx) error { <-never; return nil },
		}
		var mended atomic.Bool
		cfg := engine.Config{HookTimeout: 300 * time.Millisecond}
		cfg.Hook = sqltx.OnComplete(s.db, func(ctx context.Context, tx *sql.Tx, p *engine.Payment) error {
			if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES ($1, $2, true)", p.Order, p.ID); err != nil || mended.Load() {
				return err
			}
			return faults[p.Key](tx)
		})
		eng := s.Another(cfg)
		for name := range faults {
			if p, err := eng.Pay(ctx, request(name)); !errors.Is(err, engine.ErrPending) || p.State != states.Captured {
				t.Errorf("%s: got %+v, %v", name, p, err)
			}
		}
		s.wantPaid(0)
		close(never)
		mended.Store(true)
		s.Advance(time.Minute)
		cfg.HookTimeout = 0
		s.sweep(s.Another(cfg))
		s.wantPaid(len(faults))
	})
}

func TestHookOnAnotherDatabaseIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	e := enginetest.New(t, nil, engine.Config{})
	other := testdb.Database(t, "").ConnConfig
	db, err := sql.Open("pgx", fmt.Sprintf("host=%s port=%d user=%s password='%s' dbname=%s", other.Host, other.Port, other.User, other.Password, other.Database))
	must(t, err)
	defer db.Close()
	_, err = engine.New(ctx, e.Pool(), engine.Config{Schema: e.Schema, Providers: []provider.Provider{e.Sandbox}, Hook: orm.SQLCHook(db)})
	if err == nil || !strings.Contains(err.Error(), "open it on the pool's database") {
		t.Errorf("got %v", err)
	}
}
