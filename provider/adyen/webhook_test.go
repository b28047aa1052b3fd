package adyen_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/adyen"
)

type item struct {
	code, success, psp, original, account, reference, currency, reason, date, action string
	value                                                                            int64
}

func event(code, success string, changes ...func(*item)) item {
	i := item{
		code: code, success: success, psp: "OWN", original: "PAYMENT", account: merchant, reference: key,
		currency: "EUR", value: 1000, date: "2027-01-01T01:00:00+01:00",
	}
	for _, change := range changes {
		change(&i)
	}
	return i
}

func (i item) signature() string {
	secret, _ := hex.DecodeString(hmacKey)
	mac := hmac.New(sha256.New, secret)
	_, _ = fmt.Fprintf(mac, "%s:%s:%s:%s:%d:%s:%s:%s", i.psp, i.original, i.account, i.reference, i.value, i.currency, i.code, i.success)
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (i item) signedAs(signature string) string {
	return fmt.Sprintf(`{"NotificationRequestItem":{"eventCode":%q,"success":%q,"pspReference":%q,"originalReference":%q,`+
		`"merchantAccountCode":%q,"merchantReference":%q,"amount":{"currency":%q,"value":%d},"reason":%q,"eventDate":%q,`+
		`"additionalData":{"hmacSignature":%q,"modification.action":%q}}}`,
		i.code, i.success, i.psp, i.original, i.account, i.reference, i.currency, i.value, i.reason, i.date, signature, i.action)
}

func (i item) signed() string { return i.signedAs(i.signature()) }

func delivery(items ...string) []byte {
	return []byte(`{"live":"false","notificationItems":[` + strings.Join(items, ",") + `]}`)
}

func TestPublishedHMACVector(t *testing.T) {
	t.Parallel()
	const published = "ipnxGCaUZ4l8TUW75a71/ghd2Fe5ffvX0pV4TLTntIc="
	vector := event("EVENT", "true", func(i *item) { i.psp, i.original, i.reference = "pspReference", "originalReference", "reference" })
	p := open(t, config())
	if _, err := p.ParseWebhook(nil, delivery(vector.signedAs(published))); err != nil {
		t.Fatal(err)
	}
	for n, change := range []func(*item){
		func(i *item) { i.psp += "x" }, func(i *item) { i.original += "x" }, func(i *item) { i.account += "x" },
		func(i *item) { i.reference += "x" }, func(i *item) { i.value++ }, func(i *item) { i.currency = "USD" },
		func(i *item) { i.code = "CAPTURE" }, func(i *item) { i.success = "false" },
	} {
		forged := vector
		change(&forged)
		if _, err := p.ParseWebhook(nil, delivery(forged.signedAs(published))); !errors.Is(err, provider.ErrSignature) {
			t.Errorf("with field %d changed, got %v", n, err)
		}
	}
}

func TestNotices(t *testing.T) {
	t.Parallel()
	ofPayment := func(i *item) { i.psp, i.original, i.reference = "PAYMENT", "", paymentID }
	because := func(reason string) func(*item) { return func(i *item) { i.reason = reason } }
	p := open(t, config())
	for _, c := range []struct {
		event item
		want  string // Kind, status, ref, payment's ref, which of our ids, amount and code.
	}{
		{event("AUTHORISATION", "true", ofPayment, because("033899:1111:03/2030")), "authorise succeeded PAYMENT PAYMENT id 1000EUR"},
		{event("AUTHORISATION", "false", ofPayment, because("Card 4111111111111111 expired 03/2030")), "authorise declined PAYMENT PAYMENT id 1000EUR card_expired"},
		{event("AUTHORISATION", "true", ofPayment, func(i *item) { i.reference = key }), "authorise succeeded PAYMENT PAYMENT 1000EUR"},
		{event("EXPIRE", "true", ofPayment), "authorise lapsed PAYMENT PAYMENT id 0 expire"},
		{event("OFFER_CLOSED", "true", ofPayment), "authorise lapsed PAYMENT PAYMENT id 0 offer_closed"},
		{event("CAPTURE", "true"), "capture succeeded OWN PAYMENT key 1000EUR"},
		{event("CAPTURE", "true", because("Transaction Recaptured")), "capture succeeded OWN PAYMENT key 1000EUR"},
		{event("CAPTURE", "true", func(i *item) { i.reference = paymentID }), "capture succeeded OWN PAYMENT id 1000EUR"},
		{event("CAPTURE", "true", func(i *item) { i.reference = "by hand" }), "capture succeeded OWN PAYMENT 1000EUR"},
		{event("CAPTURE", "true", func(i *item) { i.currency = "ISK" }), "capture succeeded OWN PAYMENT key 10ISK"},
		{event("CAPTURE", "true", func(i *item) { i.currency, i.value = "ISK", 1050 }), "capture succeeded OWN PAYMENT key 1050XXX"},
		{event("CAPTURE", "false", because("Insufficient balance")), "capture declined OWN PAYMENT key 1000EUR insufficient_balance"},
		{event("CAPTURE", "false", because("Card expired")), "capture declined OWN PAYMENT key 1000EUR card_expired"},
		{event("CAPTURE", "false", because("Operation maximum period allowed: 28 days")), "capture lapsed OWN PAYMENT key 0 operation_maximum_period_allowed_days"},
		{event("CAPTURE", "false", because("The authorisation has expired")), "capture lapsed OWN PAYMENT key 0 the_authorisation_has_expired"},
		{event("CAPTURE_FAILED", "true"), "capture taken_back OWN PAYMENT key 1000EUR capture_failed"},
		{event("CANCELLATION", "true"), "void succeeded OWN PAYMENT key 0"},
		{event("CANCELLATION", "false"), "void declined OWN PAYMENT key 0 cancellation"},
		{event("TECHNICAL_CANCEL", "false", func(i *item) { i.original, i.reference = "", paymentID }), "void declined OWN id 0 technical_cancel"},
		{event("TECHNICAL_CANCEL", "true", func(i *item) { i.original = "" }), "void succeeded OWN key 0"},
		{event("TECHNICAL_CANCEL", "true", func(i *item) { i.original, i.reference = "", "by hand" }), ""},
		{event("CANCEL_OR_REFUND", "true", func(i *item) { i.action = "cancel" }), "void succeeded OWN PAYMENT key 0"},
		{event("CANCEL_OR_REFUND", "true", func(i *item) { i.action = "refund" }), "refund succeeded OWN PAYMENT key 1000EUR"},
		{event("REFUND", "true"), "refund succeeded OWN PAYMENT key 1000EUR"},
		{event("REFUND", "false", because(strings.Repeat("a", 500))), "refund declined OWN PAYMENT key 1000EUR " + strings.Repeat("a", 64)},
		{event("REFUND_FAILED", "true"), "refund taken_back OWN PAYMENT key 1000EUR refund_failed"},
		{event("REFUNDED_REVERSED", "true"), "refund taken_back OWN PAYMENT key 1000EUR refunded_reversed"},
		{event("EXPIRE", "true"), "authorise lapsed PAYMENT PAYMENT 0 expire"},
		{event("CANCELLATION", "false", because("Authorisation expired")), "void declined OWN PAYMENT key 0 authorisation_expired"},
		{event("CAPTURE", "true", func(i *item) { i.reference = "01234567-89ab-1def-8123-456789abcdef" }), "capture succeeded OWN PAYMENT 1000EUR"},
		{event("CAPTURE_FAILED", "false"), "unrecognised accepted PAYMENT 0 CAPTURE_FAILED"},
		{event("CAPTURE", "maybe"), "unrecognised accepted PAYMENT 0 CAPTURE"},
		{event("CAPTURE", "true", func(i *item) { i.value = 0 }), "unrecognised accepted PAYMENT 0 CAPTURE"},
		{event("CHARGEBACK", "false"), "unrecognised accepted PAYMENT 0 CHARGEBACK"},
		{event("CANCEL_OR_REFUND", "true"), "unrecognised accepted PAYMENT 0 CANCEL_OR_REFUND"},
		{event("AUTHORISATION", "false", ofPayment, because("033899:1111:03/2030")), "unrecognised accepted id 0 AUTHORISATION"},
		{event("AUTHORISATION_ADJUSTMENT", "true"), "increase succeeded OWN PAYMENT key 1000EUR"},
		{event("SOMETHING_NEW", "true"), "unrecognised accepted PAYMENT 0 SOMETHING_NEW"},
		{event("AUTHORISATION_ADJUSTMENT", "false", because("Refused")), "increase declined OWN PAYMENT key 1000EUR refused"},
		{event("RECURRING_CONTRACT", "true", func(i *item) { i.reference = paymentID }), "authorise succeeded PAYMENT PAYMENT id 0"},
		{event("RECURRING_CONTRACT", "true"), ""},
		{event("NOTIFICATION_OF_FRAUD", "true"), ""},
		{event("REPORT_AVAILABLE", "true", func(i *item) { i.psp, i.date = "report 1.csv", "" }), ""},
		{event("CAPTURE", "true", func(i *item) { i.account = "another" }), "capture succeeded OWN PAYMENT key 1000EUR another"},
		{event("CAPTURE", "true", func(i *item) { i.original = "" }), ""},
	} {
		notices, err := p.ParseWebhook(nil, delivery(c.event.signed()))
		var got []string
		for _, n := range notices {
			ids := strings.NewReplacer(paymentID, "id", key, "key").Replace(n.PaymentID + n.Key)
			got = strings.Fields(fmt.Sprintf("%s %s %s %s %s %d%s %s", n.Kind, n.Status, n.Ref, n.PaymentRef, ids, n.Amount.Minor, n.Amount.Currency, n.Code+n.Merchant))
			if !n.At.Equal(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)) || n.PaymentID == key || n.Key == paymentID {
				t.Errorf("%+v gave %+v", c.event, n)
			}
		}
		if err != nil || !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%+v gave %v, %v, want %s", c.event, got, err, c.want)
		}
	}
}

