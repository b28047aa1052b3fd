package engine_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
)

// said builds a notice that no well-behaved sandbox would send, dated so many hours from now.
func said(id string, kind provider.Kind, status provider.Status, ref string, minor int64, hours int) provider.Notice {
	return provider.Notice{
		Kind: kind, PaymentID: id, At: time.Now().Add(time.Duration(hours) * time.Hour), Outcome: provider.Outcome{Status: status, Ref: ref, Amount: usd(minor)},
	}
}

func (r *rig) refOf(kind provider.Kind) string {
	return r.text("SELECT op_ref FROM payonce.journal WHERE op_ref <> '' AND op_kind = '" + string(kind) + "' ORDER BY payment DESC, version LIMIT 1")
}

func (r *rig) onlyReview() string {
	return "rev_" + r.text("SELECT replace(id::text, '-', '') FROM payonce.reviews")
}

func TestOldSuccessDoesNotReviveARefundFoundToHaveFailed(t *testing.T) {
	on(t, lookers, func(t *testing.T, r *rig) {
		req := engine.RefundRequest{Key: "r", PaymentID: r.paid("k"), Amount: usd(1000)}
		r.notices()
		r.crash(provider.Refund, func(e *engine.Engine) { _, _ = e.Refund(ctx, req) })
		late := r.notices()
		must(t, r.books.TakeBack(late[0].Ref))
		r.advance(25 * time.Hour)
		r.sweep()
		r.notify(late...)
		// Stripe's event log may show the success first, which is then booked and taken back.
		if _, err := r.Refund(ctx, req); !errors.Is(err, engine.ErrDeclined) {
			wantError(t, err, engine.ErrReversed)
		}
		r.wantBooks(req.PaymentID, chargedOnce)
		r.wantOpen()
	})
}

func TestUnsentRefundIsWithdrawnAfterAChargeback(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		id := r.paid("k")
		r.books.Script(provider.Refund, 1, sandbox.Fault{Failure: sandbox.Throttled, RetryAfter: time.Minute})
		wantError(t, errOf(r.refund("r", id, 10000)), engine.ErrPending)
		must(t, errOf(r.books.Chargeback(id, 10000)))
		r.converge()
		wantError(t, errOf(r.refund("r", id, 10000)), engine.ErrReversed)
		r.wantBooks(id, sandbox.Totals{Holds: 1, Captures: 1, Captured: 10000, ChargedBack: 10000})
	})
}

func TestReviewSurvivesAFailureBetweenItAndItsEntry(t *testing.T) {
	on(t, []wire{overAdyen}, func(t *testing.T, r *rig) {
		id := r.paid("k")
		r.notify(said(id, provider.Capture, provider.TakenBack, r.refOf(provider.Capture), 10000, 1))
		must(t, r.resolve(id, engine.ResolveFreeOrder))
		r.exec("ALTER TABLE payonce.reviews ADD CONSTRAINT broken CHECK (false)")
		r.notify(said(id, provider.Capture, provider.Succeeded, r.refOf(provider.Capture), 10000, 2))
		r.exec("ALTER TABLE payonce.reviews DROP CONSTRAINT broken")
		r.converge()
		r.wantOpen(engine.ReasonFreedOrderCaptured)
	})
}

func TestReviewEndsWithItsNoticeThoughTheFirstDeliveryFailed(t *testing.T) {
	on(t, []wire{overAdyen}, func(t *testing.T, r *rig) {
		id := r.paid("k")
		refundFailed := said(id, provider.Refund, provider.TakenBack, "first", 10000, 0)
		second := said(id, provider.Refund, provider.Succeeded, "second", 10000, 0)
		r.notify(said(id, provider.Refund, provider.Succeeded, "first", 10000, 0))

		// The inbox fails from the moment that the review is open, as if the process had died there.
		r.exec(`CREATE FUNCTION payonce.reviewed() RETURNS boolean LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM payonce.reviews)';
			ALTER TABLE payonce.inbox ADD CONSTRAINT broken CHECK (NOT payonce.reviewed())`)
		if r.Notify(ctx, r.psp.Info().Name, second) == nil {
			t.Fatal("the delivery succeeded")
		}
		r.wantOpen(engine.ReasonUnrecordedOperation)
		r.exec("ALTER TABLE payonce.inbox DROP CONSTRAINT broken")

		r.notify(refundFailed, second)
		r.converge()
		equal(t, "refunded", r.get(id).Refunded, usd(10000))
		r.wantOpen()
	})
}

