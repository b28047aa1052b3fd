package transport_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/internal/transport"
)

func post(t *testing.T, client *http.Client, url, body string) (int, *provider.Error) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Idempotency-Key", "k")
	resp, err := client.Do(req)
	if err != nil {
		return 0, transport.Classify(err)
	}
	_ = resp.Body.Close()
	return resp.StatusCode, nil
}

func TestSendsOnceAndSaysWhetherItMayHaveArrived(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"", "amount=1"} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			calls.Add(1)
			switch r.URL.Path {
			case "/moved":
				http.Redirect(w, r, "/", http.StatusFound)
			case "/drop":
				panic(http.ErrAbortHandler)
			case "/huge":
				_, _ = w.Write(make([]byte, transport.MaxReplyBytes+1))
			}
		}))
		client := transport.NewClient(nil)
		if status, err := post(t, client, server.URL+"/moved", body); status != http.StatusFound {
			t.Errorf("redirect: got %d, %v", status, err)
		}
		// The connection is now a reused one, on which net/http would resend.
		for _, path := range []string{"/drop", "/huge"} {
			if _, err := post(t, client, server.URL+path, body); err == nil || err.Class != provider.Unknown {
				t.Errorf("%s: got %v", path, err)
			}
		}
		if calls.Load() != 3 {
			t.Errorf("3 calls with body %q made %d requests", body, calls.Load())
		}
		server.Close()
		_, err := post(t, transport.NewClient(nil), strings.Replace(server.URL, "//", "//canary:canary@", 1), body)
		if err == nil || err.Class != provider.NotSent || strings.Contains(err.Error(), "canary") {
			t.Errorf("closed port: got %v", err)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestUsersClientCannotResend(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		var calls atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if calls.Add(1); r.URL.Path == "/moved" {
				http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
			}
		}))
		server.EnableHTTP2 = http2
		server.StartTLS()
		plain := server.Client()
		retrying := roundTripper(func(req *http.Request) (resp *http.Response, err error) {
			body, _ := io.ReadAll(req.Body)
			for range 3 {
				again := req.Clone(req.Context())
				again.Body = io.NopCloser(strings.NewReader(string(body)))
				if resp, err = plain.Transport.RoundTrip(again); err == nil {
					_ = resp.Body.Close()
				}
			}
			return resp, err
		})
		if status, err := post(t, transport.NewClient(plain), server.URL+"/moved", "a=1"); status != http.StatusTemporaryRedirect {
			t.Errorf("redirect: got %d, %v", status, err)
		}
		const posts = 20
		for range posts {
			_, err := post(t, transport.NewClient(&http.Client{Transport: retrying}), server.URL, "a=1")
			if err == nil || err.Class != provider.Unknown || !strings.Contains(err.Message, "retries") {
				t.Errorf("with retries: got %v", err)
			}
		}
		if server.Close(); calls.Load() != 1+posts {
			t.Errorf("%d calls made %d requests", 1+posts, calls.Load())
		}
		// A pooled connection may not have seen the close yet, and a request on it is rightly unknown.
		unpooled := &http.Client{Transport: &http.Transport{ForceAttemptHTTP2: http2}}
		if _, err := post(t, transport.NewClient(unpooled), server.URL, "a=1"); err == nil || err.Class != provider.NotSent {
			t.Errorf("closed port: got %v", err)
		}
	}
	opaque := roundTripper(func(*http.Request) (*http.Response, error) { return nil, io.EOF })
	if _, err := post(t, transport.NewClient(&http.Client{Transport: opaque}), "http://unused.invalid", ""); err.Class != provider.Unknown {
		t.Errorf("a transport that tells nothing of its connections: got %v", err)
	}
}

func TestRetryAfter(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]time.Duration{
		"": 0, "-1": 0, "soon": 0, "7": 7 * time.Second, "999999": time.Hour,
		"Mon, 01 Jan 2001 00:00:00 GMT": 0, "Fri, 01 Jan 2100 00:00:00 GMT": time.Hour,
	} {
		if got := transport.RetryAfter(http.Header{"Retry-After": {value}}); got != want {
			t.Errorf("%q: got %v, want %v", value, got, want)
		}
	}
}