func TestAPendingMethodThatTakesDaysOutlastsItsSession(t *testing.T) {
	t.Parallel()
	p := open(t, config())
	pending := event("PENDING", "true", func(i *item) { i.original, i.reference = "", paymentID }).signed()
	for method, slow := range map[string]bool{
		"ach": true, "ach_plaid": true, "directdebit_GB": true, "eft_directdebit_CA": true, "sepadirectdebit_amazonpay": true,
		"bankTransfer": true, "bankTransfer_IBAN": true, "boletobancario_santander": true, "primeiropay_boleto": true,
		"doku": true, "doku_alfamart": true, "dragonpay_otc_banking": true, "econtext": true, "econtext_stores": true,
		"fawry": true, "konbini": true, "multibanco": true, "oxxo": true,
		"ideal": false, "paypal": false, "mealVoucher_FR": false, "visa": false,
	} {
		notices, err := p.ParseWebhook(nil, delivery(strings.Replace(pending, `"eventCode"`, `"paymentMethod":"`+method+`","eventCode"`, 1)))
		if heard := len(notices) == 1 && notices[0].Slow; err != nil || heard != slow {
			t.Errorf("%s gave %+v, %v", method, notices, err)
		}
	}
}

func TestAPaidVoucherIsNotTakenForAHold(t *testing.T) {
	t.Parallel()
	p := open(t, config())
	paid := event("AUTHORISATION", "true", func(i *item) { i.original, i.reference = "", paymentID }).signed()
	for method, captured := range map[string]bool{
		"multibanco": true, "boletobancario_santander": true, "oxxo": true, "econtext_stores": true, "doku_alfamart": true,
		"pix": true, "trustly": true, "paybybank": true, "wechatpayQR": true,
		"paybybank_AIS_DD": false, "bankTransfer_IBAN": false, "ach": false, "klarna": false, "visa": false,
	} {
		notices, err := p.ParseWebhook(nil, delivery(strings.Replace(paid, `"eventCode"`, `"paymentMethod":"`+method+`","eventCode"`, 1)))
		if err != nil || len(notices) != 1 || notices[0].Captured != captured {
			t.Errorf("%s gave %+v, %v", method, notices, err)
		}
	}
}

