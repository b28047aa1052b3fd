package audit

import (
	"slices"
	"strings"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
)

// checkOpenWork wants everything finished, or else waiting for a reason that
// the provider's side bears out.
func (j *judge) checkOpenWork() {
	hasLane := func(number int) bool {
		return slices.ContainsFunc(j.lanes, func(l lane) bool { return l.number == number })
	}
	for _, o := range j.ops {
		if o.open() && !hasLane(laneOf(o)) {
			j.failf(Forgotten, "the %s of %d is %s, and nothing will take it up", o.kind, o.minor, o.status)
		}
	}
	state := j.last().state
	keepsHold := j.stillHeld() != 0 && (!j.heldAfterGivenUp() || !j.provider.missed(j.books[0].Operation))
	if finished := slices.Contains([]string{"completed", "declined", "voided", "expired", "failed"}, state); !hasLane(1) && (!finished || keepsHold) {
		j.failf(Forgotten, "it is %s with %d held, and nothing will take it up", state, j.stillHeld())
	}
	for _, d := range j.disputes {
		if !ended(d.status) && d.status != "" && !hasLane(d.number) {
			j.failf(Forgotten, "a dispute is %s, and is not listed", d.status)
		}
	}
	// The providers of a run never contradict themselves, so only missing news or a shopper calls for a review.
	for _, r := range j.reviews {
		awaitsNews := (r.reason == "notice_unapplied" || r.reason == "unrecorded_operation") && j.inTheDark()
		if !awaitsNews && !j.awaitsCapture(r) && !j.explains(r) {
			j.failf(NeedlessWait, "a review is open: %s: %s", r.reason, r.detail)
			continue
		}
		j.report.Waiting[r.reason]++
		j.report.Listed = append(j.report.Listed, j.id)
	}
	for _, l := range j.lanes {
		if class, fault := j.judgeLane(l); fault != "" {
			j.failf(class, "lane %d waits on %s, but %s", l.number, l.reason, fault)
			continue
		}
		if j.report.Waiting[l.reason]++; l.reason != "hold" && l.reason != "debit_processing" && j.dispute(l.number) == nil {
			j.report.Listed = append(j.report.Listed, j.id)
		}
	}
}

// awaitsCapture reports whether a review is of staff's void, behind a capture of unknown outcome.
// The void may have released only what the capture left, and the capture's lane is judged in its own right.
func (j *judge) awaitsCapture(r review) bool {
	_, voided := j.byStaff(provider.Void)
	capturing := j.find(func(o *operation) bool { return o.kind == "capture" && o.open() }) != nil
	return r.reason == "notice_unapplied" && strings.Contains(r.detail, "reports a void") && voided && capturing
}

// noteWaiting adds the payment's id and reference if its notices have cause to
// wait: an open operation, which is judged in its own right, or a lost webhook.
func (j *judge) noteWaiting(mayWait map[string]bool) {
	if j.find((*operation).open) == nil && !j.inTheDark() {
		return
	}
	mayWait[j.id] = true
	for _, e := range j.entries {
		if e.ref != "" {
			mayWait[e.ref] = true
		}
	}
}

func laneOf(o *operation) int {
	if o.kind == "refund" {
		return o.number
	}
	return 1
}

