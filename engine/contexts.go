package engine

import (
	"context"
	"sync/atomic"
	"time"
)

// timeouts hands out contexts that end a fixed time from now, or with their
// parent. A payment needs four, so those that start together share one timer,
// and may end a hundredth of that time early.
type timeouts struct {
	parent context.Context
	after  time.Duration
	latest atomic.Pointer[timeout]
}

type timeout struct {
	ctx     context.Context
	cancel  context.CancelFunc // never called: nobody knows who is the last to use ctx
	started time.Time
}

func (t *timeouts) start() context.Context {
	shared := t.latest.Load()
	if shared == nil || time.Since(shared.started) > t.after/100 {
		shared = &timeout{started: time.Now()}
		shared.ctx, shared.cancel = context.WithDeadline(t.parent, shared.started.Add(t.after))
		t.latest.Store(shared)
	}
	return shared.ctx
}

// detached has a caller's values but a lifetime of the engine's: a caller who
// hangs up must not turn an answer on its way into an unknown outcome.
type detached struct {
	context.Context
	values context.Context
}

// Value asks the lifetime first, which knows only the key by which package
// context finds the parent that cancels.
func (d *detached) Value(key any) any {
	if value := d.Context.Value(key); value != nil {
		return value
	}
	return d.values.Value(key)
}
