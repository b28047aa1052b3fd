package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/ledger"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/states"
)

// ref is the provider's id of a payment.
func (r *rig) ref(id string) string { return r.books.History(id)[0].Operation.Ref }

func (r *rig) did(ref string, err error) string {
	r.t.Helper()
	must(r.t, err)
	return ref
}

func (r *rig) wantVerified() {
	r.t.Helper()
	verdict, err := ledger.Verify(ctx, r.Engine.Engine)
	must(r.t, err)
	if len(verdict.Problems) > 0 {
		r.t.Errorf("verify finds %+v", verdict.Problems)
	}
}

// scramble delivers the provider's notices in a seeded order, each of them twice.
func (r *rig) scramble(seed uint64) {
	r.t.Helper()
	r.books.Settle()
	notices := r.notices()
	notices = append(notices, notices...)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(notices), func(i, j int) { notices[i], notices[j] = notices[j], notices[i] })
	r.notify(notices...)
}

func TestARefundInTheDashboardIsBooked(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		id := r.paid("k")
		r.did(r.books.StaffRefund(r.ref(id), 2000))
		r.scramble(1)
		equal(t, "events", r.events(id), eventsOfAPayment+", refund.succeeded 10000")
		refund, err := eventually(r, func() (*engine.Refund, error) {
			return r.Refund(ctx, engine.RefundRequest{Key: "r", PaymentID: id, All: true})
		})
		must(t, err)
		equal(t, "the rest", refund.Amount, usd(8000))
		r.wantLedger("capture 10000, refund 2000, refund 8000")
		wantError(t, errOf(r.Pay(ctx, request("k"))), engine.ErrReversed)
		r.wantOpen()
		r.wantVerified()
	})
}

func TestWhatStaffDoIsBookedInAnyOrder(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		for seed := range uint64(12) {
			id := r.held(fmt.Sprint("k", seed))
			r.deliver()
			r.did(r.books.StaffCapture(r.ref(id), 3000, false))
			r.did(r.books.StaffCapture(r.ref(id), 7000, true))
			r.did(r.books.StaffRefund(r.ref(id), 4000))
			failed := r.did(r.books.StaffRefund(r.ref(id), 4000+int64(seed)))
			r.books.Settle()
			must(t, r.books.TakeBack(failed))
			r.did(r.books.StaffRefund(r.ref(id), 5000))
			r.scramble(seed)
			r.converge()
			r.wantBooks(id, sandbox.Totals{Holds: 1, Captures: 2, Captured: 10000, Refunds: 2, Refunded: 9000})
			r.wantState(id, states.Completed)
		}
		r.wantOpen()
		r.wantVerified()
	})
}

func TestTheHookDoesNotShipWhatStaffHaveRefunded(t *testing.T) {
	t.Parallel()
	for _, w := range allWires {
		for _, replyLost := range []bool{false, true} {
			t.Run(fmt.Sprint(w.name, replyLost), func(t *testing.T) {
				t.Parallel()
				mended := replyLost
				r := newRig(t, w, engine.Config{OnComplete: func(context.Context, pgx.Tx, *engine.Payment) error {
					if mended {
						t.Error("the order was shipped")
					}
					return errors.New("no stock")
				}})
				var id string
				if replyLost { // so the refund's notice comes while the capture is unknown
					id = r.crashedPay(provider.Capture, request("k"))
					r.books.Settle()
					r.notices()
				} else {
					p, _ := r.pay(request("k"))
					id = p.ID
				}
				captured := r.books.History(id)
				r.did(r.books.StaffRefund(r.ref(id), 10000))
				r.deliver()
				if mended = true; replyLost && !r.canLook() {
					r.notify(provider.Notice{Kind: provider.Capture, PaymentID: id, Outcome: provider.Outcome{
						Status: provider.Succeeded, Ref: captured[len(captured)-1].Operation.Ref, Amount: usd(10000),
					}})
				}
				r.converge()
				equal(t, "refunded", r.get(id).Refunded, usd(10000))
				wantError(t, errOf(r.Pay(ctx, request("k"))), engine.ErrReversed)
				r.wantOpen(engine.ReasonRefundedBeforeHook)
				r.wantVerified()
			})
		}
	}
}

