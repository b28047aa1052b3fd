package engine_test

import (
	"context"
	"errors"
	"net/url"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/provider/sandbox/adyenwire"
	"github.com/payonce/payonce/states"
)

// comeBack plays the return page after an attempt.
func (c *checkout) comeBack(id, attempt string) error {
	var query url.Values
	if c.atAdyen() {
		format, err := adyenwire.New(c.books, adyenwire.Config{})
		must(c.t, err)
		query = format.SessionResult(attempt)
	}
	return errOf(c.Sync(ctx, engine.SyncRequest{PaymentID: id, ReturnQuery: query}))
}

func TestShopperFailsTwiceInASessionAndThenPays(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		first := detailsOf(t, errOf(c.Pay(ctx, req)), engine.ErrActionRequired)
		id := first.PaymentID
		for _, method := range []string{sandbox.MethodDecline, sandbox.MethodChallenge} {
			attempt := c.attempt(id, method)
			if method == sandbox.MethodChallenge {
				must(t, c.books.FailChallenge(attempt))
			}
			wantError(t, c.comeBack(id, attempt), engine.ErrActionRequired)
			c.converge()
			if again := detailsOf(t, errOf(c.Pay(ctx, req)), engine.ErrActionRequired); !reflect.DeepEqual(again.Action, first.Action) {
				t.Errorf("after %s the way in is %#v", method, again.Action)
			}
			c.wantTaken(req, true)
		}
		paid := c.attempt(id, sandbox.MethodApprove)
		if err := c.comeBack(id, paid); !c.atAdyen() || !errors.Is(err, engine.ErrPending) {
			must(t, err)
		}
		c.converge()
		c.wantPaid(id)
		record, _ := c.books.Find(c.get(id).ProviderRef)
		equal(t, "the payment's reference", record.Payment.Ref, paid)
	})
}

func TestWebhooksOfASessionComeInAnyOrderAndTwice(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		req.SaveMethod = true
		id := c.open(req)
		for _, method := range []string{sandbox.MethodDecline, sandbox.MethodDecline, sandbox.MethodWallet} {
			c.attempt(id, method)
		}
		notices := c.notices()
		slices.Reverse(notices)
		c.notify(notices...)
		c.converge()
		c.notify(notices...)
		c.wantPaid(id)
		equal(t, "the method has a token", c.get(id).Method.Token != "", true)
	})
}

func TestShopperPaysAndNeverReturns(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		id := c.start(c.request("k", ""), sandbox.MethodApprove)
		if c.canLook() {
			c.notices() // which are lost
		}
		c.converge()
		c.wantPaid(id)
	})
}

func TestShopperPaysASessionInTwoTabs(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		id := c.start(c.request("k", ""), sandbox.MethodApprove)
		_, err := c.books.Pay(id, sandbox.MethodApprove)
		c.converge()
		if !c.atAdyen() {
			equal(t, "the provider refused the second tab", err != nil, true)
			c.wantPaid(id)
			return
		}
		c.wantBooks(id, sandbox.Totals{Holds: 2, Held: 10000, Captures: 1, Captured: 10000})
		c.wantOpen(engine.ReasonSecondPayment)
		c.advance(29 * day) // the second hold lapses, which is nothing to the first
		c.converge()
		c.wantState(id, states.Completed)
		c.wantBooks(id, sandbox.Totals{Holds: 2, Captures: 1, Captured: 10000})
		equal(t, "shipped", c.shipped.Load(), 1)
	})
}

func TestSecondPaymentOfASessionIsBookedAndRefundedFirst(t *testing.T) {
	through(t, []flow{{overAdyen, engine.CollectInBrowser}, {overAdyen, engine.CollectOnHostedPage}}, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		id := c.open(req)
		tabs := []string{c.attempt(id, sandbox.MethodRedirect), c.attempt(id, sandbox.MethodRedirect)}
		for _, tab := range tabs {
			must(t, c.books.PassChallenge(tab))
		}
		notices := c.notices()
		c.notify(notices...)
		c.notify(notices...)
		c.converge()
		c.wantBooks(id, sandbox.Totals{Holds: 2, Captures: 2, Captured: 20000})
		c.wantOpen(engine.ReasonSecondPayment)

		must(t, errOf(c.refund("second", id, 10000)))
		equal(t, "refunds of the second tab", len(c.books.History(tabs[1]))-len(c.books.History(tabs[0])), 1)
		must(t, errOf(c.Pay(ctx, req)))
		equal(t, "shipped", c.shipped.Load(), 1)
		must(t, errOf(c.refund("first", id, 10000)))
		c.wantBooks(id, sandbox.Totals{Holds: 2, Captures: 2, Captured: 20000, Refunds: 2, Refunded: 20000})
	})
}

