package payment_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
)

func TestUntrustworthyReplyIsAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	for name, outcome := range map[string]provider.Outcome{
		"an unknown status":  {Status: "settled"},
		"absent, of a send":  {Status: provider.Absent},
		"a long reference":   {Status: provider.Succeeded, Ref: strings.Repeat("r", payment.MaxID+1)},
		"a NUL byte":         {Status: provider.Succeeded, Ref: "a\x00"},
		"a bad encoding":     {Status: provider.Succeeded, Ref: "\xff"},
		"a negative amount":  {Status: provider.Succeeded, Amount: money.Amount{Minor: -1, Currency: "USD"}},
		"an enormous amount": {Status: provider.Succeeded, Amount: money.Amount{Minor: math.MaxInt64, Currency: "USD"}},
	} {
		if reply := payment.NewReply(payment.CallSend, outcome, nil); reply.Failure == nil || reply.Failure.Class != provider.Unknown {
			t.Errorf("%s gives %+v", name, reply)
		}
	}
	failure := payment.NewReply(payment.CallSend, provider.Outcome{}, &provider.Error{Class: "newer", RetryAfter: 48 * time.Hour}).Failure
	if failure.Class != provider.Unknown || failure.RetryAfter != time.Hour {
		t.Errorf("an odd error gives %+v", failure)
	}
}

func TestReplyIsMadeFitToStore(t *testing.T) {
	t.Parallel()
	outcome := provider.Outcome{Status: provider.Succeeded, Amount: money.Amount{Minor: 5}, HoldUntil: start.AddDate(9000, 0, 0)}
	if reply := payment.NewReply(payment.CallSend, outcome, nil); reply.Amount.Currency != "XXX" || !reply.HoldUntil.IsZero() {
		t.Errorf("got %+v", reply)
	}
}

func TestTroubleFindsTheCallInTheProvidersLog(t *testing.T) {
	t.Parallel()
	declined := provider.Outcome{Status: provider.Declined, Code: "bad", Param: "amount", RequestID: "req_1", Advice: provider.FixRequest}
	for want, reply := range map[string]*payment.Reply{
		"declined: bad (refused), parameter amount, request req_1": payment.NewReply(payment.CallSend, declined, nil),
		"no reply (unknown)": payment.NewReply(payment.CallSend, provider.Outcome{}, errors.New("no reply")),
		"":                   payment.NewReply(payment.CallSend, provider.Outcome{Status: provider.Declined, Advice: provider.NewMethod}, nil),
	} {
		if got := reply.Trouble(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUnusableNoticeIsRefused(t *testing.T) {
	t.Parallel()
	succeeded := provider.Outcome{Status: provider.Succeeded}
	for problem, n := range map[string]provider.Notice{
		"unknown kind":      {Kind: "payout", Outcome: succeeded},
		"unknown status":    {Kind: provider.Refund},
		"outside the years": {Kind: provider.Refund, Outcome: succeeded, At: start.AddDate(9000, 0, 0)},
		"NUL byte":          {Kind: provider.Refund, Outcome: succeeded, Key: "\x00"},
	} {
		if err := payment.VetNotice(&n).OrNil(); !errors.Is(err, payment.ErrInvalid) || !strings.Contains(err.Error(), problem) {
			t.Errorf("want %q, got %v", problem, err)
		}
	}
	if err := payment.VetNotice(&provider.Notice{Kind: provider.Refund, Outcome: succeeded}).OrNil(); err != nil {
		t.Errorf("a sound notice is refused: %v", err)
	}
}

func TestProvidersLimitsAreBounded(t *testing.T) {
	t.Parallel()
	if _, err := payment.VetInfo(provider.Info{LandsWithin: -1}); err == nil {
		t.Error("a negative limit is accepted")
	}
	info, err := payment.VetInfo(provider.Info{KeyWindow: math.MaxInt64, HoldLimit: time.Hour})
	if err != nil || info.KeyWindow+info.KeyWindow < 0 || info.HoldLimit != time.Hour {
		t.Errorf("got %+v, %v", info, err)
	}
}

func TestNoticeIsKeptForAsLongAsItMayMatter(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		fate      payment.Fate
		age, want time.Duration
	}{
		{payment.NoticeApplied, 0, 0},
		{payment.NoticeListed, 0, 0},
		{payment.NoticeUntried, time.Minute, time.Minute},
		{payment.NoticeUnmatched, 71 * time.Hour, time.Hour},
		{payment.NoticeUnmatched, 73 * time.Hour, 0},
		{payment.NoticeEarly, 1000 * time.Hour, time.Hour},
	} {
		if got := c.fate.RetryIn(c.age, c.age); got != c.want {
			t.Errorf("fate %d at the age of %s is retried in %s, want %s", c.fate, c.age, got, c.want)
		}
	}
	if got := payment.NoticeUnmatched.RetryIn(100*time.Hour, time.Minute); got != time.Hour {
		t.Errorf("after an outage, an unmatched notice is retried in %s", got)
	}
}

func TestPublicIDs(t *testing.T) {
	t.Parallel()
	id := payment.Digest("a", "b")
	if id == payment.Digest("ab", "") {
		t.Error("a digest's parts run together")
	}
	for text, parse := range map[string]func(string) (payment.ID, bool){
		id.PaymentID(): payment.ParsePaymentID, id.RefundID(): payment.ParseRefundID, id.ReviewID(): payment.ParseReviewID,
	} {
		if got, ok := parse(text); !ok || got != id {
			t.Errorf("%s is read as %x", text, got)
		}
		for _, bad := range []string{"evt" + text[3:], text[:len(text)-2], text[:len(text)-1] + "z"} {
			if _, ok := parse(bad); ok {
				t.Errorf("%s is accepted", bad)
			}
		}
	}
	if err := id.Scan(nil); err != nil || id != (payment.ID{}) {
		t.Errorf("null is read as %x, %v", id, err)
	}
}