func TestASEPADebitIsAHoldOnlyWhereItIsCapturedByHand(t *testing.T) {
	t.Parallel()
	paid := event("AUTHORISATION", "true", func(i *item) { i.original, i.reference = "", paymentID }).signed()
	paid = strings.Replace(paid, `"eventCode"`, `"paymentMethod":"sepadirectdebit","eventCode"`, 1)
	for _, manual := range []bool{false, true} {
		cfg := config()
		cfg.ManualSEPACapture = manual
		notices, err := open(t, cfg).ParseWebhook(nil, delivery(paid))
		if err != nil || len(notices) != 1 || notices[0].Captured == manual {
			t.Errorf("ManualSEPACapture %t gave %+v, %v", manual, notices, err)
		}
	}
}

func TestDeliveries(t *testing.T) {
	t.Parallel()
	good := event("CAPTURE", "true")
	p := open(t, config())
	if notices, err := p.ParseWebhook(nil, delivery(good.signed(), good.signed())); err != nil || len(notices) != 2 {
		t.Errorf("two events gave %v, %v", notices, err)
	}
	live, keyless := config(), config()
	live.Live, keyless.WebhookSecrets = true, nil
	if notices, err := open(t, live).ParseWebhook(nil, delivery(good.signed())); err != nil || len(notices) > 0 {
		t.Errorf("a test event gave a live adapter %v, %v", notices, err)
	}
	if _, err := open(t, keyless).ParseWebhook(nil, delivery(good.signed())); !errors.Is(err, provider.ErrSignature) {
		t.Errorf("with no HMAC key, got %v", err)
	}
	if notices, err := p.ParseWebhook(nil, delivery(good.signed(), good.signedAs(""))); !errors.Is(err, provider.ErrSignature) || len(notices) > 0 {
		t.Errorf("an unsigned event behind a signed one gave %v, %v", notices, err)
	}
	for _, body := range [][]byte{
		[]byte(`{"notificationItems":[` + good.signed() + `]}`),
		delivery(event("CAPTURE", "true", func(i *item) { i.date = "yesterday" }).signed()),
		delivery(event("CAPTURE", "true", func(i *item) { i.psp = "" }).signed()),
	} {
		if notices, err := p.ParseWebhook(nil, body); err != nil || len(notices) != 1 || notices[0].Kind != provider.Unrecognised {
			t.Errorf("%s gave %v, %v, want it unrecognised", body, notices, err)
		}
	}
	unquoted := strings.NewReplacer(`"success":"true"`, `"success":true`, `"value":1000`, `"value":"1000"`).Replace(good.signed())
	if notices, err := p.ParseWebhook(nil, delivery(unquoted)); err != nil || len(notices) != 1 || notices[0].Amount != ten {
		t.Errorf("%s gave %v, %v", unquoted, notices, err)
	}
	for _, body := range [][]byte{nil, []byte("eventCode=CAPTURE"), delivery()} {
		if _, err := p.ParseWebhook(nil, body); err == nil || errors.Is(err, provider.ErrSignature) {
			t.Errorf("%s gave %v, want it called malformed", body, err)
		}
	}
}

