package httpapi_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/payonce/payonce/httpapi/internal/wire"
)

const card = "4242424242424242"

// badBodies gives the field that each is refused for.
var badBodies = map[string]string{
	strings.Replace(visa, "5000", "50.5", 1):                             "amount",
	strings.Replace(visa, "5000", "50.00", 1):                            "amount",
	strings.Replace(visa, "5000", "5e3", 1):                              "amount",
	strings.Replace(visa, "5000", `"`+card+`"`, 1):                       "amount",
	strings.Replace(visa, "5000", "99999999999999999999", 1):             "amount",
	strings.Replace(visa, "5000", "-1", 1):                               "amount",
	strings.Replace(visa, "5000", "null", 1):                             "amount",
	strings.Replace(visa, "USD", "dollars", 1):                           "currency",
	paying("pm_card_visa", `"amount":1`):                                 "amount",
	paying("pm_card_visa", `"\u0061mount":1`):                            "amount",
	paying("pm_card_visa", `"Amount":1`):                                 "Amount",
	paying("pm_card_visa", `"authorize_only":true`):                      "authorize_only",
	paying("pm_card_visa", `"account":"shop-2"`):                         "account",
	paying("pm_card_visa", `"authorise_only":"true"`):                    "authorise_only",
	paying("pm_card_visa", `"order":8841`):                               "order",
	paying("pm_card_visa", "\"order\":\"\xff\""):                         "order",
	paying("pm_card_visa", `"order":"\ud800"`):                           "order",
	paying("pm_card_visa", `"order":"\u0000"`):                           "order",
	paying("pm_card_visa", `"not_after":"tomorrow"`):                     "not_after",
	paying("pm_card_visa", `"metadata":[]`):                              "metadata",
	paying("pm_card_visa", `"metadata":{"a":1}`):                         "metadata",
	paying("pm_card_visa", `"metadata":{"a":"1","a":"2"}`):               "metadata",
	paying("pm_card_visa", `"provider":"none"`):                          "provider",
	paying("pm_card_visa", `"collect":"hosted"`):                         "collect",
	paying("", `"collect":"page"`):                                       "collect",
	paying("", `"collect":true`):                                         "collect",
	paying("pm_card_visa", `"not_before":"soon"`):                        "not_before",
	paying("pm_card_visa", `"shopper":"me"`):                             "shopper",
	paying("pm_card_visa", `"shopper":{"name":"`+card+`"}`):              "shopper",
	paying("pm_card_visa", `"shopper":{"mail":"a"}`):                     "shopper.mail",
	paying("pm_card_visa", `"shopper":{"browser":{"color_depth":"24"}}`): "shopper.browser.color_depth",
	paying(card):         "payment_method",
	"":                   "payment_method",
	visa + visa:          "body",
	visa[:len(visa)-1]:   "body",
	"[" + visa + "]":     "body",
	"null":               "body",
	"amount=5000&usd=ok": "body",
}

func TestBadRequestsNameTheFieldAndRecordNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, options{})
	for body, field := range badBodies {
		got := s.post(payments, "k", body).want(400, "invalid_request").has("fields.0", field)
		if !strings.HasPrefix(got.at("detail"), field+" ") || strings.HasSuffix(got.at("detail"), " ") || strings.Contains(got.text, card) {
			t.Errorf("%q: %s", body, got.text)
		}
	}
	if got := s.post(payments, "k", paying("pm", `"`+card+`":1`)).want(400, "invalid_request"); strings.Contains(got.text, card) {
		t.Errorf("a card number is repeated: %s", got.text)
	}
	s.post(payments+"?authorise_only=true", "k", visa).want(400, "invalid_request").has("fields.0", "query")
	for _, keys := range [][]string{nil, {""}, {`""`}, {`" "`}, {"a", "a"}, {`"a`}, {`"a";b=1`}, {`"a\b"`}, {"\xff"}, {"a\tb"}, {strings.Repeat("k", 256)}} {
		s.send(http.MethodPost, payments, s.header(keys...), visa).want(400, "invalid_request").has("fields.0", "Idempotency-Key")
	}
	s.post(payments, "k", visa+strings.Repeat(" ", 1<<20)).want(413, "body_too_large")
	s.get(payments).has("data", "[]")
	if n := s.eng.Sandbox.RequestCount(); n != 0 {
		t.Errorf("the provider got %d calls", n)
	}
	s.post(payments, `"a \"b\" \\ é"`, visa).want(201, "").has("key", `a "b" \ é`)
}

