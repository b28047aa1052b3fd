package adyen

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/payonce/payonce/provider"
)

// sessionLimit is a minute short of Adyen's, whose clock may be behind ours.
const sessionLimit = 24*time.Hour - time.Minute

type sessionBody struct {
	paymentBody
	Mode      string    `json:"mode,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Blocked   []string  `json:"blockedPaymentMethods,omitempty"`
}

func sessionOf(req provider.Request, common paymentBody) sessionBody {
	body := sessionBody{paymentBody: common}
	if !req.ExpiresAt.IsZero() {
		body.ExpiresAt = req.ExpiresAt.UTC().Truncate(time.Second)
	}
	if req.Collect == provider.CollectOnHostedPage {
		body.Mode = "hosted"
	}
	if !req.CaptureNow {
		body.Blocked = noHoldTypes
	}
	return body
}

type sessionReply struct {
	ID        string `json:"id"`
	Data      string `json:"sessionData"`
	URL       string `json:"url"`
	ExpiresAt text   `json:"expiresAt"`
	Reference string `json:"reference"`
	Amount    amount `json:"amount"`
	// MerchantReference is in the reply to a payment, which the key may replay.
	MerchantReference string `json:"merchantReference"`

	// The rest is in the answer to a sessionResult.
	Status   string         `json:"status"`
	Payments []paymentReply `json:"payments"`
}

func (p *Provider) openSession(ctx context.Context, req provider.Request, body []byte) (provider.Outcome, error) {
	reply, err := call[sessionReply](ctx, p, http.MethodPost, "/sessions", req.Key, body)
	if err != nil {
		return provider.Outcome{}, err
	}
	action := &provider.Action{RedirectURL: reply.URL}
	entrance := reply.URL
	if req.Collect == provider.CollectInBrowser {
		action, entrance = &provider.Action{}, reply.Data
		action.Data, _ = json.Marshal(map[string]string{"id": reply.ID, "sessionData": reply.Data}) // Strings always encode.
	}
	expires, err := reply.ExpiresAt.time()
	switch {
	case differ(reply.Reference, req.PaymentID), reply.MerchantReference != "":
		return provider.Outcome{}, anotherRequest()
	case !refShape.MatchString(reply.ID) || entrance == "" || err != nil:
		return provider.Outcome{}, failure(provider.Unknown, "the reply has no session with an expiry and a way in")
	}
	return provider.Outcome{
		Status: provider.ActionRequired, Amount: reply.Amount.iso(), Action: action,
		Session: provider.Session{Ref: reply.ID, ExpiresAt: expires},
	}, nil
}

// sessionResult asks about the attempt that a sessionResult stands for. Adyen's
// answer is as of that attempt, so no failure in it ends the session.
func (p *Provider) sessionResult(ctx context.Context, req provider.Request, returned url.Values) (provider.Outcome, error) {
	result := returned.Get("sessionResult")
	switch {
	case req.SessionRef == "" || differ(returned.Get("sessionId"), req.SessionRef):
		return provider.Outcome{}, badReturn("the return page's query belongs to another payment")
	case len(result) > maxDetailLength:
		return provider.Outcome{}, tooLong("sessionResult", maxDetailLength)
	}
	path := "/sessions/" + url.PathEscape(req.SessionRef) + "?" + url.Values{"sessionResult": {result}}.Encode()
	reply, err := call[sessionReply](ctx, p, http.MethodGet, path, "", nil)
	switch {
	case err != nil:
		return provider.Outcome{}, err
	case reply.ID != req.SessionRef || differ(reply.Reference, req.PaymentID):
		return provider.Outcome{}, failure(provider.Unknown, "the reply is about another session")
	}
	for _, payment := range reply.Payments {
		// Without its method, a success could be a hold or money taken.
		if payment.ResultCode == "Authorised" && payment.Method.Type != "" {
			return p.authorised(req, payment)
		}
	}
	switch reply.Status {
	case "completed", "paymentPending":
		return provider.Outcome{Status: provider.Accepted}, nil
	case "refused", "canceled", "expired", "active":
		return provider.Outcome{Status: provider.Declined, Code: "session_" + reply.Status, Advice: provider.NewMethod, Revivable: true}, nil
	}
	return provider.Outcome{}, failure(provider.Unknown, "the reply has no known status")
}

// authorised reads a reply as the outcome of req, or of one attempt in its session.
func (p *Provider) authorised(req provider.Request, reply paymentReply) (provider.Outcome, error) {
	out, err := reply.outcome()
	if err != nil {
		return out, err
	}
	asked, _ := p.parseMethod(req.Method) // It is empty in a session, and once scrubbed.
	methodType, collected := cmp.Or(reply.Method.Type, asked.Type), req.Collect != ""
	switch {
	case out.Status == provider.Succeeded && collected && methodType == "":
		return provider.Outcome{Status: provider.Accepted}, nil // The webhook says whether it is a hold.
	case out.Status == provider.Succeeded:
		out.Method = reply.Extra.report(cmp.Or(reply.Method.Brand, methodType)).method()
		// Outside a session, only a method that has no hold is sent with CaptureNow.
		if p.paysOutright(methodType) || req.CaptureNow && !collected {
			taken(&out)
		} else {
			out.Grants = provider.Grants{MultiCapture: req.MultiCapture, Increase: req.Increasable}
		}
	case collected:
		out.Ref, out.Revivable = "", out.Status == provider.Declined
	case out.Status == provider.Accepted:
		out.Slow = takesDays(methodType)
	}
	return out, nil
}
