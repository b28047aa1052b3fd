package guides

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/engine/enginetest"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/recovery"
)

func request(key string, minor int64, method string) engine.PayRequest {
	return engine.PayRequest{Key: key, Order: "order", Amount: money.Amount{Minor: minor, Currency: "EUR"}, Method: method}
}

func errOf[T any](_ T, err error) error { return err }

func want(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
}

func wantMoney(t *testing.T, eng *enginetest.Engine, captured int64) {
	t.Helper()
	if got := eng.Sandbox.GrandTotals(); got.Captured != captured || got.Held != 0 {
		t.Errorf("the provider has %+v, want %d captured and nothing held", got, captured)
	}
}

func TestChangedBasket(t *testing.T) {
	t.Parallel()
	eng := enginetest.New(t, nil, engine.Config{})
	open := func(key string, minor int64) (*engine.Payment, error) {
		req := request(key, minor, "")
		req.Collect = engine.CollectInBrowser
		return payChangedBasket(t.Context(), eng.Engine, req)
	}
	want(t, errOf(open("first", 1000)), engine.ErrActionRequired)
	second, err := open("second", 1500)
	want(t, err, engine.ErrActionRequired)
	want(t, errOf(eng.Sandbox.Pay(second.ID, sandbox.MethodApprove)), nil)
	want(t, errOf(open("third", 2000)), engine.ErrOrderTaken)
	wantMoney(t, eng, 1500)
}

func TestDoubleClick(t *testing.T) {
	t.Parallel()
	eng := enginetest.New(t, nil, engine.Config{})
	for _, token := range []string{sandbox.MethodApprove, sandbox.MethodWallet} {
		want(t, errOf(payOnce(t.Context(), eng.Engine, request("k", 1000, token))), nil)
	}
	want(t, errOf(payOnce(t.Context(), eng.Engine, request("k", 2000, sandbox.MethodWallet))), engine.ErrKeyReused)
	wantMoney(t, eng, 1000)
}

func TestLockedOrder(t *testing.T) {
	t.Parallel()
	ctx, admin := t.Context(), testdb.Pool(t)
	schema := testdb.Schema(t, admin)
	pool := testdb.Connect(t, testdb.WithDefault(t, admin, "search_path", schema))
	want(t, errOf(pool.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+schema+`; CREATE TABLE orders (id text, total bigint, paid boolean);
		INSERT INTO orders VALUES ('order', 1000, false), ('other', 500, false)`)), nil)
	hook := engine.Config{OnComplete: func(ctx context.Context, tx pgx.Tx, p *engine.Payment) error {
		return errOf(tx.Exec(ctx, "UPDATE orders SET paid = true WHERE id = $1", p.Order))
	}}
	eng := enginetest.New(t, pool, hook)
	want(t, errOf(payLockedOrder(ctx, pool, eng.Engine, request("k", 0, sandbox.MethodApprove))), nil)

	// The mistake that the guide warns of.
	hook.HookTimeout = 50 * time.Millisecond
	mistaken, req := eng.Another(hook), request("other", 500, sandbox.MethodApprove)
	req.Order = "other"
	want(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		want(t, errOf(tx.Exec(ctx, "SELECT FROM orders WHERE id = 'other' FOR UPDATE")), nil)
		return errOf(mistaken.Pay(ctx, req))
	}), engine.ErrPending)
	want(t, errOf(eng.Pay(ctx, req)), nil)
	wantMoney(t, eng, 1500)
}

func TestSplitTender(t *testing.T) {
	t.Parallel()
	eng := enginetest.New(t, nil, engine.Config{})
	split := func(attempt, secondCard string) error {
		parts := []engine.PayRequest{request(attempt+"/a", 3000, sandbox.MethodApprove), request(attempt+"/b", 2000, secondCard)}
		parts[0].Order, parts[1].Order = "order/a", "order/b"
		return paySplit(t.Context(), eng.Engine, parts)
	}
	want(t, split("1", sandbox.MethodDecline), engine.ErrDeclined)
	wantMoney(t, eng, 0)
	want(t, split("2", sandbox.MethodApprove), nil)
	want(t, split("2", sandbox.MethodApprove), nil)
	wantMoney(t, eng, 5000)
}

func TestDunning(t *testing.T) {
	t.Parallel()
	eng, ctx := enginetest.New(t, nil, engine.Config{}), t.Context()
	inv := invoice{ID: "invoice", Customer: "cus_1", Token: sandbox.MethodDebit, Amount: money.Amount{Minor: 900, Currency: "EUR"}}
	asked := 0
	rec, err := recovery.New(eng.Engine, recovery.Config{OnEvent: func(ctx context.Context, event engine.Event) error {
		if event.Type != "payment.declined" {
			return nil
		}
		ask := func(engine.Advice) error { asked++; return nil }
		return onDeclined(ctx, eng.Engine, event.Payment, inv, ask)
	}})
	want(t, err, nil)
	want(t, schedule(ctx, eng.Engine, inv, 1, time.Now().AddDate(0, 0, 2)), nil)
	for range 4 {
		eng.Advance(73 * time.Hour)
		want(t, errOf(rec.RunOnce(ctx)), nil)
		p, err := eng.GetByOrder(ctx, "", inv.ID)
		want(t, errors.Join(err, eng.Sandbox.FailDebit(p.ID), eng.Notify(ctx, "sandbox", eng.Sandbox.TakeNotices()...)), nil)
		want(t, errOf(rec.RunOnce(ctx)), nil)
	}
	if last, err := eng.GetByOrder(ctx, "", inv.ID); err != nil || last.Key != "invoice/4" || asked != 1 {
		t.Errorf("the last attempt is %+v (%v), and the shopper was asked %d times", last, err, asked)
	}
}

func TestSavingAsksForUseOffSession(t *testing.T) {
	t.Parallel()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/setup_intents" || r.FormValue("customer") != "cus_1" || r.FormValue("usage") != "off_session" {
			t.Errorf("got %s %v", r.URL, r.Form)
		}
		_, _ = w.Write([]byte(`{"client_secret":"secret"}`))
	}))
	defer api.Close()
	client := stripe.NewClient("sk_test_guides", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{URL: &api.URL})))
	if secret, err := startSaving(t.Context(), client, "cus_1"); err != nil || secret != "secret" {
		t.Errorf("got %q, %v", secret, err)
	}
}
