package engine

import (
	"context"
	"sync"
	"time"
)

// renewals keeps the leases of calls that run long. One loop serves them all,
// and runs only while there are calls.
type renewals struct {
	mu             sync.Mutex
	calls          []*leasedCall
	running, added bool
}

// leasedCall is a call under a lease. Its times are by this machine's clock.
type leasedCall struct {
	p           *payment
	lane        int32
	next, limit time.Time
	index       int // in calls
}

// keepingLease runs someone else's code. It renews the lease if that runs
// long, but not past limit, so that code which never returns can be taken over.
func (d *driver) keepingLease(limit time.Time, run func() error) (err error) {
	if e, lane := d.e, d.p.lane(d.lane); lane.Holder == d.holder {
		d.leasedCall = leasedCall{p: d.p, lane: d.lane, next: e.store.Local(lane.Due).Add(-e.cfg.Lease / 2), limit: limit}
		if first := e.renewals.add(&d.leasedCall); first {
			go e.renewLeases()
		}
		defer e.renewals.remove(&d.leasedCall)
	}
	defer contain(&err)
	return run()
}

// renewLeases ignores failure: safety rests on the version and the derived
// key, never on a lease.
func (e *Engine) renewLeases() {
	for {
		due, more := e.renewals.due(e.cfg.Lease / 3)
		if !more {
			return
		}
		for _, call := range due {
			lane := call.p.lane(call.lane)
			lane.Due = e.store.Now().Add(e.cfg.Lease)
			go func() { // apart, so that one that hangs holds up no other
				ctx, cancel := context.WithTimeout(e.life, e.cfg.Lease)
				defer cancel()
				_, _ = e.store.Reschedule(ctx, call.p.rescheduling(lane))
			}()
		}
		select {
		case <-time.After(e.cfg.Lease / 8):
		case <-e.life.Done():
			return
		}
	}
}

// add reports whether the loop must be started.
func (r *renewals) add(call *leasedCall) (first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	call.index, r.calls = len(r.calls), append(r.calls, call)
	first, r.running, r.added = !r.running, true, true
	return first
}

func (r *renewals) remove(call *leasedCall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := len(r.calls) - 1
	r.calls[last].index, r.calls[call.index] = call.index, r.calls[last]
	r.calls[last], r.calls = nil, r.calls[:last]
}

// due returns the calls to renew now, and puts each off by interval. The loop
// ends if there has been no call since it last looked.
func (r *renewals) due(interval time.Duration) (calls []leasedCall, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for _, call := range r.calls {
		if now.After(call.next) && now.Before(call.limit) {
			call.next = now.Add(interval)
			calls = append(calls, *call)
		}
	}
	r.running, r.added = r.added || len(r.calls) > 0, false
	return calls, r.running
}