func TestLargestRequestFitsEscaped(t *testing.T) {
	t.Parallel()
	escaped := func(n int) string { return strings.Repeat(`\u0061`, n) }
	var pairs []string
	for i := range 50 {
		pairs = append(pairs, fmt.Sprintf(`"%s%02d":"%s"`, escaped(158), i, escaped(2000)))
	}
	body := paying(escaped(16<<10), `"description":"`+escaped(4000)+`"`, `"metadata":{`+strings.Join(pairs, ",")+`}`)
	newShop(t, options{}).post(payments, "k", body).want(402, "declined") // it reached the provider
}

func TestNullInMetadataIsAPairLeftOut(t *testing.T) {
	t.Parallel()
	s := newShop(t, options{})
	first := s.post(payments, "k", paying("pm_card_visa", `"metadata":{"a":null,"b":""}`)).want(201, "")
	if !strings.Contains(first.text, `"metadata":{"b":""}`) {
		t.Error(first.text)
	}
	s.post(payments, "k", paying("pm_card_visa", `"metadata":{"b":""}`)).want(201, "").has("id", first.at("id"))
	s.post(payments, "k", paying("pm_card_visa", `"metadata":{"a":"","b":""}`)).want(422, "key_reused")
}

func TestAnswerOutlivesTheServersWriteTimeout(t *testing.T) {
	t.Parallel()
	s := newShop(t, options{})
	s.server = httptest.NewUnstartedServer(s.handler)
	s.server.Config.WriteTimeout = time.Nanosecond
	s.server.Start()
	defer s.server.Close()
	s.post(payments, "k", visa).want(201, "")
}

// hurried brings read deadlines forward to now, so that no test waits for one.
type hurried struct{ http.ResponseWriter }

func (w hurried) SetReadDeadline(at time.Time) error {
	if !at.IsZero() {
		at = time.Now()
	}
	return http.NewResponseController(w.ResponseWriter).SetReadDeadline(at)
}

func TestStalledBodyTimesOutOnAServerWithoutLimits(t *testing.T) {
	t.Parallel()
	s := newShop(t, options{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(hurried{w}, r) }))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	fmt.Fprint(conn, "POST /webhooks/sandbox HTTP/1.1\r\nHost: shop\r\nContent-Length: 100\r\n\r\n{")
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusRequestTimeout {
		t.Errorf("got %s", resp.Status)
	}
}

// serve skips the socket, for requests that no HTTP client would send.
func (s *shop) serve(t *testing.T, path, key string, body io.Reader) reply {
	t.Helper()
	return s.serveRequest(t, httptest.NewRequest(http.MethodPost, path, body), key)
}

func (s *shop) serveRequest(t *testing.T, r *http.Request, keys ...string) reply {
	t.Helper()
	w := httptest.NewRecorder()
	r.Header = s.header(keys...)
	s.handler.ServeHTTP(w, r)
	got := reply{t: t, status: w.Code, header: w.Header(), text: w.Body.String()}
	if err := s.contract.check(r, "", got); err != nil {
		t.Fatalf("%v\n%d %s", err, got.status, got.text)
	}
	return got
}

func TestBodiesOfUnstatedLength(t *testing.T) {
	t.Parallel()
	s := newShop(t, options{})
	s.serve(t, payments, "k", io.MultiReader(strings.NewReader(visa+strings.Repeat(" ", 1<<20)))).want(413, "body_too_large")
	s.serve(t, payments, "k", io.MultiReader(strings.NewReader(visa), iotest.ErrReader(io.ErrUnexpectedEOF))).want(408, "request_timeout")
	s.get(payments).has("data", "[]")
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	t.Parallel()
	s := newShop(t, options{})
	r, _ := http.NewRequest(http.MethodGet, s.server.URL+payments, nil)
	r.Header.Set("Padding", strings.Repeat("x", 40<<10))
	resp, err := s.server.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("got %s", resp.Status)
	}
}