func TestDisputeEvents(t *testing.T) {
	t.Parallel()
	ofPayment := func(i *item) { i.psp, i.original, i.reference = "PAYMENT", "", paymentID }
	p := open(t, config())
	for _, c := range []struct {
		event       item
		extra, want string // The dispute's ref, status and movements, and the payment's ref.
	}{
		{event("REQUEST_FOR_INFORMATION", "true"), "", "OWN inquiry PAYMENT"},
		{event("REQUEST_FOR_INFORMATION", "true"), `"disputeStatus":"Expired",`, "OWN closed PAYMENT"},
		{event("INFORMATION_SUPPLIED", "true"), `"disputeStatus":"Responded",`, "OWN inquiry PAYMENT"},
		{event("NOTIFICATION_OF_CHARGEBACK", "true"), "", "OWN needs_response PAYMENT"},
		{event("NOTIFICATION_OF_CHARGEBACK", "true"), `"defendable":"false","autoDefended":"true",`, "OWN under_review PAYMENT"},
		{event("CHARGEBACK", "true"), "", "OWN needs_response CHARGEBACK:OWN=1000 PAYMENT"},
		{event("CHARGEBACK", "true"), `"defendable":"false",`, "OWN lost CHARGEBACK:OWN=1000 PAYMENT"},
		{event("CHARGEBACK_REVERSED", "true"), "", "OWN under_review CHARGEBACK_REVERSED:OWN=-1000 PAYMENT"},
		{event("CHARGEBACK_REVERSED", "true", ofPayment), "", "under_review CHARGEBACK_REVERSED:PAYMENT:1000=-1000"},
		{event("CHARGEBACK", "true", func(i *item) { i.psp = "PAYMENT" }), "", "needs_response CHARGEBACK:PAYMENT:1000=1000 PAYMENT"},
		{event("SECOND_CHARGEBACK", "true", ofPayment), `"disputeStatus":"Pending",`, "lost SECOND_CHARGEBACK:PAYMENT:1000=1000"},
		{event("PREARBITRATION_ISSUER_WITHDRAWN", "true"), "", "OWN under_review PAYMENT"},
		{event("PREARBITRATION_LOST", "true"), "", "OWN lost PAYMENT"},
		{event("SCHEME_ARBITRATION_WON", "true"), "", "OWN won PAYMENT"},
	} {
		body := strings.Replace(c.event.signed(), `"additionalData":{`, `"additionalData":{`+c.extra, 1)
		notices, err := p.ParseWebhook(nil, delivery(body))
		if err != nil || len(notices) != 1 || notices[0].Dispute == nil {
			t.Fatalf("%s gave %v, %v", body, notices, err)
		}
		d := notices[0].Dispute
		got := d.Ref + " " + string(d.Status)
		for _, m := range d.Movements {
			got += fmt.Sprintf(" %s=%d", m.ID, m.Amount.Minor)
		}
		if got = strings.TrimSpace(got + " " + notices[0].PaymentRef); got != c.want {
			t.Errorf("%s with %s gave %s, want %s", c.event.code, c.extra, got, c.want)
		}
	}
}

