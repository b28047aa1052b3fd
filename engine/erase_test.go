package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/schema"
	"github.com/payonce/payonce/internal/store"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/recovery"
)

// underGrants makes the rig's engine one whose role has only the documented grants.
func (r *rig) underGrants() {
	role := "app_" + r.Schema
	r.exec("CREATE ROLE " + role + " LOGIN PASSWORD '" + role + "';" + strings.NewReplacer("payonce_app", role, "SCHEMA payonce", "SCHEMA "+r.Schema).Replace(schema.Grants))
	r.t.Cleanup(func() { r.exec("DROP OWNED BY " + role + "; DROP ROLE " + role) })
	config, cfg := r.Pool().Config(), r.cfg
	config.ConnConfig.User, config.ConnConfig.Password, cfg.Schema = role, role, r.Schema
	pool, err := pgxpool.NewWithConfig(ctx, config)
	must(r.t, err)
	r.t.Cleanup(pool.Close)
	r.Engine.Engine, err = engine.New(ctx, pool, cfg)
	must(r.t, err)
}

// tablesWith returns the tables in which some row matches a pattern.
func (r *rig) tablesWith(pattern string) string {
	rows, _ := r.Pool().Query(ctx, "SELECT tablename FROM pg_tables WHERE schemaname = $1 ORDER BY 1", r.Schema)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(r.t, err)
	var found []string
	for _, table := range tables {
		if row := r.text("SELECT t::text FROM payonce." + table + " t WHERE t::text ~* '" + pattern + "' LIMIT 1"); row != "" {
			r.t.Log(table, row)
			found = append(found, table)
		}
	}
	return strings.Join(found, " ")
}

func TestEraseLeavesNoPersonalDataInAnyTable(t *testing.T) {
	on(t, []wire{inProcess, overStripe, overAdyen}, func(t *testing.T, r *rig) {
		r.underGrants()
		const customer, personal = "cus_canary", "canary|\\mvisa\\M|[^-.:]\\m4242\\M" // but not as part of a UUID, a time or an actor
		theirs := func(key, method string) engine.PayRequest {
			req := withMethod(key, method)
			req.Customer, req.Description, req.Metadata, req.SaveMethod = customer, "for Canary", map[string]string{"canary": "canary"}, r.canLook()
			req.ReturnURL, req.Shopper.Email = "https://shop.example/canary", "canary@example.com"
			return req
		}
		paid, err := r.pay(theirs("paid", sandbox.MethodApprove))
		must(t, err)
		refund := engine.RefundRequest{Key: "refund", PaymentID: paid.ID, Amount: usd(100)}
		if r.psp == r.books {
			refund.Options = json.RawMessage(`{"reason": "Canary asked"}`)
		}
		must(t, errOf(eventually(r, func() (*engine.Refund, error) { return r.Refund(ctx, refund) })))
		wantError(t, errOf(r.Pay(ctx, theirs("declined", sandbox.MethodDecline))), engine.ErrDeclined)
		old := r.old("old", provider.Request{CaptureNow: true})
		if old.Customer, old.Description = customer, "for Canary"; !r.canLook() {
			old.Stated = &engine.Stated{Amount: usd(10000)}
		}
		r.adopt(old)
		held, err := r.Authorise(ctx, theirs("held", sandbox.MethodApprove))
		must(t, err)

		refused := func(id, why string) {
			t.Helper()
			refusal := detailsOf(t, errOf(r.Erase(ctx, "", customer)), engine.ErrWrongState)
			if !strings.Contains(refusal.Message, id+" "+why) || r.get(paid.ID).Customer != customer {
				t.Errorf("got %v, want %s %s and nothing erased", refusal, id, why)
			}
		}
		refused(held.ID, "is open (hold)")
		must(t, errOf(r.void("void", held.ID)))
		loop, err := recovery.New(r.Engine.Engine, recovery.Config{OnEvent: func(context.Context, engine.Event) error { return errors.New("Canary is unknown") }})
		must(t, err)
		must(t, errOf(loop.RunOnce(ctx)))
		refused(paid.ID, "has an event")
		r.advance(day)
		notices := r.notices()
		r.notify(notices...)
		r.newEvents()
		equal(t, "tables with personal data", r.tablesWith(personal), "intents methods")

		wantError(t, errOf(r.Erase(ctx, "", " ")), engine.ErrInvalid)
		wantError(t, errOf(r.EraseAs(ctx, engine.Operator{Who: "dpo", Why: customer + ", by e-mail"}, "", customer)), engine.ErrInvalid)
		for _, c := range []struct {
			account string
			want    int
		}{{"another", 0}, {"", 4}, {"", 0}} {
			erased, err := r.Erase(ctx, c.account, customer)
			must(t, err)
			equal(t, "payments erased", erased, c.want)
		}
		r.notify(append(notices, provider.Notice{Kind: provider.Authorise, PaymentID: paid.ID, PaymentRef: paid.ProviderRef, Outcome: provider.Outcome{
			Status: provider.Succeeded, Method: &provider.PaymentMethod{Token: "pm_canary", Last4: "4242"},
		}})...)
		equal(t, "tables with personal data", r.tablesWith(personal), "")
		equal(t, "audited payments", r.text("SELECT count(payment_id) FROM payonce.audit WHERE action LIKE 'erase%'"), "4")

		before := r.books.GrandTotals()
		wantError(t, errOf(r.Pay(ctx, theirs("paid", sandbox.MethodApprove))), engine.ErrKeyExpired)
		wantError(t, errOf(r.Refund(ctx, refund)), engine.ErrKeyExpired)
		equal(t, "the provider's books", r.books.GrandTotals(), before)
		must(t, errOf(r.refund("afterwards", paid.ID, 200)))
		r.wantBalances("adopted 10000, opening_balance -10000, provider 9700, refunds 300, sales -10000")
	})
}

