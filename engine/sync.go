package engine

import (
	"context"
	"net/url"

	"github.com/payonce/payonce/provider"
)

// Sync is for the page that a shopper returns to from a challenge. It advances
// the payment, then answers as a replay of the payment's key would.
func (e *Engine) Sync(ctx context.Context, req SyncRequest) (*Payment, error) {
	id, err := parsePaymentID(req.PaymentID)
	if err != nil {
		return nil, err
	}
	returned := url.Values{}
	for name, values := range req.ReturnQuery { // the caller's map must not outlive the call
		returned[name] = append([]string(nil), values...)
	}
	return e.serve(ctx, callSync, id, func(d *driver) (bool, error) {
		p, err := d.load(id)
		if err != nil {
			return false, err
		}
		if !p.is(req.Account, id) {
			return false, notFound()
		}
		d.recorded = true
		d.adopt(p)
		if len(returned) == 0 || d.psp == nil || d.psp.continuer == nil || !p.challenged() {
			return true, nil
		}
		return d.passOn(returned)
	}).payment()
}

// passOn gives the provider the shopper's answer to a challenge.
func (d *driver) passOn(returned url.Values) (drive bool, err error) {
	auth := d.p.auth()
	outcome, failed := d.call(callContinue, auth, d.e.calls.start(),
		func(ctx context.Context, req provider.Request) (provider.Outcome, error) {
			return d.psp.continuer.Continue(ctx, req, returned)
		})
	d.failure = nil // no try of the lane's own has failed
	switch {
	case failed == nil:
		return d.hear(auth.no, outcome) == nil, nil
	case failed.Class != provider.Refused:
		return false, nil // pending: the provider's notice, or another Sync, will tell
	}
	// A notice may have settled the payment meanwhile, and spent the query.
	if err := d.reload(); err != nil || !d.p.challenged() {
		return true, err
	}
	refusal := invalid("ReturnQuery", "was refused by the provider: "+failed.Error())
	refusal.PaymentID = d.p.ID.PaymentID()
	return false, refusal
}