func TestARefundThatIsHeardOfBeforeThePaymentsReplyHoldsTheHook(t *testing.T) {
	t.Parallel()
	for _, hookTakes := range []time.Duration{0, 400 * time.Millisecond} { // the slow one has the outcome committed first
		t.Run(hookTakes.String(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, overStripe, engine.Config{OnComplete: func(context.Context, pgx.Tx, *engine.Payment) error {
				time.Sleep(hookTakes)
				return nil
			}})
			gate := sandbox.NewGate()
			r.books.Script(provider.Authorise, 1, sandbox.Fault{After: gate.Wait})
			paying := async(func() (*engine.Payment, error) { return r.Pay(ctx, oneCall("k")) })
			<-gate.Reached()
			id := r.notices()[0].PaymentID
			r.did(r.books.StaffRefund(r.ref(id), 10000))
			for _, n := range r.notices() {
				n.PaymentID = "" // as in a refund's event, which has none of our metadata
				r.notify(n)
			}
			gate.Open()
			wantError(t, errOf(paying()), engine.ErrReversed)
			r.wantState(id, states.Captured)
			r.converge()
			r.wantOpen(engine.ReasonRefundedBeforeHook)
			r.wantVerified()
		})
	}
}

func TestARefundThatIsHeardOfBeforeALongOutageHoldsTheHook(t *testing.T) {
	t.Parallel()
	r := newRig(t, inProcess, engine.Config{OnComplete: func(context.Context, pgx.Tx, *engine.Payment) error { return nil }})
	id := r.crashedPay(provider.Authorise, oneCall("k"))
	r.books.Settle()
	r.notices()
	r.did(r.books.StaffRefund(r.ref(id), 10000))
	r.books.Settle()
	for _, n := range r.notices() {
		n.PaymentID = ""
		r.notify(n)
	}
	r.advance(4 * day)
	r.converge()
	r.wantOpen(engine.ReasonRefundedBeforeHook)
	r.wantVerified()
}

func TestACaptureByStaffIsNoFailure(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		for seed, theirs := range []int64{10000, 10000, 10000, 4000, 4000} {
			key := fmt.Sprint(seed)
			p, err := r.Authorise(ctx, request(key))
			must(t, err)
			r.deliver()
			r.did(r.books.StaffCapture(r.ref(p.ID), theirs, true))
			ours := engine.CaptureRequest{Key: "c" + key, PaymentID: p.ID, All: true}
			_, _ = r.Capture(ctx, ours)
			r.scramble(uint64(seed))
			r.converge()
			if _, err = r.Capture(ctx, ours); theirs == 10000 {
				must(t, err)
			} else {
				equal(t, "code", detailsOf(t, err, engine.ErrDeclined).Code, "already_captured")
			}
			r.wantBooks(p.ID, sandbox.Totals{Holds: 1, Captures: 1, Captured: theirs})
			state := r.get(p.ID).State
			if holdGoesOn := r.psp.Info().KeepsRemainder && state == states.Authorised; state != states.Completed && !holdGoesOn {
				t.Errorf("the payment is %s", state)
			}
		}
		r.wantVerified()
	})
}

func TestAVoidThatLosesToTheMoneyIsListed(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		p, err := r.Authorise(ctx, request("k"))
		must(t, err)
		r.did(r.books.StaffCapture(r.ref(p.ID), 10000, true))
		equal(t, "code", detailsOf(t, errOf(r.void("v", p.ID)), engine.ErrDeclined).Code, "already_captured")
		r.converge()
		r.wantState(p.ID, states.Captured)
		r.wantOpen(engine.ReasonCapturedUnwanted)
		must(t, errOf(r.refund("r", p.ID, 10000)))
		must(t, errOf(r.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: p.ID, Resolution: engine.ResolveClose})))
		r.wantOpen()
		r.wantVerified()
	})
}

func TestMoneyAfterWeGaveUpIsRefundableAndListed(t *testing.T) {
	t.Parallel()
	r := newRig(t, inProcess, engine.Config{})
	id := r.held("k")
	r.notices()
	r.notify(provider.Notice{Kind: provider.Authorise, PaymentID: id, Outcome: provider.Outcome{Status: provider.Lapsed}})
	r.did(r.books.StaffCapture(r.ref(id), 10000, true))
	r.scramble(1)
	equal(t, "events", r.events(id), "payment.authorised 0, payment.expired 0, capture.succeeded 10000")
	r.wantOpen(engine.ReasonFreedOrderCaptured)
	must(t, errOf(r.refund("r", id, 10000)))
	r.wantVerified()
}

