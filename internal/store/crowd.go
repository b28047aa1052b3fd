package store

import "sync/atomic"

// crowd is what a store's batchers know of each other, since the same callers
// go from one to the next. It only decides how large batches get.
type crowd struct {
	processors int64
	running    atomic.Int64 // batches
	latest     atomic.Pointer[wave]
}

// hasRoom reports whether this process could feed one more batch. If not,
// starting one would only make each of them smaller.
func (c *crowd) hasRoom() bool { return c.running.Load() < c.processors }

// A wave is the callers that one batch has answered. Most of them write again
// as soon as they run, so a batch that left before they had all woken would
// spend a statement on only a few.
type wave struct {
	asleep atomic.Int64
	awake  chan struct{}
}

// newWave returns nil for a lone caller, whom nobody need wait for.
func (c *crowd) newWave(callers int) *wave {
	if callers == 1 {
		return nil
	}
	w := &wave{awake: make(chan struct{})}
	w.asleep.Store(int64(callers))
	c.latest.Store(w)
	return w
}

func (w *wave) woke() {
	if w != nil && w.asleep.Add(-1) == 0 {
		close(w.awake)
	}
}

// waitForWave returns when the latest wave has woken, or enough is closed.
// Those callers need only a processor, so this never waits for I/O.
func (c *crowd) waitForWave(enough <-chan struct{}) {
	if w := c.latest.Load(); w != nil {
		select {
		case <-w.awake:
		case <-enough:
		}
	}
}
