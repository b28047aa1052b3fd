package upgrade

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/httpapi/client"
)

func TestTheReleasedBuildKnowsNoMerchantAndNoScope(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	old := f.serve(f.released, "released")
	f.run(f.current, "migrate")
	eng := f.start(engine.Config{})
	forMerchant := func(key string) engine.PayRequest {
		req := requestOf(account, key)
		req.Merchant = "acct_merchant"
		return req
	}
	queued, paid := must(eng.Enqueue(ctx, forMerchant("queued"))), must(eng.Pay(ctx, forMerchant("paid"))).ID
	requests := f.books["stripe"].RequestCount()

	// Its own payment comes after the merchant's, so it has swept past that one.
	must(eng.Enqueue(ctx, requestOf(account, "own")))
	f.change("own", "UPDATE payonce.intents SET terms = NULL WHERE @")
	f.await("the released build's own payment", func() bool { return f.count("payonce.payments WHERE key = 'own' AND state = 'completed'") == 1 })
	if _, err := old.Pay(ctx, newRequest("queued")); !refusedAsNewer(err) {
		t.Errorf("a retry without the merchant got %v", err)
	}
	if _, err := old.Refund(ctx, engine.RefundRequest{Key: "back", PaymentID: paid, All: true}); !refusedAsNewer(err) {
		t.Errorf("a refund got %v", err)
	}
	f.wantOnePaymentSent(requests)

	for _, limit := range [][]string{{"--scope", "read"}, {"--merchant", "acct_merchant"}} {
		var key struct{ Secret string }
		must(0, json.Unmarshal([]byte(f.run(f.current, append([]string{"apikey", "create", "--account", account, "--json"}, limit...)...)), &key))
		limited := must(client.New(client.Config{BaseURL: old.url, APIKey: key.Secret, MaxTries: 1}))
		if _, err := limited.Pay(ctx, newRequest("limited")); !errors.Is(err, client.ErrUnauthorised) {
			t.Errorf("a key with %s got %v from the released build", limit, err)
		}
	}

	// The key that the released build made keeps what it could do, and gains nothing.
	f.grant(must(os.ReadFile("../../docs/operations.md")))
	current := f.serve(f.current, "current")
	must(current.Refund(ctx, engine.RefundRequest{Key: "back", PaymentID: must(current.Pay(ctx, newRequest("new"))).ID, All: true}))
	withMerchant, withOptions := newRequest("refused"), newRequest("refused")
	withMerchant.Merchant, withOptions.Options = "acct_merchant", []byte(`{"application_fee_amount": 1}`)
	for _, req := range []engine.PayRequest{withMerchant, withOptions} {
		if _, err := current.Pay(ctx, req); !errors.Is(err, client.ErrUnauthorised) {
			t.Errorf("a stored key got %v", err)
		}
	}
	f.await("the merchant's payment", func() bool { return f.books["stripe"].Totals(queued).Captured > 0 })
	if in := f.books["stripe"].History(queued)[0].Payment.Account; in != "acct_merchant" {
		t.Errorf("it went to %s", in)
	}
}
