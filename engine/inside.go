package engine

import (
	"context"

	"github.com/payonce/payonce/internal/pace"
	"github.com/payonce/payonce/internal/store"
)

// Inside is for payonce's own packages, such as recovery and the CLI. What it
// returns is no part of the API, and may change in any release.
func (e *Engine) Inside() inside { return inside{e.store, e.cfg.OnComplete != nil, e} }

type inside struct {
	Store *store.Store
	// HasHook says that this process can run OnComplete.
	HasHook bool
	e       *Engine
}

// Traffic returns the counts for a provider's name, checkout's calls included.
func (in inside) Traffic(name string) (t pace.Traffic) {
	if a := in.e.named(name); a != nil {
		t = pace.Traffic{Answered: a.answered.Load(), Failed: a.failed.Load(), Throttled: a.throttled.Load()}
		if until := a.quietUntil.Load(); until != nil {
			t.QuietUntil = in.Store.Local(*until)
		}
	}
	return t
}

// resumed is how a lane stands after recovery's turn at it.
type resumed struct {
	// Finished means that the lane is closed.
	Finished bool
	// Failed means that its latest call or hook failed.
	Failed bool
}

// Resume drives a lane that recovery has claimed. Cancelling ctx does not stop
// it: [Engine.Close] waits for it, or abandons it.
func (in inside) Resume(ctx context.Context, claim store.Claim) (r resumed, err error) {
	e := in.e
	if err := e.enter(false); err != nil {
		return r, err
	}
	defer e.leave()
	ctx, observed := e.telemetry.startCall(ctx, callResume)
	defer func() { observed.end(reply{err: err}.result()) }()
	d := e.newDriver(ctx, e.actors.recovery)
	d.holder, d.lane = claim.Holder, claim.Lane
	p, err := d.load(claim.PaymentID)
	if err != nil || p == nil {
		return r, unavailable(err)
	}
	if d.adopt(p); p.lane(d.lane).Holder == d.holder {
		err = d.drive()
	}
	return resumed{Finished: d.p.lane(d.lane).No == 0, Failed: d.stumbled}, unavailable(err)
}

// ResumeNotice tries a notice that recovery has claimed, and reports whether
// it needs nothing more.
func (in inside) ResumeNotice(ctx context.Context, item store.InboxItem) (done bool, err error) {
	e := in.e
	if err := e.enter(false); err != nil {
		return false, err
	}
	defer e.leave()
	return e.takeNotice(ctx, item)
}