// checkAsRequest gives text as a method, as Drop-in's state and as options. A refusal
// must name its field and repeat no card number, and a card number must be refused.
func checkAsRequest(t *testing.T, p *adyen.Provider, text []byte) {
	t.Helper()
	for _, req := range []provider.Request{{Method: string(text)}, {Method: adyen.DropIn(text)}, {Method: "test:approved", Options: text}} {
		req.Kind, req.Key, req.PaymentID, req.Amount, req.Customer = provider.Authorise, key, paymentID, ten, "c-1"
		err := p.Check(req)
		refusal, isRefusal := errors.AsType[*provider.InvalidError](err)
		switch {
		case err == nil && redact.IsCardNumber(req.Method):
			t.Fatalf("%q is taken as a method", req.Method)
		case err != nil && (!isRefusal || refusal.Field == "" || redact.HasCardNumber(err.Error())):
			t.Fatalf("%q is refused with %v", text, err)
		}
	}
}

// The fuzzer cannot sign, so it gets both raw bodies and fields that are signed for it.
// The body also stands for the other text that a stranger writes: see checkAsRequest.
func FuzzParseWebhook(f *testing.F) {
	genuine := event("CAPTURE", "true")
	f.Add(delivery(genuine.signed()), "CAPTURE", "false", "OWN", paymentID, "ISK", "4111111111111111", int64(1050))
	f.Add([]byte(`{"notificationItems":[null]}`), "EXPIRE", "true", "P", key, "IDR", "", int64(1)<<62)
	for _, text := range []string{
		`{"paymentMethod":{"type":"scheme","encryptedCardNumber":"eyJa","holderName":"A"},"riskData":{"clientData":"a"}}`,
		"encrypted:eyJa,eyJb,eyJc,eyJd", "stored:8415718415172200,eyJa", "4111111111111111", "4111_1111_1111_1111",
		`{"lineItems":[{"id":"1"}],"channel":"Web"}`,
	} {
		f.Add([]byte(text), "REFUND", "true", "P", key, "EUR", "", int64(1))
	}
	p := open(f, config())
	code := regexp.MustCompile(`^[A-Za-z_]{0,64}$`)
	f.Fuzz(func(t *testing.T, body []byte, eventCode, success, psp, reference, currency, reason string, value int64) {
		checkAsRequest(t, p, body)
		notices, _ := p.ParseWebhook(nil, body)
		for _, n := range notices {
			asSigned := n.Kind == provider.Capture && n.Status == provider.Succeeded && n.Ref == "OWN" && n.Amount == ten
			if !asSigned && n.Kind != provider.Unrecognised {
				t.Fatalf("a body that nobody signed gave %+v", n)
			}
		}
		notices, err := p.ParseWebhook(nil, delivery(event(eventCode, success, func(i *item) {
			i.psp, i.reference, i.currency, i.reason, i.value = psp, reference, currency, reason, value
		}).signed()))
		for _, n := range notices {
			_, known := money.Digits(n.Amount.Currency)
			stored, marshalErr := json.Marshal(n)
			if err != nil || marshalErr != nil || len(stored) > 1024 || !code.MatchString(n.Code) || n.PaymentRef == "" ||
				!known && n.Amount != (money.Amount{}) && n.Amount.Currency != "XXX" {
				t.Fatalf("got %+v, %v", n, err)
			}
		}
	})
}