func TestAPartlyReturnedDisputeBooksItsOwnAmounts(t *testing.T) {
	on(t, lookers, func(t *testing.T, r *rig) {
		for seed := range uint64(6) {
			key := fmt.Sprint(seed)
			id := r.paid(key)
			must(t, errOf(r.refund("r"+key, id, 3000)))
			must(t, r.books.Lose(r.did(r.books.Chargeback(r.ref(id), 10000)), 3000))
			r.scramble(seed)
			equal(t, "charged back", r.get(id).ChargedBack, usd(7000))
			wantError(t, errOf(r.Pay(ctx, request(key))), engine.ErrReversed)
			disputes, err := r.Disputes(ctx, "", id)
			must(t, err)
			if d := disputes[0]; len(disputes) != 1 || d.Status != provider.DisputeLost || d.ChargedBack != usd(7000) || len(d.Movements) != 2 {
				t.Errorf("the disputes are %+v", d)
			}
			for _, event := range []string{"dispute.opened", "dispute.closed", "chargeback.succeeded", "chargeback.taken_back"} {
				equal(t, event, strings.Count(r.events(id), event), 1)
			}
		}
		r.wantOpen()
		r.wantVerified()
	})
}

func TestDisputesAgreeWithTheProviderInAnyOrder(t *testing.T) {
	stories := map[string]func(r *rig, payment string){
		"reversed": func(r *rig, payment string) { must(r.t, r.books.TakeBack(r.did(r.books.Chargeback(payment, 10000)))) },
		"second chargeback": func(r *rig, payment string) {
			ref := r.did(r.books.Chargeback(payment, 6000))
			must(r.t, errors.Join(r.books.TakeBack(ref), r.books.SecondChargeback(ref)))
		},
		"inquiry, then won": func(r *rig, payment string) {
			ref := r.did(r.books.Inquire(payment, 10000))
			must(r.t, errors.Join(r.books.Escalate(ref), r.books.Defend(ref), r.books.Win(ref)))
		},
		"two disputes": func(r *rig, payment string) {
			won, lost := r.did(r.books.Chargeback(payment, 3000)), r.did(r.books.Chargeback(payment, 4500))
			must(r.t, errors.Join(r.books.Win(won), r.books.Lose(lost, 0)))
		},
	}
	on(t, allWires, func(t *testing.T, r *rig) {
		for name, story := range stories {
			for seed := range uint64(5) {
				id := r.paid(fmt.Sprint(name, seed))
				r.deliver()
				story(r, r.ref(id))
				r.scramble(seed)
				equal(t, name, r.get(id).ChargedBack, usd(r.books.Totals(id).ChargedBack))
				disputes, err := r.Disputes(ctx, "", id)
				must(t, err)
				equal(t, name+": disputes", len(disputes), 1+strings.Count(name, "two"))
			}
		}
		r.advance(121 * day)
		r.converge()
		r.wantOpen()
		r.wantVerified()
	})
}

func TestARepeatWithALaterDateChangesNothing(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		id := r.paid("k")
		r.deliver()
		must(t, r.books.Win(r.did(r.books.Chargeback(r.ref(id), 10000))))
		refund := r.did(r.books.StaffRefund(r.ref(id), 100))
		r.books.Settle()
		must(t, r.books.TakeBack(refund))
		notices := r.notices()
		r.notify(notices...)
		before := r.events(id)
		for i, n := range slices.Backward(notices) {
			n.At = n.At.Add(day * time.Duration(len(notices)-i))
			r.notify(n)
		}
		equal(t, "events", r.events(id), before)
		r.wantBooks(id, chargedOnce)
		r.wantOpen()
	})
}

func disputeNotice(id string, movements ...provider.Movement) provider.Notice {
	return provider.Notice{
		Kind: provider.Chargeback, PaymentID: id, Outcome: provider.Outcome{Status: provider.Accepted},
		Dispute: &provider.Dispute{Ref: "dp_1", Status: provider.DisputeLost, Amount: usd(10000), Movements: movements},
	}
}

func TestAMovementThatWasBookedWithoutANameIsNotBookedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, inProcess, engine.Config{})
	id := r.paid("k")
	for _, status := range []provider.Status{provider.Succeeded, provider.TakenBack} { // as format 1 heard of it
		r.notify(provider.Notice{Kind: provider.Chargeback, PaymentID: id, Outcome: provider.Outcome{Status: status, Ref: "dp_1", Amount: usd(10000)}})
	}
	r.notify(disputeNotice(id, provider.Movement{ID: "second", Amount: usd(10000), Again: true}))
	r.notify(disputeNotice(id, provider.Movement{ID: "first", Amount: usd(10000)}, provider.Movement{ID: "back", Amount: usd(-10000)}))
	r.wantLedger("capture 10000, chargeback 10000, chargeback -10000, chargeback 10000")
	r.wantVerified()
}