func TestAuthorisationFromAfterTheReleaseIsVoidedOrListed(t *testing.T) {
	on(t, []wire{overAdyen}, func(t *testing.T, r *rig) {
		for _, sequence := range []string{"lapse first", "void first", "void last"} {
			p, _ := r.Pay(ctx, withMethod(sequence, sandbox.MethodChallenge))
			released := said(p.ID, provider.Authorise, provider.Lapsed, "", 10000, 0)
			if sequence != "lapse first" {
				wantError(t, errOf(r.Void(ctx, engine.VoidRequest{Key: "v" + sequence, PaymentID: p.ID})), engine.ErrPending)
				released = said(p.ID, provider.Void, provider.Succeeded, r.refOf(provider.Void), 10000, 0)
			}
			notices := []provider.Notice{released, said(p.ID, provider.Authorise, provider.Succeeded, sequence, 10000, 1)}
			if sequence == "void last" {
				slices.Reverse(notices)
			}
			r.notify(notices...)
		}
		r.wantOpen(engine.ReasonQueued, engine.ReasonQueued, engine.ReasonSuccessAfterFailure)
		equal(t, "voids", r.text("SELECT count(*) FROM payonce.journal WHERE opens = 'void' AND detail ? 'late_hold'"), "2")
	})
}

func TestClosingTotalThatDisagreesOpensAReview(t *testing.T) {
	on(t, []wire{overStripe}, func(t *testing.T, r *rig) {
		closing := said(r.paid("k"), provider.Capture, provider.Succeeded, "", 4000, 0)
		closing.Closing = true
		r.notify(closing)
		closing.Amount.Minor, closing.Amount.Currency = 10000, "EUR"
		r.notify(closing)
		r.wantOpen(engine.ReasonConflictingReport, engine.ReasonConflictingReport)
	})
}

func TestPartTakenBackIsListed(t *testing.T) {
	on(t, []wire{overAdyen}, func(t *testing.T, r *rig) {
		id := r.held("k")
		must(t, errOf(r.capture(engine.CaptureRequest{Key: "c1", PaymentID: id, Amount: usd(9900), KeepOpen: true})))
		must(t, errOf(r.capture(engine.CaptureRequest{Key: "c2", PaymentID: id, All: true})))
		must(t, r.books.TakeBack(r.refOf(provider.Capture)))
		r.converge()
		r.wantBooks(id, sandbox.Totals{Holds: 1, Captures: 1, Captured: 100})
		r.wantOpen(engine.ReasonCaptureTakenBack)
	})
}

func TestFailureOfARefundMadeElsewhereFollowsItIntoTheBooks(t *testing.T) {
	on(t, []wire{overStripe}, func(t *testing.T, r *rig) {
		id := r.paid("k")
		r.notify(said(id, provider.Refund, provider.Succeeded, "re_1", 1000, 0), said(id, provider.Refund, provider.TakenBack, "re_1", 1000, 1))
		r.wantLedger("capture 10000, refund 1000, refund -1000")
		r.wantOpen()
	})
}

func TestMismatchIsNotClearedByANoticeWithoutAnAmount(t *testing.T) {
	on(t, []wire{overAdyen}, func(t *testing.T, r *rig) {
		p, _ := r.Pay(ctx, request("k"))
		less := said(p.ID, provider.Capture, provider.Succeeded, r.refOf(provider.Capture), 3000, 0)
		vague := less
		vague.Amount.Minor, vague.Amount.Currency = 0, ""
		r.notify(less, vague)
		r.wantOpen(engine.ReasonAmountMismatch)
		steps, err := r.Steps(ctx, "", p.ID)
		must(t, err)
		equal(t, "the last step's note", steps[len(steps)-1].Note, "the provider reported 30.00 USD")
		must(t, errOf(r.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: p.ID, Resolution: engine.ResolveSucceeded, Minor: 3000})))
		r.wantLedger("capture 3000")
	})
}

func TestSlowLookUpOfAnEarlierCaptureIsNoContradiction(t *testing.T) {
	on(t, []wire{overStripe}, func(t *testing.T, r *rig) {
		id, gate := r.held("k"), sandbox.NewGate()
		first := engine.CaptureRequest{Key: "c1", PaymentID: id, Amount: usd(1000), KeepOpen: true}
		r.books.Script(provider.Capture, 1, sandbox.Fault{Failure: sandbox.StoredErrorApplied})
		r.books.Script(sandbox.Lookup, 1, sandbox.Fault{Before: gate.Wait})
		await := async(func() (*engine.Payment, error) { return r.Capture(ctx, first) })
		<-gate.Reached()
		r.deliver()
		r.advance(time.Minute)
		must(t, errOf(r.capture(engine.CaptureRequest{Key: "c2", PaymentID: id, All: true})))
		gate.Open()
		must(t, errOf(await()))
		r.wantOpen()
	})
}