// cancelAs voids a payment, and has the shopper act just before the provider hears of it.
func (c *checkout) cancelAs(id string, shopper func()) error {
	acted := false
	c.books.Script(provider.Void, 1, sandbox.Fault{Before: func(context.Context) { shopper(); acted = true }})
	err := errOf(c.Void(ctx, engine.VoidRequest{Key: "cancel", PaymentID: id}))
	if c.books.Heal(); !acted { // no call can close this session
		wantError(c.t, err, engine.ErrPending)
		shopper()
	}
	c.converge()
	return errOf(c.void("cancel", id))
}

func TestShopperPaysJustAsWeCancel(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		id := c.open(req)
		err := c.cancelAs(id, func() { must(t, c.books.PassChallenge(c.attempt(id, sandbox.MethodRedirect))) })
		equal(t, "code", detailsOf(t, err, engine.ErrDeclined).Code, provider.CodeAlreadyCaptured)
		wantError(t, errOf(c.Pay(ctx, req)), engine.ErrPending)
		c.wantTaken(req, true)
		c.wantListedAndRefundable(id, engine.ReasonCapturedUnwanted)
	})
}

func TestHoldPlacedJustAsWeCancelIsReleased(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		id := detailsOf(t, errOf(c.Authorise(ctx, req)), engine.ErrActionRequired).PaymentID
		must(t, c.cancelAs(id, func() { c.attempt(id, sandbox.MethodApprove) }))
		c.wantState(id, states.Voided)
		c.wantBooks(id, sandbox.Totals{Holds: 1})
		c.wantTaken(req, false)
		c.wantOpen()
	})
}

func TestShopperNeverPays(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		id := c.open(req)
		c.advance(25 * time.Minute)
		c.converge()
		c.wantTaken(req, true)
		c.waitOut()
		wantError(t, errOf(c.Pay(ctx, req)), engine.ErrReversed)
		c.wantOpen()
		if _, err := c.books.Pay(id, sandbox.MethodApprove); err == nil {
			t.Error("the order is free, and its session can still be paid")
		}
		req.Key = "later"
		id = c.start(req, sandbox.MethodApprove)
		c.converge()
		c.wantPaid(id)
	})
}

// Only Adyen lets an attempt outlive our giving up.
func TestShopperPaysAfterWeGaveUp(t *testing.T) {
	for _, method := range []string{sandbox.MethodChallenge, sandbox.MethodRedirect} {
		t.Run(method, func(t *testing.T) {
			through(t, allFlows, func(t *testing.T, c *checkout) {
				req := c.request("k", method)
				id := c.start(req, method)
				c.waitOut()
				wantError(t, errOf(c.Pay(ctx, req)), engine.ErrReversed)
				c.wantTaken(req, false)
				equal(t, "the provider let the shopper go on", c.books.PassChallenge(id) == nil, c.atAdyen())
				c.converge()
				if c.atAdyen() && method == sandbox.MethodRedirect {
					c.wantListedAndRefundable(id, engine.ReasonFreedOrderCaptured)
					return
				}
				books := c.books.Totals(id)
				equal(t, "held or taken", books.Held+books.Captured, 0)
				equal(t, "shipped", c.shipped.Load(), 0)
				c.wantOpen()
			})
		})
	}
}

func TestChangedBasketWaitsUntilTheOldSessionIsClosed(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		old := c.open(req)
		req.Amount = usd(12000)
		wantError(t, errOf(c.Pay(ctx, req)), engine.ErrKeyReused)
		req.Key = "bigger"
		equal(t, "holder", detailsOf(t, errOf(c.Pay(ctx, req)), engine.ErrOrderTaken).PaymentID, old)
		if err := errOf(c.void("basket changed", old)); c.atAdyen() {
			wantError(t, err, engine.ErrPending)
			wantError(t, errOf(c.Pay(ctx, req)), engine.ErrOrderTaken)
			c.waitOut()
		}
		must(t, errOf(c.void("basket changed", old)))
		c.open(req)
	})
}

func TestSessionWhoseReplyWasLostIsOpenedOnce(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		c.crashedPay(provider.Authorise, req)
		c.advance(time.Minute)
		id := c.start(req, sandbox.MethodApprove)
		c.converge()
		c.wantPaid(id)
		equal(t, "keys", len(slices.Compact(c.sends(provider.Authorise))), 1)
	})
}

func TestSessionAskedForDuringAnOutage(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		c.books.SetFaults(func(sandbox.Call) sandbox.Fault { return sandbox.Fault{Failure: sandbox.Outage} })
		req := c.request("k", "")
		id, err := c.Enqueue(ctx, req)
		must(t, err)
		c.sweep()
		c.advance(time.Hour)
		c.sweep()
		c.wantState(id, states.Expired) // Nobody was given the session, so the provider need not confirm.
		c.converge()
		c.wantTaken(req, false)
		c.wantOpen()
	})
}

