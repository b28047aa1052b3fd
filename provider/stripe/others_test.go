package stripe_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/provider/sandbox/stripewire"
	"github.com/payonce/payonce/provider/stripe"
)

// shop is the adapter on a served sandbox, with a hold of 5000.
type shop struct {
	*stripe.Provider
	books *sandbox.Sandbox
	wire  *stripewire.Server
	ref   string
}

func open(t *testing.T, cfg stripewire.Config) shop {
	t.Helper()
	s := shop{books: sandbox.New(sandbox.Config{})}
	s.wire = stripewire.NewServer(s.books, cfg)
	s.Provider = adapter(t, s.wire)
	out, err := s.Send(t.Context(), request(provider.Authorise, "", 5000, 0))
	equal(t, said(out, err), "succeeded")
	s.ref = out.Ref
	s.wire.TakeEvents()
	return s
}

func errOf(_ string, err error) error { return err }

// booked lists the waiting notices, once they are confirmed.
func (s shop) booked(t *testing.T) string {
	t.Helper()
	var got []string
	for _, n := range parse(t, s.Provider, s.wire.TakeEvents()...) {
		confirmed, err := s.Confirm(t.Context(), n)
		equal(t, err, nil)
		for _, n := range confirmed {
			equal(t, n.Key != "" && n.Kind != provider.Authorise, false)
			equal(t, n.Ref != "", n.Kind != provider.Void)
			got = append(got, fmt.Sprint(n.Kind, " ", n.Amount.Minor))
		}
	}
	return strings.Join(got, ", ")
}

func TestAReleasedHoldIsNoRefund(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2017-01-27", "2020-08-27", "2024-06-20", stripewire.APIVersion} {
		cfg := stripewire.Config{APIVersion: version}
		for _, captured := range []int64{1000, 3000} {
			s := open(t, cfg)
			equal(t, errOf(s.books.StaffCapture(s.ref, captured, true)), nil)
			equal(t, s.booked(t), fmt.Sprint("capture ", captured))
			refunded := min(captured, 5000-captured) // As much as was released, if there is that much.
			equal(t, errOf(s.books.StaffRefund(s.ref, refunded)), nil)
			equal(t, s.booked(t), fmt.Sprint("refund ", refunded))
		}
		s := open(t, cfg)
		equal(t, errOf(s.books.StaffVoid(s.ref)), nil)
		equal(t, s.booked(t), "void 0")
		s = open(t, cfg)
		equal(t, s.books.Expire(s.ref), nil)
		equal(t, s.booked(t), "authorise 5000")
	}
}

func TestStaffGetThereFirst(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		final bool // Whether staff's capture of 3000 is.
		kind  provider.Kind
		minor int64
		want  string // What our call says, whether it was already done, and the total found.
	}{
		{true, provider.Capture, 5000, "declined true 3000"},
		{true, provider.Capture, 2000, "declined true 3000"},
		{true, provider.Capture, 3000, "succeeded false 0"},
		{true, provider.Void, 5000, "declined true 3000"},
		{false, provider.Capture, 5000, "declined true 3000"},
		{false, provider.Capture, 1000, "succeeded false 4000"},
		{false, provider.Void, 5000, "succeeded false 3000"},
	} {
		s := open(t, stripewire.Config{})
		equal(t, errOf(s.books.StaffCapture(s.ref, 3000, c.final)), nil)
		hold, err := s.Lookup(t.Context(), request(provider.Authorise, s.ref, 5000, 0), justNow())
		equal(t, said(hold, err), "succeeded")
		equal(t, fmt.Sprint(hold.Found.Total.Minor, hold.Found.Closing), fmt.Sprint(3000, c.final))

		out, err := s.Send(t.Context(), request(c.kind, s.ref, c.minor, 0))
		var total int64
		if out.Found != nil {
			total = out.Found.Total.Minor
		}
		equal(t, fmt.Sprint(said(out, err), " ", out.AlreadyDone, total), c.want)
		equal(t, out.Amount.Minor == c.minor, c.kind == provider.Capture && out.Status == provider.Succeeded)
	}
}