func TestEvidenceThatIsNotBookedCountsUntilAPersonEndsIt(t *testing.T) {
	t.Parallel()
	for resolution, chargedBack := range map[engine.Resolution]int64{engine.ResolveSucceeded: 9000, engine.ResolveClose: 0} {
		r := newRig(t, inProcess, engine.Config{})
		id := r.paid("k")
		inexact := disputeNotice(id, provider.Movement{ID: "m", Amount: usd(10000), Inexact: true})
		r.notify(inexact)
		r.wantOpen(engine.ReasonInexactMovement)
		equal(t, "reason", detailsOf(t, errOf(r.Pay(ctx, request("k"))), engine.ErrPending).Reason, engine.ReasonEvidenceUnbooked)
		wantError(t, errOf(r.refund("r", id, 1)), engine.ErrWrongState)

		must(t, errOf(r.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: r.onlyReview(), Resolution: resolution, Minor: 9000})))
		r.notify(inexact)
		r.converge()
		equal(t, "charged back", r.get(id).ChargedBack, usd(chargedBack))
		r.paid("k")
		must(t, errOf(r.refund("r", id, 1)))
		r.wantOpen()
		r.wantVerified()
	}
}

func TestACorrectionEndsAReviewThatCannotBeBooked(t *testing.T) {
	t.Parallel()
	r := newRig(t, inProcess, engine.Config{})
	id := r.paid("k")
	refund, err := r.refund("r", id, 5000)
	must(t, err)
	r.notify(provider.Notice{Kind: provider.Refund, PaymentID: id, Outcome: provider.Outcome{Status: provider.Succeeded, Ref: refund.ProviderRef, Amount: usd(4000)}})
	review := r.onlyReview()
	wantError(t, errOf(r.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: review, Resolution: engine.ResolveSucceeded})), engine.ErrWrongState)
	correction := engine.CorrectRequest{Operator: oncall, ID: review, Key: "c", Kind: provider.Refund, Minor: -1000}
	must(t, errOf(r.Correct(ctx, correction)))
	r.wantOpen()

	wantError(t, errOf(r.Correct(ctx, engine.CorrectRequest{Operator: oncall, ID: review, Kind: provider.Refund, Minor: -1000})), engine.ErrNotFound)
	for _, correction.ID = range []string{review, id} {
		p, err := r.Correct(ctx, correction)
		must(t, err)
		equal(t, "replayed", p.Replayed, true)
	}
	correction.Minor = -4001
	wantError(t, errOf(r.Correct(ctx, correction)), engine.ErrKeyReused)
	correction.Key = "too much"
	wantError(t, errOf(r.Correct(ctx, correction)), engine.ErrInvalid)
	must(t, errOf(r.Correct(ctx, engine.CorrectRequest{Operator: oncall, ID: id, Key: "d", Kind: provider.Chargeback, Minor: 500})))
	must(t, errOf(r.Correct(ctx, engine.CorrectRequest{Operator: oncall, ID: id, Key: "e", Kind: provider.Capture, Minor: -10000})))
	r.wantLedger("capture 10000, refund 5000, refund -1000, chargeback 500, capture -10000")
	r.wantState(id, states.Failed)
	equal(t, "audited", r.text("SELECT count(*) FROM payonce.audit WHERE action LIKE 'correct%' AND who = 'on-call'"), "3")
	r.wantVerified()
}

func TestARefundThatARestoreLostIsClaimedByItsKey(t *testing.T) {
	on(t, allWires, func(t *testing.T, r *rig) {
		id := r.paid("k")
		r.deliver()
		restore := r.backUp()
		req := engine.RefundRequest{Key: "r", PaymentID: id, Amount: usd(4000)}
		_, _ = r.Refund(ctx, req)
		restore()
		r.deliver()
		equal(t, "refunded", r.get(id).Refunded, usd(4000))
		for range 2 {
			refund, err := r.Refund(ctx, req)
			must(t, err)
			equal(t, "key", refund.Key, "r")
		}
		refunds, err := r.Refunds(ctx, "", id)
		must(t, err)
		equal(t, "refunds", len(refunds), 1)
		r.wantBooks(id, sandbox.Totals{Holds: 1, Captures: 1, Captured: 10000, Refunds: 1, Refunded: 4000})
		r.wantOpen()
		r.wantVerified()
	})
}
