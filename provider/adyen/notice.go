package adyen

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/payonce/payonce/money"
	"github.com/payonce/payonce/provider"
)

// meaning is what an event says when its success is "true", and when it is
// "false". An empty status is a combination that makes no sense.
type meaning struct {
	kind            provider.Kind
	ifTrue, ifFalse provider.Status
}

// The failures that follow a success come with success "true".
var meanings = map[text]meaning{
	"AUTHORISATION":            {provider.Authorise, provider.Succeeded, provider.Declined},
	"PENDING":                  {provider.Authorise, provider.Accepted, ""},
	"RECURRING_CONTRACT":       {provider.Authorise, provider.Succeeded, ""},
	"AUTHORISATION_ADJUSTMENT": {provider.Increase, provider.Succeeded, provider.Declined},
	"EXPIRE":                   {provider.Authorise, provider.Lapsed, ""},
	"OFFER_CLOSED":             {provider.Authorise, provider.Lapsed, ""},
	"CAPTURE":                  {provider.Capture, provider.Succeeded, provider.Declined},
	"CAPTURE_FAILED":           {provider.Capture, provider.TakenBack, ""},
	"CANCELLATION":             {provider.Void, provider.Succeeded, provider.Declined},
	"TECHNICAL_CANCEL":         {provider.Void, provider.Succeeded, provider.Declined},
	"CANCEL_OR_REFUND cancel":  {provider.Void, provider.Succeeded, ""},
	"CANCEL_OR_REFUND refund":  {provider.Refund, provider.Succeeded, ""},
	"REFUND":                   {provider.Refund, provider.Succeeded, provider.Declined},
	"REFUND_FAILED":            {provider.Refund, provider.TakenBack, ""},
	"REFUNDED_REVERSED":        {provider.Refund, provider.TakenBack, ""},
}

// harmless events move none of a payment's money, or are followed by one that says so.
var harmless = []text{
	"ACH_NOTIFICATION_OF_CHANGE", "AUTHENTICATION", "AUTORESCUE", "CANCEL_AUTORESCUE",
	"DIRECT_DEBIT_NOTICE_OF_CHANGE_NOTIFICATION", "ISSUER_COMMENTS", "MANUAL_REVIEW_ACCEPT", "MANUAL_REVIEW_REJECT",
	"NOTIFICATION_OF_FRAUD", "ORDER_CLOSED", "ORDER_OPENED", "PAIDOUT_REVERSED", "PAYOUT_DECLINE", "PAYOUT_EXPIRE",
	"PAYOUT_THIRDPARTY", "POSTPONED_REFUND", "REPORT_AVAILABLE",
}

// harmlessIfFailed are the answers to requests that only others make, or that move no money.
var harmlessIfFailed = []text{"CANCEL_OR_REFUND", "RECURRING_CONTRACT", "REFUND_WITH_DATA", "VOID_PENDING_REFUND"}

var (
	paymentIDShape = regexp.MustCompile(`^pay_[0-9a-f]{32}$`)
	eventCodeShape = regexp.MustCompile(`^[A-Z_]{1,64}$`)
	// approvalShape is the reason of an authorisation that succeeded: its
	// approval code, and the card's last digits and expiry.
	approvalShape = regexp.MustCompile(`^\w+:\d{4}:\d\d?/\d{4}$`)
	// holdExpired matches the reasons for which a capture finds nothing held.
	holdExpired = regexp.MustCompile(`^operation_maximum_period_allowed|(authori[sz]ation|transaction)_((is|has)_)?expired`)
	// alreadyDone matches those for which another modification got there first.
	alreadyDone = regexp.MustCompile(`^insufficient_balance|^partially_refunded|already_(\w+_)?(captured|refunded|cancell?ed)`)
)

func (e event) matters() bool {
	if e.Code == "RECURRING_CONTRACT" && (e.OriginalReference == "" || !paymentIDShape.MatchString(string(e.MerchantReference))) {
		return false // The method was saved without a payment of ours.
	}
	if e.Code == "PENDING" { // Other methods wait for the shopper, and end with their session.
		return e.Success == "true" && takesDays(string(e.Method))
	}
	return !slices.Contains(harmless, e.Code) && (e.Success != "false" || !slices.Contains(harmlessIfFailed, e.Code))
}