// FuzzBody wants an answer in the contract, never a 503; no call to the
// provider for a refusal; and the same bytes again for a finished key. The
// routes after those of a POST take the text as the query of a list.
func FuzzBody(f *testing.F) {
	for body := range badBodies {
		f.Add(uint8(0), body)
	}
	f.Add(uint8(0), paying("pm_card_visa", everything))
	f.Add(uint8(1), `{"amount":1,"currency":"USD","keep_open":true}`)
	f.Add(uint8(2), `{"all":true}`)
	f.Add(uint8(3), `{}`)
	f.Add(uint8(4), `{"return_query":"a=b"}`)
	f.Add(uint8(5), `{"amount":6000,"currency":"USD"}`)
	s := newShop(f, options{})
	held := s.post(payments, "held", paying("pm_card_visa", hold, `"multi_capture":true`))
	paths := []string{payments, held.path("/capture"), held.path("/refund"), held.path("/void"), held.path("/sync"), held.path("/increase")}
	posts, id := len(paths), held.at("id")
	paths = append(paths, payments, "/v1/events")
	for _, query := range []string{
		"search=" + id, "search=evt_" + id[len("pay_"):] + "_1", "search=0a1b2c3d-0000-4000-8000-00000000000a", "key=held", "order=1",
		"amount=10..50.00+USD&state=authorised&limit=1", "since=2026-03-01&until=2126-03-01T00:00:00%2B01:00",
		"metadata=a=b&customer=c&last4=4242&refunded=true&provider=sandbox", "currency=usd&min_minor=1&max_minor=9&cursor=a",
	} {
		f.Add(uint8(posts), query)
	}
	f.Add(uint8(posts+1), "payment_id="+id+"&limit=1")
	f.Add(uint8(posts+1), "cursor=1-1&since=2026-03-01T00:00:00Z&until=2126-03-01T00:00:00Z")
	var keys atomic.Int64
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		at := int(route) % len(paths)
		path, key, calls := paths[at], fmt.Sprint(keys.Add(1)), s.eng.Sandbox.RequestCount()
		if at >= posts {
			r := httptest.NewRequest(http.MethodGet, path, nil)
			r.URL.RawQuery = body
			got := s.serveRequest(t, r)
			isRefused := got.status == http.StatusBadRequest && got.at("fields") != ""
			if !isRefused && got.status != http.StatusOK && got.status != http.StatusNotFound || s.eng.Sandbox.RequestCount() != calls {
				t.Fatalf("neither an answer nor a refusal of a field, or the provider was called: %s", got.text)
			}
			return
		}
		switch got := s.serve(t, path, key, strings.NewReader(body)); got.status {
		case http.StatusServiceUnavailable:
			t.Fatal(got.text)
		case http.StatusBadRequest:
			if got.at("fields") == "" || s.eng.Sandbox.RequestCount() != calls {
				t.Fatalf("no field is named, or the provider was called: %s", got.text)
			}
		case http.StatusCreated, http.StatusPaymentRequired:
			if again := s.serve(t, path, key, strings.NewReader(body)); again.text != got.text {
				t.Fatalf("first\n%sthen\n%s", got.text, again.text)
			}
		}
	})
}

// FuzzKeyHeader wants one bare and one quoted spelling per key, so that no two
// intents can fall under the same one.
func FuzzKeyHeader(f *testing.F) {
	for _, seed := range []string{"k", `"k"`, `"a\"b\\"`, `"a`, `"a"b`, `"\`, `a"`, "é", "\xff", "\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		key, err := wire.ParseKey(value)
		if err != nil {
			return
		}
		quoted := wire.QuoteKey(key)
		if again, err := wire.ParseKey(quoted); again != key || err != nil || value != key && value != quoted {
			t.Fatalf("%q is the key %q, which is quoted as %q and read back as %q, %v", value, key, quoted, again, err)
		}
	})
}