func TestDisputesAreReadFromTheirMoney(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settlement string
		returned   int64 // When it is lost. Without any, it is won.
		want       string
	}{
		{"", 1500, "lost 5000 -1500"}, {"", 0, "won 5000 -5000"},
		{"EUR", 1500, "lost 5000 about"}, {"EUR", 0, "won 5000 -5000"},
	} {
		s := open(t, stripewire.Config{Settlement: c.settlement})
		equal(t, errOf(s.books.StaffCapture(s.ref, 5000, true)), nil)
		equal(t, errOf(s.books.StaffRefund(s.ref, 1500)), nil)
		ref, err := s.books.Inquire(s.ref, 5000)
		equal(t, errors.Join(err, s.books.Escalate(ref)), nil)
		if c.returned > 0 {
			equal(t, s.books.Lose(ref, c.returned), nil)
		} else {
			equal(t, s.books.Win(ref), nil)
		}
		notices := parse(t, s.Provider, s.wire.TakeEvents()...)
		inquiry, last := notices[2].Dispute, notices[len(notices)-1].Dispute
		equal(t, inquiry.Status == provider.DisputeInquiry && inquiry.Movements == nil && inquiry.RespondBy.After(time.Now()), true)
		got := string(last.Status)
		for _, m := range last.Movements {
			equal(t, m.Amount.Currency, "USD")
			if m.Inexact {
				got += " about"
			} else {
				got += fmt.Sprint(" ", m.Amount.Minor)
			}
		}
		equal(t, got, c.want)
	}
}

func TestAPreventedDisputeThatKeepsTheMoneyIsLost(t *testing.T) {
	t.Parallel()
	const withdrawn, returned = `{"id":"txn_1","amount":-500,"currency":"usd"}`, `{"id":"txn_2","amount":500,"currency":"usd"}`
	s := open(t, stripewire.Config{})
	for transactions, want := range map[string]provider.DisputeStatus{
		"": provider.DisputeClosed, withdrawn: provider.DisputeLost, withdrawn + "," + returned: provider.DisputeClosed,
	} {
		event := fmt.Sprintf(`{"object":"event","type":"charge.dispute.closed","data":{"object":{"id":"dp_1","payment_intent":"pi_1",
			"amount":500,"currency":"usd","status":"prevented","balance_transactions":[%s]}}}`, transactions)
		equal(t, parse(t, s.Provider, stripewire.Event(event))[0].Dispute.Status, want)
	}
}

func TestAnIntentThatContradictsItselfIsUnknown(t *testing.T) {
	t.Parallel()
	for _, fields := range []string{
		`"id":"pi_1","status":"succeeded"`, `"id":"pi_1","status":"canceled","amount_received":1000`,
		`"id":"pi_1","status":"canceled","amount_capturable":1000`, `"id":"pi_1","status":"overturned"`,
		`"id":"pi_1","status":"requires_payment_method","latest_charge":{"id":"ch_1","paid":true,"amount_captured":1000}`,
	} {
		psp := adapter(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"amount":1000,"currency":"usd",%s}`, fields)
		}))
		for _, kind := range []provider.Kind{provider.Authorise, provider.Capture, provider.Void} {
			equal(t, said(psp.Send(t.Context(), request(kind, "pi_1", 1000, 0))), "unknown")
			equal(t, said(psp.Lookup(t.Context(), request(kind, "pi_1", 1000, 0), justNow())), "unknown")
		}
	}
}

func TestAHoldThatNamesNoDeadline(t *testing.T) {
	t.Parallel()
	out, err := adapter(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"id":"pi_1","amount":1,"currency":"usd","status":"requires_capture",`+
			`"latest_charge":{"id":"ch_1","created":86400,"payment_method_details":{"type":"cashapp"}}}`)
	})).Send(t.Context(), request(provider.Authorise, "", 1, 0))
	equal(t, err, nil)
	equal(t, out.HoldUntil.Unix(), 8*86400)
}

func TestARefusalSaysWhatToDo(t *testing.T) {
	t.Parallel()
	s, req := open(t, stripewire.Config{}), request(provider.Authorise, "", 1, 0)
	req.Method = sandbox.MethodSaved
	_, err := s.Send(t.Context(), req)
	e := provider.Classify(err)
	equal(t, fmt.Sprintf("%s %s %s %.4s", e.Class, e.Advice, e.Param, e.RequestID), "refused fix_request customer req_")

	req.Method, req.OffSession = sandbox.MethodChallenge, true
	out, err := s.Send(t.Context(), req)
	equal(t, fmt.Sprintf("%s %s %.4s", said(out, err), out.Advice, out.RequestID), "declined authenticate req_")

	req.Description = strings.Repeat("é", 1001)
	equal(t, s.Check(req) != nil, true)
}