func TestEraseOutlastsNoticesThatAreUnderWay(t *testing.T) {
	on(t, []wire{inProcess}, func(t *testing.T, r *rig) {
		req := oneCall("paid")
		req.Customer = "cus_1"
		paid, err := r.Pay(ctx, req)
		must(t, err)
		token := provider.Notice{Kind: provider.Authorise, PaymentID: paid.ID, PaymentRef: paid.ProviderRef, Outcome: provider.Outcome{
			Status: provider.Succeeded, Method: &provider.PaymentMethod{Token: "pm_canary"},
		}}
		// One waits in the inbox under another attempt's reference.
		waiting := token
		waiting.PaymentRef, waiting.Unconfirmed = "another attempt", true
		s := driver.Of(r).Store()
		must(t, s.PutNotice(ctx, (&store.InboxItem{Notice: waiting}).For(r.psp.Info().Identity(), "", s.Now())))

		// The other has read the payment, and commits after the erasure.
		tx, err := r.Pool().Begin(ctx)
		must(t, err)
		defer tx.Rollback(ctx) //nolint:errcheck // It has ended, unless the test has failed.
		must(t, errOf(tx.Exec(ctx, "LOCK "+r.Schema+".journal IN SHARE MODE")))
		notified := async(func() (struct{}, error) { return struct{}{}, r.Notify(ctx, r.psp.Info().Name, token) })
		for r.text("SELECT true FROM pg_locks WHERE relation = 'payonce.journal'::regclass AND NOT granted LIMIT 1") == "" {
			time.Sleep(time.Millisecond)
		}
		must(t, errOf(r.Erase(ctx, "", req.Customer)))
		must(t, tx.Commit(ctx))
		must(t, errOf(notified()))
		equal(t, "tables with personal data", r.tablesWith("canary"), "")
		equal(t, "the method", r.get(paid.ID).Method, provider.PaymentMethod{})
	})
}
