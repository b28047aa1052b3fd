package ledger_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/engine/enginetest"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider/sandbox"
)

// books holds payments of every shape, each named by its key.
type books struct {
	*enginetest.Engine
	t   *testing.T
	ids map[string]string
	// midway is after every capture, and before any money went back.
	midway time.Time
}

func usd(minor int64) money.Amount { return money.Amount{Minor: minor, Currency: "USD"} }

func newBooks(t *testing.T) *books {
	b := &books{Engine: enginetest.New(t, nil, engine.Config{MaxWait: time.Minute}), t: t, ids: map[string]string{}}
	if now := time.Now().UTC(); now.Add(2*time.Hour).Month() != now.Month() {
		b.Advance(2 * time.Hour) // so that everything below falls in one month
	}
	ctx := t.Context()
	request := func(key, method string, amount money.Amount) engine.PayRequest {
		return engine.PayRequest{Key: key, Order: key, Amount: amount, Method: method}
	}
	keep := func(key string, want error) func(*engine.Payment, error) {
		return func(p *engine.Payment, err error) {
			if !errors.Is(err, want) {
				t.Fatalf("%s: %v, want %v", key, err, want)
			}
			b.ids[key] = p.ID
		}
	}
	for _, key := range []string{"paid", "refunded", "disputed", "taken back"} {
		keep(key, nil)(b.Pay(ctx, request(key, sandbox.MethodApprove, usd(1000))))
	}
	euros := request("euros", sandbox.MethodApprove, money.Amount{Minor: 700, Currency: "EUR"})
	euros.Account = "europe"
	keep("euros", nil)(b.Pay(ctx, euros))
	keep("declined", engine.ErrDeclined)(b.Pay(ctx, request("declined", sandbox.MethodDecline, usd(1000))))
	keep("refused", engine.ErrDeclined)(b.Pay(ctx, request("refused", sandbox.MethodCaptureDeclined, usd(1000))))
	keep("challenged", engine.ErrActionRequired)(b.Pay(ctx, request("challenged", sandbox.MethodChallenge, usd(1000))))
	for _, key := range []string{"held", "voided"} {
		keep(key, nil)(b.Authorise(ctx, request(key, sandbox.MethodApprove, usd(1000))))
	}
	keep("voided", nil)(b.Void(ctx, engine.VoidRequest{Key: "void", PaymentID: b.ids["voided"]}))
	b.Sandbox.TakeNotices()

	b.midway = driver.Of(b).Store().Now().Add(time.Minute)
	b.Advance(time.Hour)
	_, err := b.Refund(ctx, engine.RefundRequest{Key: "refund", PaymentID: b.ids["refunded"], Amount: usd(300)})
	b.check(err)
	_, err = b.Sandbox.Chargeback(b.ids["disputed"], 400)
	b.check(err)
	for _, m := range b.Sandbox.Movements() {
		if m.Kind == sandbox.MoveCapture && m.PaymentID == b.ids["taken back"] {
			b.check(b.Sandbox.TakeBack(m.Ref))
		}
	}
	b.check(b.Notify(ctx, "sandbox", b.Sandbox.TakeNotices()...))
	return b
}

func (b *books) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// sql puts the test's schema into a statement.
func (b *books) sql(text string) string { return strings.ReplaceAll(text, "payonce.", b.Schema+".") }
