package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/states"
)

// events lists a payment's events with what was captured as of each.
func (r *rig) events(paymentID string) string {
	r.t.Helper()
	id, _ := payment.ParsePaymentID(paymentID)
	record, err := driver.Of(r).Store().Load(ctx, id)
	must(r.t, err)
	var list []string
	for _, event := range driver.Events(r, record, 1, record.Version()) {
		list = append(list, fmt.Sprint(event.Type, " ", event.Payment.Captured.Minor))
	}
	return strings.Join(list, ", ")
}

const eventsOfAPayment = "payment.authorised 0, payment.captured 10000, payment.completed 10000"

func TestEveryPathSettlesAlike(t *testing.T) {
	on(t, lookers, func(t *testing.T, r *rig) {
		for actor, settle := range map[string]func(key, id string){
			"api":    func(key, _ string) { r.paid(key) },
			"notice": func(_, _ string) { r.deliver() },
			"recovery": func(_, _ string) {
				r.books.Script(sandbox.Lookup, 1, sandbox.Fault{Failure: sandbox.Outage}) // or Stripe's event log would tell first
				r.sweep()
				r.books.Heal()
			},
			"operator": func(_, id string) {
				_, _, err := r.Retry(ctx, engine.RetryRequest{Operator: oncall, PaymentID: id})
				must(t, err)
			},
		} {
			id := r.crashedPay(provider.Capture, request(actor))
			r.advance(time.Minute)
			settle(actor, id)
			r.wantBooks(id, chargedOnce)
			equal(t, actor+"'s events", r.events(id), eventsOfAPayment)
			steps, err := r.Steps(ctx, "", id)
			must(t, err)
			equal(t, "who completed it", strings.Fields(steps[len(steps)-1].Actor)[0], actor)
		}
		r.wantLedger("capture 10000, capture 10000, capture 10000, capture 10000")
		r.wantOpen()
	})
}

func TestSimultaneousDuplicateNoticesActOnce(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		id := r.crashedPay(provider.Capture, request("k"))
		r.books.Settle()
		notices := r.notices()
		var deliveries []func() (bool, error)
		for range 10 {
			deliveries = append(deliveries, async(func() (bool, error) { return true, r.Notify(ctx, r.psp.Info().Name, notices...) }))
		}
		for _, await := range deliveries {
			must(t, errOf(await()))
		}
		r.converge()
		for i := range notices {
			notices[i].At = notices[i].At.Add(time.Second) // the same facts, reported afresh
		}
		r.notify(notices...)
		r.wantLedger("capture 10000")
		equal(t, "events", r.events(id), eventsOfAPayment)
		r.wantOpen()
	})
}

func TestNoticeThatOvertakesTheReplyUndoesNothing(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		r.books.SetFaults(func(sandbox.Call) sandbox.Fault {
			return sandbox.Fault{After: func(context.Context) { r.deliver() }}
		})
		p, _ := r.Pay(ctx, request("k"))
		r.converge()
		must(t, errOf(r.Pay(ctx, request("k"))))
		r.wantBooks(p.ID, chargedOnce)
		// Recovery's reading of Stripe's events is about no payment.
		calls := slices.DeleteFunc(r.books.Requests(), func(call sandbox.Request) bool { return call.PaymentID == "" })
		equal(t, "provider calls", len(calls), 2)
		r.wantOpen()
	})
}

func TestEarlyNoticeIsKeptAndAStrangersIsHarmless(t *testing.T) {
	on(t, []wire{inProcess}, func(t *testing.T, r *rig) {
		id := r.crashedPay(provider.Authorise, request("k"))
		ref := r.books.History(id)[0].Payment.Ref
		disputed := provider.Notice{
			Kind: provider.Chargeback, PaymentRef: ref, At: time.Now(),
			Outcome: provider.Outcome{Status: provider.Succeeded, Ref: "dp_1", Amount: usd(100)},
		}
		stranger := disputed
		stranger.PaymentRef = "someone else's"
		r.notify(disputed, stranger) // we have yet to learn ref
		r.converge()
		equal(t, "charged back", r.get(id).ChargedBack, usd(100))
		r.advance(4 * day)
		r.sweepFor(2, time.Hour)
		equal(t, "notices still tried", r.text("SELECT count(*) FROM payonce.inbox WHERE due IS NOT NULL"), "0")
		r.wantOpen()
	})
}

func TestAHoldAfterADeclineIsVoided(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		p, err := r.Pay(ctx, withMethod("k", sandbox.MethodDecline))
		wantError(t, err, engine.ErrDeclined)
		must(t, r.books.Revive(p.ID))
		notices := r.notices()
		r.notify(notices...)
		r.notify(notices...)
		r.wantState(p.ID, states.Declined)
		r.converge()
		r.notify(notices...)
		r.wantBooks(p.ID, sandbox.Totals{Holds: 1})
		r.wantOpen()
		r.wantVerified()
	})
}

