package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/httpapi/client"
)

// fixed gives every request the same reply, with no socket, so that waits can
// be read off a fake clock.
type fixed struct {
	status int
	header http.Header
	body   string
	sent   []time.Time
}

func (f *fixed) RoundTrip(*http.Request) (*http.Response, error) {
	f.sent = append(f.sent, time.Now())
	return &http.Response{StatusCode: f.status, Header: f.header, Body: io.NopCloser(strings.NewReader(f.body))}, nil
}

func (f *fixed) pay(ctx context.Context, t *testing.T) *engine.Error {
	t.Helper()
	p, err := connect(t, client.Config{BaseURL: "http://127.0.0.1", APIKey: "k", Transport: f}).Pay(ctx, paying("k", "m"))
	details, ok := errors.AsType[*engine.Error](err)
	if p != nil || !ok || !errors.Is(err, engine.ErrUnavailable) {
		t.Fatalf("%d %s gave %v, %v", f.status, f.body, p, err)
	}
	return details
}

func TestBackoffGrowsWithJitterAfterRetryAfter(t *testing.T) {
	t.Parallel()
	for header, floor := range map[string]time.Duration{"": 0, "7": 7 * time.Second, "soon": 0} {
		synctest.Test(t, func(t *testing.T) {
			server := &fixed{status: http.StatusServiceUnavailable, header: http.Header{"Retry-After": {header}}}
			if err := server.pay(t.Context(), t); err.RetryAfter != floor || len(server.sent) != 8 {
				t.Fatalf("%d tries, and RetryAfter %v", len(server.sent), err.RetryAfter)
			}
			var waits []time.Duration
			for i, at := range server.sent[1:] {
				wait, most := at.Sub(server.sent[i])-floor, min(200*time.Millisecond<<i, 5*time.Second)
				if waits = append(waits, wait); wait > most || wait < most*3/4 {
					t.Errorf("wait %d is %v beyond Retry-After %q", i, wait, header)
				}
			}
			if waits[5] == waits[6] {
				t.Error("no jitter")
			}
		})
	}
}

func TestWaitingEndsWithTheContextOrALongRetryAfter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		err := (&fixed{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"30"}}}).pay(ctx, t)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		server := &fixed{status: http.StatusServiceUnavailable, header: http.Header{"Retry-After": {time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)}}}
		if err := server.pay(t.Context(), t); err.RetryAfter != time.Hour || len(server.sent) != 1 {
			t.Errorf("%d tries, and RetryAfter %v", len(server.sent), err.RetryAfter)
		}
	})
}

func TestAnotherServersReplyIsNeverAnAnswer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for server, tries := range map[*fixed]int{
			{status: http.StatusOK, body: `{"id":"pay_1"}`}:                           1,
			{status: http.StatusCreated, body: `{}`}:                                  8,
			{status: http.StatusAccepted, body: `<html>`}:                             8,
			{status: http.StatusPaymentRequired, body: `{"code":"declined"}`}:         1,
			{status: http.StatusNotFound}:                                             1,
			{status: http.StatusFound, header: http.Header{"Location": {"/sign-in"}}}: 1,
		} {
			if _ = server.pay(t.Context(), t); len(server.sent) != tries {
				t.Errorf("%d %s was sent %d times, want %d", server.status, server.body, len(server.sent), tries)
			}
		}
	})
}

func TestAnotherServersProblemIsFitToLog(t *testing.T) {
	t.Parallel()
	server := &fixed{
		status: http.StatusForbidden, header: http.Header{"Content-Type": {"application/problem+json"}},
		body: `{"detail":"\u001b[2J\nrefused Bearer payonce_hunter2 ` + strings.Repeat("x", 1<<20) + `"}`,
	}
	text := server.pay(t.Context(), t).Error()
	if len(text) > 1000 || strings.ContainsAny(text, "\x1b\n") || strings.Contains(text, "hunter2") || !strings.Contains(text, "refused") {
		t.Errorf("the error has %d bytes: %.200q", len(text), text)
	}
}
