package stripe

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	sdk "github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/internal/stripefmt"
)

// event is the envelope alone. The SDK's parser would refuse an endpoint set to
// another API version, and quotes bodies in its errors.
type event struct {
	Object   string        `json:"object"`
	Type     sdk.EventType `json:"type"`
	Account  string        `json:"account"`
	Livemode bool          `json:"livemode"`
	Created  int64         `json:"created"`
	Request  struct {
		Key string `json:"idempotency_key"`
	} `json:"request"`
	Data struct {
		Object   json.RawMessage `json:"object"`
		Previous struct {
			AmountReceived *int64 `json:"amount_received"`
		} `json:"previous_attributes"`
	} `json:"data"`
}

var errMalformed = errors.New("stripe: the webhook is not a well-formed snapshot event")

// ParseWebhook implements [provider.WebhookParser]. A signature over five
// minutes old is stale.
func (p *Provider) ParseWebhook(header http.Header, body []byte) ([]provider.Notice, error) {
	if err := p.verify(header.Get("Stripe-Signature"), body); err != nil {
		return nil, err
	}
	var e event
	if json.Unmarshal(body, &e) != nil || e.Object != "event" {
		return nil, errMalformed
	}
	if e.Livemode != p.info.Live || e.Account != "" && e.Account != p.info.Merchant {
		return nil, nil
	}

	var notice provider.Notice
	var err error
	switch e.Type {
	case "payment_intent.amount_capturable_updated", "payment_intent.payment_failed",
		"payment_intent.succeeded", "payment_intent.canceled":
		notice, err = decode(&e, intentNotice)
	case "refund.created", "refund.updated", "refund.failed", "charge.refund.updated":
		notice, err = decode(&e, refundNotice)
	case "charge.dispute.funds_withdrawn", "charge.dispute.funds_reinstated":
		notice, err = decode(&e, disputeNotice)
	default:
	}
	if err != nil || notice.PaymentRef == "" {
		return nil, err
	}
	notice.At, notice.Action = timeOf(e.Created), nil
	return []provider.Notice{notice}, nil
}

func (p *Provider) verify(signature string, body []byte) error {
	reason := errors.New("no webhook secret is configured")
	for _, secret := range p.secrets {
		if reason = sdk.ValidatePayload(body, signature, secret); reason == nil {
			return nil
		}
	}
	return fmt.Errorf("%w: %w", provider.ErrSignature, reason)
}

func decode[T any](e *event, read func(*event, *T) (provider.Notice, error)) (provider.Notice, error) {
	var object T
	var head struct {
		ID       string `json:"id"`
		Currency string `json:"currency"`
	}
	if json.Unmarshal(e.Data.Object, &head) != nil || head.ID == "" || head.Currency == "" ||
		json.Unmarshal(e.Data.Object, &object) != nil {
		return provider.Notice{}, errMalformed
	}
	if _, err := stripefmt.Amount(0, head.Currency); err != nil {
		return provider.Notice{}, nil //nolint:nilerr // Check refuses this currency, so the payment is not ours.
	}
	return read(e, &object)
}

func intentNotice(e *event, intent *sdk.PaymentIntent) (n provider.Notice, err error) {
	n.PaymentRef, n.PaymentID = intent.ID, intent.Metadata[stripefmt.MetaPaymentID]
	expired := intent.CancellationReason == "expired" || intent.CancellationReason == "automatic"
	switch {
	case intent.Status == sdk.PaymentIntentStatusSucceeded:
		n.Kind, n.Closing = provider.Capture, true
		n.Outcome, err = received(intent)
	case intent.Status == sdk.PaymentIntentStatusCanceled && !expired:
		n.Kind, n.Status, n.Key = provider.Void, provider.Succeeded, e.Request.Key
	case intent.Status == sdk.PaymentIntentStatusRequiresCapture && intent.AmountReceived > 0:
		n.Outcome, err = lastCapture(intent, e.Data.Previous.AmountReceived)
		n.Kind, n.Key = provider.Capture, e.Request.Key
	default:
		n.Kind, n.Key = provider.Authorise, intent.Metadata[stripefmt.MetaKey]
		n.Outcome, err = authorised(intent)
	}
	return n, err
}

// lastCapture is what an intent has received since before. Without that, only
// the running total is known, so it names no amount.
func lastCapture(intent *sdk.PaymentIntent, before *int64) (provider.Outcome, error) {
	if before == nil {
		out, err := received(intent)
		return provider.Outcome{Status: out.Status, Ref: out.Ref}, err
	}
	intent.AmountReceived -= *before
	return received(intent)
}

func refundNotice(_ *event, refund *sdk.Refund) (provider.Notice, error) {
	out, err := refunded(refund)
	return provider.Notice{
		Kind: provider.Refund, Outcome: out, PaymentRef: idOf(refund.PaymentIntent),
		PaymentID: refund.Metadata[stripefmt.MetaPaymentID], Key: refund.Metadata[stripefmt.MetaKey],
	}, err
}

func disputeNotice(e *event, dispute *sdk.Dispute) (provider.Notice, error) {
	status := provider.Succeeded
	if e.Type == "charge.dispute.funds_reinstated" {
		status = provider.TakenBack
	}
	out, err := outcomeOf(status, dispute.ID, dispute.Amount, dispute.Currency)
	out.Code = code(string(dispute.Reason))
	return provider.Notice{Kind: provider.Chargeback, Outcome: out, PaymentRef: idOf(dispute.PaymentIntent)}, err
}

// idOf is empty for a charge made without an intent, which cannot be ours.
func idOf(intent *sdk.PaymentIntent) string {
	if intent == nil {
		return ""
	}
	return intent.ID
}