// notice reads a signed event. The result may name no payment.
func (p *Provider) notice(e event, soundDelivery bool) provider.Notice {
	var n provider.Notice
	var understood bool
	if s, ok := stages[string(e.Code)]; ok {
		n, understood = e.disputeNotice(s)
	} else {
		n, understood = e.operationNotice()
	}
	at, err := e.Date.time()
	soundRefs := refShape.MatchString(string(e.PSPReference)) && (e.OriginalReference == "" || refShape.MatchString(string(e.OriginalReference)))
	if !understood || !soundDelivery || !soundRefs || err != nil {
		n = provider.Notice{Kind: provider.Unrecognised, Outcome: provider.Outcome{
			Status: provider.Accepted, Code: cmp.Or(eventCodeShape.FindString(string(e.Code)), "unknown"),
		}}
	}
	n.At = at
	n.Final = n.Kind == provider.Capture && n.Status == provider.Succeeded && !p.multipleCaptures
	n.First = n.Kind == provider.Capture && n.Status == provider.Succeeded && !isRecapture(e.Reason)
	n.MayRepeat = n.Kind == provider.Capture && n.Status == provider.TakenBack
	n.PaymentRef = refShape.FindString(string(e.OriginalReference))
	n.PaymentID = paymentIDShape.FindString(string(e.MerchantReference))

	// A lone pspReference is the payment's on an authorisation's event, and the
	// operation's on a modification's. On others it is tried for want of better.
	own := refShape.FindString(string(e.PSPReference))
	switch n.Kind {
	case provider.Authorise:
		n.PaymentRef = cmp.Or(n.PaymentRef, own)
		n.Ref = n.PaymentRef // An expiry may have a reference of its own.
		if n.Status == provider.Succeeded {
			p.describe(&n.Outcome, e)
		} else {
			n.Slow = takesDays(string(e.Method))
		}
	case provider.Chargeback, provider.Unrecognised:
		if n.PaymentRef == "" && n.PaymentID == "" {
			n.PaymentRef = own
		}
	default:
		n.Ref = own
		// A modification's event may carry its own reference or the payment's.
		if provider.IsKey(string(e.MerchantReference)) {
			n.Key = string(e.MerchantReference)
		}
	}
	return n
}

// describe adds the method to an authorisation that succeeded.
func (p *Provider) describe(out *provider.Outcome, e event) {
	report := e.Extra.report(string(e.Method))
	if approval := string(e.Reason); approvalShape.MatchString(approval) {
		report.last4 = strings.Split(approval, ":")[1]
	}
	if e.Code == "RECURRING_CONTRACT" { // Its own reference is the token, and its amount is none.
		report.storedID, out.Amount = string(e.PSPReference), money.Amount{}
	}
	out.Method = report.method()
	var operations []string
	_ = json.Unmarshal([]byte(e.Operations), &operations) // Not every account is sent them.
	if p.paysOutright(string(e.Method)) || slices.Equal(operations, []string{"REFUND"}) {
		taken(out)
	} else {
		out.Grants = provider.Grants{MultiCapture: p.multipleCaptures, Increase: true} // Adyen says no only when it is tried.
	}
}

func (e event) operationNotice() (n provider.Notice, understood bool) {
	m := meanings[e.Code]
	if e.Code == "CANCEL_OR_REFUND" {
		m = meanings[e.Code+" "+e.Extra.Action]
	}
	n.Kind = m.kind
	reason := reasonCode(string(e.Reason))
	switch {
	case e.Success == "true":
		n.Status = m.ifTrue
	case e.Success != "false", approvalShape.MatchString(string(e.Reason)):
	case m.ifFalse != "" && (m.kind == provider.Capture || m.kind == provider.Increase) && holdExpired.MatchString(reason):
		n.Status = provider.Lapsed
	default:
		n.Status = m.ifFalse
	}
	if n.Status != provider.Succeeded && n.Status != provider.Accepted {
		n.Code = cmp.Or(reason, strings.ToLower(string(e.Code)))
	}
	if n.Status == provider.Declined && n.Kind == provider.Authorise {
		n.Advice = declineAdvice(n.Code)
	} else if n.Status == provider.Declined {
		n.AlreadyDone = alreadyDone.MatchString(reason)
	}
	// An expiry's figure is what was left, not the operation's.
	if n.Status == provider.Lapsed || n.Kind == provider.Void {
		return n, n.Status != ""
	}
	n.Amount = e.amount()
	movedNothing := n.Status == provider.Succeeded && n.Kind != provider.Authorise && n.Amount.Minor <= 0
	return n, n.Status != "" && !movedNothing
}

// isRecapture knows "Transaction Recaptured" and "Transaction Auto-recaptured".
func isRecapture(reason text) bool {
	return strings.Contains(strings.ToLower(string(reason)), "recaptured")
}