// judgeLane returns why a lane should not be open, or no fault.
func (j *judge) judgeLane(l lane) (class Class, fault string) {
	// A lane waits on the last operation that it sent: a challenge's void, but not a void that is only wanted.
	var o *operation
	for _, each := range j.ops {
		if each.open() && laneOf(each) == l.number && (o == nil || each.status != "recorded") {
			o = each
		}
	}
	switch l.reason {
	case "outcome_unknown", "awaiting_provider", "debit_processing":
		if o != nil && o.status == "accepted" && (j.awaitsBank() || j.returnedAfterFailure(o)) {
			break
		}
		if o == nil {
			return NeedlessWait, "no operation is open"
		}
		return NeedlessWait, j.wouldSettle(o)
	case "hold":
		if o != nil || j.stillHeld() == 0 && !j.missedEndOfHold() {
			return Forgotten, "there is no idle hold"
		}
	case "overtaken":
		if !j.missedEndOfHold() {
			return NeedlessWait, "we were told all that staff did"
		}
	case "evidence_unbooked":
		if !j.awaitsMissingNews() {
			return NeedlessWait, "no webhook is missing"
		}
	case "captured_unwanted":
		captured, did := j.byStaff(provider.Capture)
		inPart := captured.Amount.Minor < j.ops[0].minor && slices.ContainsFunc(j.intents, func(i *Intent) bool { return i.Verb == Pay })
		wantedVoid := j.find(func(o *operation) bool { return o.kind == "void" }) != nil
		if unwanted := did && inPart || (did || j.tookAtOnce()) && wantedVoid; !unwanted {
			return NeedlessWait, "nothing was captured against the shop's wishes"
		}
	case "dispute_needs_response", "dispute_open":
		if d := j.dispute(l.number); d == nil || ended(d.status) {
			return NeedlessWait, "no such dispute is open"
		}
	case "capture_taken_back":
		if j.total(sandbox.MoveCaptureBack) == 0 {
			return NeedlessWait, "the provider took nothing back"
		}
	case "refunded_before_hook":
		if last := j.last(); j.shipments != 0 || last.refunded+last.reserved+last.charged == 0 {
			return NeedlessWait, "that is not so"
		}
	case "void_refused":
		if !slices.ContainsFunc(j.books, func(r sandbox.Record) bool {
			return r.Operation.Kind == provider.Void && r.Operation.Status == provider.Declined
		}) {
			return NeedlessWait, "the provider refused no void"
		}
	default:
		return Forgotten, "the faults have stopped"
	}
	return "", ""
}

// wouldSettle names what would give an open operation its outcome, if anything would.
func (j *judge) wouldSettle(o *operation) string {
	call := Call{j.id, o.kind, o.minor}
	if o.kind == "void" {
		call.Minor = 0
	}
	history := slices.DeleteFunc(slices.Clone(j.books), func(r sandbox.Record) bool {
		op := r.Operation
		return string(op.Kind) != o.kind || o.kind != "void" && op.Amount.Minor != o.minor || op.Status == provider.Absent || op.ByStaff
	})
	if _, loose := j.looseSession(); loose && o.kind == "authorise" && len(history) > 1 {
		history = history[len(history)-1:] // the latest attempt
	}
	// The void of a hold that came late follows one that found nothing, or was never sent.
	at := count(j.ops, func(earlier *operation) bool {
		return o.kind == "void" && earlier.kind == "void" && earlier.number < o.number && !earlier.firstSent.IsZero()
	})
	if at >= len(history) {
		at = -1
	}
	if at >= 0 {
		landed := history[at].Operation
		// Stripe keeps only the totals of captures and increases, and makes no object for a refund that it refuses outright.
		leftNoTrace := (o.kind == "capture" || o.kind == "increase") && landed.Status == provider.Declined ||
			o.kind == "refund" && (landed.Code == sandbox.CodeDisputed || landed.Code == sandbox.CodeTooLarge)
		if j.provider.CanLookUp && !leftNoTrace {
			return "a look-up would settle it"
		}
		// A challenge that nobody has answered has no webhook.
		if !j.provider.CanLookUp && landed.Status != provider.ActionRequired && !j.provider.missed(landed) {
			return "its webhook was delivered"
		}
	}
	if j.provider.CanLookUp && o.kind == "capture" && j.stillHeld() == 0 {
		return "a look-up would show that the hold has gone without it"
	}
	// A quarter of the window is left as the engine's margin.
	window := j.provider.Books.Info().KeyWindow
	remembered := j.now.Sub(o.firstSent) < window-window/4
	switch {
	case o.status == "accepted" && at >= 0, j.provider.StoredErrors[call]:
		return ""
	case o.firstSent.IsZero():
		return "it was never sent"
	case remembered && !j.provider.CanLookUp && j.refusedAResend(o):
		return "" // it would be refused again, which proves nothing of the first send
	case remembered:
		return "a resend would settle it"
	case j.provider.CanLookUp:
		return "a look-up would prove that it never happened"
	}
	return ""
}

// refusedAResend reports whether the provider turned away, as invalid, an
// operation that the journal has sent more than once.
func (j *judge) refusedAResend(o *operation) bool {
	return o.status == "doubted" && slices.ContainsFunc(j.provider.Books.Requests(), func(r sandbox.Request) bool {
		return r.PaymentID == j.id && string(r.Kind) == o.kind && r.Failure == sandbox.Invalid
	})
}