func TestCaptureTakenBackAndRecaptured(t *testing.T) {
	on(t, []wire{overAdyen, overAdyenEcho}, func(t *testing.T, r *rig) {
		for i, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
			req := request(fmt.Sprint(order))
			p, err := r.Pay(ctx, req)
			wantError(t, err, engine.ErrPending)
			r.notices()
			r.books.Settle()
			ref := r.books.History(p.ID)[1].Operation.Ref
			must(t, r.books.TakeBack(ref))
			must(t, r.books.Recapture(ref))
			notices := r.notices()
			for _, n := range order {
				if r.notify(notices[n]); i == 0 && n == 1 {
					wantError(t, errOf(r.Pay(ctx, req)), engine.ErrReversed)
					r.wantOpen(engine.ReasonCaptureTakenBack)
				}
			}
			r.notify(notices...)
			must(t, errOf(r.Pay(ctx, req)))
			r.wantBooks(p.ID, chargedOnce)
			r.wantOpen()
			if i == 0 {
				r.wantLedger("capture 10000, capture -10000, capture 10000")
				equal(t, "events", r.events(p.ID), eventsOfAPayment+", payment.failed 0, payment.captured 10000, payment.completed 10000")
			}
		}
	})
}

func TestARepeatedCaptureIsNoRecapture(t *testing.T) {
	on(t, []wire{overAdyen}, func(t *testing.T, r *rig) {
		for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 2, 0}, {2, 1, 0}} {
			req := request(fmt.Sprint(order))
			p, err := r.Pay(ctx, req)
			wantError(t, err, engine.ErrPending)
			r.notices()
			r.books.Settle()
			must(t, r.books.TakeBack(r.books.History(p.ID)[1].Operation.Ref))
			notices := r.notices()
			repeat := notices[0]
			repeat.At = notices[1].At.Add(time.Minute)
			notices = append(notices, repeat)
			for _, n := range order {
				r.notify(notices[n])
			}
			wantError(t, errOf(r.Pay(ctx, req)), engine.ErrReversed)
		}
	})
}

func TestOnlyAnOperatorFreesAnOrderAfterATakeback(t *testing.T) {
	on(t, []wire{inProcess, overAdyen}, func(t *testing.T, r *rig) {
		id, again := r.paid("k"), request("k")
		again.Key = "k2"
		ref := r.books.History(id)[1].Operation.Ref
		must(t, r.books.TakeBack(ref))
		r.converge()
		wantError(t, errOf(r.Pay(ctx, again)), engine.ErrOrderTaken)
		must(t, errOf(r.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: id, Resolution: engine.ResolveFreeOrder})))
		must(t, errOf(r.pay(again)))
		r.wantOpen()
		must(t, r.books.Recapture(ref))
		r.deliver()
		r.wantBooks(id, chargedOnce)
		r.wantOpen(engine.ReasonFreedOrderCaptured)
	})
}

func TestRefundTakenBackAndChargebackReversed(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		id := r.paid("k")
		refund, err := r.refund("r", id, 4000)
		must(t, err)
		must(t, r.books.TakeBack(refund.ProviderRef))
		dispute, err := r.books.Chargeback(id, 10000)
		must(t, err)
		notices := r.notices()
		r.notify(notices...)
		wantError(t, errOf(r.refund("r", id, 4000)), engine.ErrReversed)
		wantError(t, errOf(r.refund("r2", id, 1)), engine.ErrWrongState)
		must(t, r.books.Win(dispute))
		r.deliver()
		slices.Reverse(notices)
		r.notify(notices...)
		r.wantBooks(id, chargedOnce)
		r.wantLedger("capture 10000, refund 4000, refund -4000, chargeback 10000, chargeback -10000")
		r.wantOpen()
	})
}

func TestConflictingDuplicateLeavesATrace(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		id := r.paid("k")
		r.notices()
		_, _ = r.Refund(ctx, engine.RefundRequest{Key: "r", PaymentID: id, Amount: usd(5000)})
		r.books.Settle()
		notice := r.notices()[0]
		r.notify(notice)
		notice.Amount.Minor = 4000
		r.notify(notice)
		r.wantLedger("capture 10000, refund 5000")
		r.wantOpen(engine.ReasonConflictingReport)
	})
}

func TestRefundMadeElsewhereIsBooked(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		id := r.paid("k")
		must(t, errOf(r.psp.Send(ctx, provider.Request{
			Kind: provider.Refund, Key: "00000000-0000-4000-8000-000000000000", PaymentID: id, PaymentRef: r.get(id).ProviderRef, Amount: usd(700),
		})))
		r.books.Settle()
		notices := r.notices()
		r.notify(notices...)
		r.notify(notices...)
		r.wantBooks(id, sandbox.Totals{Holds: 1, Captures: 1, Refunds: 1, Captured: 10000, Refunded: 700})
		r.wantOpen()
	})
}

func TestHoldHeardOfByWebhookLearnsItsDeadline(t *testing.T) {
	on(t, lookers, func(t *testing.T, r *rig) {
		r.crash(provider.Authorise, func(e *engine.Engine) { _, _ = e.Authorise(ctx, request("k")) })
		r.converge()
		p, err := r.GetByKey(ctx, "", "k")
		must(t, err)
		equal(t, "days until it lapses", p.HoldUntil.Sub(p.CreatedAt).Round(day), 7*day)
		equal(t, "events", r.events(p.ID), "payment.authorised 0")
		r.advance(8 * day)
		r.sweep()
		r.wantState(p.ID, states.Expired)
	})
}