func TestTheIssuerSaysWhetherToRetry(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		decline, issuer string
		want            provider.Advice
	}{
		{"insufficient_funds", "", provider.RetryLater},
		{"insufficient_funds", "do_not_try_again", provider.NewMethod},
		{"processing_error", "confirm_card_data", provider.NewMethod},
		{"generic_decline", "try_again_later", provider.RetryLater},
		{"authentication_required", "do_not_try_again", provider.Authenticate},
	} {
		cause := fmt.Sprintf(`{"type":"card_error","decline_code":%q,"advice_code":%q}`, c.decline, c.issuer)
		psp := adapter(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusPaymentRequired)
			_, _ = fmt.Fprintf(w, `{"error":%s}`, cause)
		}))
		out, err := psp.Send(t.Context(), request(provider.Authorise, "", 1, 0))
		equal(t, err, nil)
		equal(t, out.Advice, c.want)
		failed := `{"object":"event","type":"payment_intent.payment_failed","data":{"object":` +
			`{"id":"pi_1","currency":"usd","amount":1,"status":"requires_payment_method","last_payment_error":` + cause + `}}}`
		equal(t, parse(t, psp, stripewire.Event(failed))[0].Advice, c.want)
	}
}

func TestReadingEventsSkipsNone(t *testing.T) {
	t.Parallel()
	s := open(t, stripewire.Config{})
	equal(t, errOf(s.books.StaffCapture(s.ref, 5000, true)), nil)
	refunds, made := map[string]bool{}, 0
	refund := func(n int) {
		for range n {
			equal(t, errOf(s.books.StaffRefund(s.ref, 1)), nil)
			made++
		}
	}
	query := provider.EventQuery{Since: time.Now().Add(-time.Minute)}
	read := func() provider.EventPage {
		page, err := s.ReadEvents(t.Context(), query)
		equal(t, err, nil)
		for _, n := range page.Notices {
			if n.Kind == provider.Refund {
				refunds[n.Ref] = true
			}
		}
		query.Cursor = page.Next
		return page
	}
	refund(250)
	for read().More { // More arrive, and hours pass, in the middle of a pass.
		refund(3)
		s.books.Advance(time.Hour)
	}
	for read().More {
		s.books.Advance(time.Hour)
	}
	equal(t, len(refunds), made)
	equal(t, len(read().Notices), 0)

	refund(150)
	equal(t, read().More, true)
	s.books.Advance(31 * 24 * time.Hour)
	equal(t, read().More, true)
	equal(t, read().Gap, true)
	equal(t, read().Gap, false)
}

func TestEachAccountSeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	const rotated, stranger = "rk_test_rotated", "sk_test_stranger"
	s := open(t, stripewire.Config{
		Accounts: map[string]string{rotated: stripewire.AccountOf(apiKey)}, Forbidden: map[string][]string{rotated: {"account", "events"}},
	})
	server := httptest.NewServer(s.wire)
	t.Cleanup(server.Close)
	with := func(key string) *stripe.Provider {
		psp, err := stripe.New(stripe.Config{APIKey: key, BaseURL: server.URL})
		equal(t, err, nil)
		return psp
	}
	account, err := with(stranger).Identify(t.Context())
	equal(t, err == nil && account != stripewire.AccountOf(apiKey), true)
	page, err := with(stranger).ReadEvents(t.Context(), provider.EventQuery{})
	equal(t, err == nil && len(page.Notices) == 0, true)
	capture := request(provider.Capture, s.ref, 5000, 0)
	equal(t, said(with(stranger).Send(t.Context(), capture)), "refused")
	equal(t, said(with(rotated).Send(t.Context(), capture)), "succeeded")

	equal(t, errors.Is(errOf(with(rotated).Identify(t.Context())), provider.ErrForbidden), true)
	_, err = with(rotated).ReadEvents(t.Context(), provider.EventQuery{})
	equal(t, errors.Is(err, provider.ErrForbidden), true)
}

func TestDiagnoseNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	forbid := func(resources ...string) stripewire.Config {
		return stripewire.Config{Forbidden: map[string][]string{apiKey: resources}}
	}
	for want, cfg := range map[string]stripewire.Config{
		"":                          {},
		"credentials fail,":         forbid("payment_intents"),
		"webhook API version warn,": {APIVersion: "2020-08-27"},
		"webhook events warn,":      {Endpoints: []stripewire.Endpoint{{Events: []string{"*"}, Disabled: true}}},
		"webhook events fail,":      {Endpoints: []stripewire.Endpoint{{APIVersion: stripewire.APIVersion, Events: []string{"refund.created"}}}},

		"account warn,permission to read Refunds fail,permission to read Events warn,": forbid("account", "refunds", "events"),
	} {
		got := ""
		for _, f := range adapter(t, stripewire.NewServer(sandbox.New(sandbox.Config{}), cfg)).Diagnose(t.Context()) {
			if f.Level != provider.OK {
				got += f.Check + " " + string(f.Level) + ","
			}
		}
		equal(t, got, want)
	}
}
