package upgrade

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
)

// newerRows are the ways for a payment to hold what format 1 does not know. @ picks the payment.
var newerRows = map[string]string{
	"terms":    "UPDATE payonce.intents SET terms = '{}' WHERE @",
	"verb":     "UPDATE payonce.intents SET verb = 'later' WHERE @",
	"details":  `UPDATE payonce.intents SET details = '{"later": 1}' WHERE @`,
	"request":  `UPDATE payonce.intents SET request = (request::jsonb || '{"later": 1}')::json WHERE @`,
	"scrubbed": `UPDATE payonce.intents SET request = (request::jsonb - 'method' || '{"method_hash": "00"}')::json WHERE @`,
	"tally":    "UPDATE payonce.work SET tally = 'later' WHERE @",
	"state":    "UPDATE payonce.journal SET state = 'later' WHERE @",
	"opens":    "UPDATE payonce.journal SET opens = 'later' WHERE @",
	"kind":     "UPDATE payonce.journal SET op_kind = 'later' WHERE @",
	"status":   "UPDATE payonce.journal SET op_status = 'later' WHERE @",
	"detail":   `UPDATE payonce.journal SET detail = '{"code": "", "later": 1}' WHERE @`,
	"damage":   "UPDATE payonce.journal SET detail = '7' WHERE @",
}

func (f *fleet) change(key, statement string) {
	must(f.pool.Exec(ctx, strings.ReplaceAll(statement, "@", "payment = (SELECT payment FROM payonce.intents WHERE key = $1)"), key))
}

func TestTheReleasedBuildLeavesNewerPaymentsAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	old := f.serve(f.released, "released")
	f.await("the consumer", func() bool { return f.count("payonce.consumers WHERE caught_up") == 1 })
	f.run(f.current, "migrate")
	f.run(f.current, "pause", "stripe", "--why", "to arrange the queue")
	eng := f.start(engine.Config{})

	// A newer payment's events and notices, and more newer work than one claim takes, all come first.
	paid := must(eng.Pay(ctx, requestOf(account, "paid")))
	must(f.books["stripe"].Chargeback(paid.ID, 5000))
	var enqueuing sync.WaitGroup
	for n := range 600 {
		enqueuing.Go(func() { must(eng.Enqueue(ctx, requestOf(account, fmt.Sprint("backlog-", n)))) })
	}
	enqueuing.Wait()
	ids := map[string]string{}
	for _, key := range append(slices.Collect(maps.Keys(newerRows)), "own") {
		ids[key] = must(eng.Enqueue(ctx, requestOf(account, key)))
		f.change(key, "UPDATE payonce.intents SET terms = NULL WHERE @")
		if key != "own" {
			f.change(key, newerRows[key])
		}
	}
	for _, delivery := range f.takeWebhooks("stripe") {
		if !old.deliver(ctx, "stripe", delivery) {
			t.Error("the released build did not store a webhook")
		}
	}
	stored := f.count("payonce.inbox")
	must(f.pool.Exec(ctx, "UPDATE payonce.inbox SET due = '2000-01-01Z'"))
	for name, notice := range map[string]string{
		"by reference":   fmt.Sprintf(`{"kind": "void", "status": "succeeded", "payment_ref": %q}`, paid.ProviderRef),
		"a newer field":  fmt.Sprintf(`{"kind": "void", "status": "succeeded", "payment_id": %q, "later": 1}`, ids["own"]),
		"a newer status": fmt.Sprintf(`{"kind": "void", "status": "later", "payment_id": %q}`, ids["own"]),
	} {
		f.queueNotice(name, notice, "2000-01-01Z")
	}
	f.queueNotice("own", `{"kind": "void", "status": "succeeded", "payment_ref": "pi_unknown"}`, "2000-01-02Z")
	requests := f.books["stripe"].RequestCount()
	f.run(f.current, "resume", "stripe")

	f.await("the released build's own payment, events and notice", func() bool {
		return f.count("payonce.payments WHERE key = 'own' AND state = 'completed'") == 1 &&
			f.count("payonce.outbox o JOIN payonce.intents i USING (payment) WHERE i.key = 'own'") == 0 &&
			f.count("payonce.inbox WHERE due = '2000-01-02Z'") == 0
	})
	for key, id := range ids {
		if _, err := old.Get(ctx, id); key == "own" && err != nil || key != "own" && !refusedAsNewer(err) {
			t.Errorf("%s: got %v", key, err)
		}
	}
	if _, err := old.Pay(ctx, newRequest("backlog-0")); !refusedAsNewer(err) {
		t.Errorf("the retry of a newer payment got %v", err)
	}
	for from, want := range map[string]int{
		"payonce.work WHERE holder = 0 AND tries = 0 AND due = opened_at": 600 + len(newerRows),
		"payonce.outbox WHERE tries = 0 AND due = opened_at":              1,
		"payonce.inbox WHERE due = '2000-01-01Z'":                         stored + 3,
	} {
		if got := f.count(from); got != want {
			t.Errorf("%s: %d rows are untouched, want %d", from, got, want)
		}
	}
	f.wantOnePaymentSent(requests)
}

// wantOnePaymentSent looks at Stripe's calls after the first n. It allows resends,
// which follow whenever a busy machine lets a short lease lapse.
func (f *fleet) wantOnePaymentSent(n int) {
	f.t.Helper()
	keys := map[string]bool{}
	for _, call := range f.books["stripe"].Requests()[n:] {
		keys[call.Key] = true
	}
	if len(keys) != 2 {
		f.t.Errorf("the provider got the keys %v, want the two of one payment", keys)
	}
}

func (f *fleet) queueNotice(name, notice, due string) {
	must(f.pool.Exec(ctx, `INSERT INTO payonce.inbox (id, received_at, due, provider, notice)
		VALUES (md5($1)::uuid, now(), $3::text::timestamptz, 'stripe:test', $2::text::json)`, name, notice, due))
}

// refusedAsNewer is the API's 503, on which a caller tries again, perhaps elsewhere.
func refusedAsNewer(err error) bool { return errors.Is(err, engine.ErrUnavailable) }

func TestTheReleasedBuildCannotWriteOverATally(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	old := f.serve(f.released, "released", "--lease", "1m") // its own sweep must not finish the payment
	f.run(f.current, "migrate")
	gate, result := sandbox.NewGate(), make(chan error)
	f.books["stripe"].Script(provider.Authorise, 1, sandbox.Fault{After: gate.Wait})
	go func() {
		_, err := old.Pay(ctx, newRequest("overtaken"))
		result <- err
	}()
	<-gate.Reached()
	f.change("overtaken", newerRows["tally"])
	gate.Open()
	if err := <-result; !unsettled(err) || f.count("payonce.journal") != 1 {
		t.Errorf("got %v, and %d rows in the journal", err, f.count("payonce.journal"))
	}
}

// It would book the success as a hold, though the money has been taken.
func TestTheReleasedBuildRefusesTheWebhookOfOneCall(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	old := f.serve(f.released, "released")
	f.run(f.current, "migrate")
	req := requestOf(account, "one call")
	req.Provider = "adyen"
	must(f.start(engine.Config{}).Authorise(ctx, req))
	f.change(req.Key, `UPDATE payonce.intents SET terms = '{"one_call": true}' WHERE @`)
	deliveries := f.takeWebhooks("adyen")
	if len(deliveries) == 0 || old.deliver(ctx, "adyen", deliveries[0]) || f.count("payonce.inbox") != 0 {
		t.Errorf("of %d webhooks, the released build stored %d", len(deliveries), f.count("payonce.inbox"))
	}
}