func TestSessionPaidAfterItsDeadlineTakesNothing(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		req.NotAfter = c.books.Now().Add(10 * time.Minute)
		id := c.start(req, sandbox.MethodChallenge)
		c.advance(11 * time.Minute)
		must(t, c.books.PassChallenge(id))
		c.converge()
		wantError(t, errOf(c.Pay(ctx, req)), engine.ErrReversed)
		c.wantBooks(id, sandbox.Totals{Holds: 1})
		c.wantOpen()
	})
}

func TestHoldFromASessionIsCapturedInParts(t *testing.T) {
	through(t, sessionFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", "")
		req.MultiCapture = true
		id := detailsOf(t, errOf(c.Authorise(ctx, req)), engine.ErrActionRequired).PaymentID
		if _, err := c.books.Pay(id, sandbox.MethodRedirect); err == nil {
			t.Error("the session offered a method that places no hold")
		}
		c.attempt(id, sandbox.MethodApprove)
		c.converge()
		must(t, errOf(c.Authorise(ctx, req)))
		equal(t, "granted", c.get(id).Grants.MultiCapture, true)
		must(t, errOf(c.capture(engine.CaptureRequest{Key: "part", PaymentID: id, Amount: usd(3000), KeepOpen: true})))
		must(t, errOf(c.capture(engine.CaptureRequest{Key: "rest", PaymentID: id, All: true})))
		c.wantBooks(id, sandbox.Totals{Holds: 1, Captures: 2, Captured: 10000})
	})
}

func TestPageThatTookAnotherAmountIsNeverPaidInSilence(t *testing.T) {
	for _, taken := range []money.Amount{usd(9000), usd(11000), {Minor: 10000, Currency: "EUR"}} {
		t.Run(taken.String(), func(t *testing.T) {
			through(t, hostedFlows, func(t *testing.T, c *checkout) {
				req := c.request("k", "")
				id := c.open(req)
				attempt, err := c.books.PayAmount(id, sandbox.MethodApprove, taken)
				must(t, err)
				wantError(t, c.comeBack(id, attempt), engine.ErrPending)
				c.waitOut()
				wantError(t, errOf(c.Pay(ctx, req)), engine.ErrPending)
				equal(t, "shipped", c.shipped.Load(), 0)
				c.wantTaken(req, true)

				// Each has a way out.
				switch books := c.books.Totals(id); {
				case books.Captured > 0 && taken.Currency == "USD":
					c.wantBooks(id, books)
					c.wantOpen(engine.ReasonCapturedUnwanted)
					must(t, errOf(c.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: id, Resolution: engine.ResolveRunHook})))
					equal(t, "shipped", c.shipped.Load(), 1)
				case books.Held > 0:
					c.wantOpen(engine.ReasonAmountMismatch)
					must(t, errOf(c.void("wrong hold", id)))
					c.wantBooks(id, sandbox.Totals{Holds: 1})
				default:
					c.wantOpen(engine.ReasonAmountMismatch)
					must(t, errOf(c.books.StaffRefund(id, taken.Minor)))
					c.converge()
					must(t, errOf(c.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: id, Resolution: engine.ResolveFailed})))
					wantError(t, errOf(c.Pay(ctx, req)), engine.ErrDeclined)
					c.advance(time.Hour) // the longest that the refund's notice waits for its next try
					c.converge()
					review := "rev_" + c.text("SELECT replace(id::text, '-', '') FROM payonce.reviews WHERE reason = 'unrecorded_operation'")
					must(t, errOf(c.Resolve(ctx, engine.ResolveRequest{Operator: oncall, ID: review, Resolution: engine.ResolveClose})))
					c.wantTaken(req, false)
				}
				c.converge()
				c.wantOpen()
			})
		})
	}
}

func TestNoSecretOrShopperOutlivesTheCall(t *testing.T) {
	through(t, allFlows, func(t *testing.T, c *checkout) {
		req := c.request("k", sandbox.MethodChallenge)
		req.Shopper = engine.Shopper{Email: "canary@shop.example", Name: "Canary Bird", IP: "192.0.2.77"}
		id := c.start(req, sandbox.MethodChallenge)
		c.converge()
		secrets := []string{"_secret_", "sandbox.invalid"}
		c.wantNowhere(secrets...)
		must(t, c.books.PassChallenge(id))
		c.converge()
		c.wantPaid(id)
		c.wantNowhere(append(secrets, "canary", "Canary", "192.0.2.77", "dropin:")...)
		req.Shopper.IP = "192.0.2.78"
		must(t, errOf(c.Pay(ctx, req)))
	})
}
