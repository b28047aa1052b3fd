package recovery

import (
	"context"
	"sync"
	"time"
)

// gatherFor is how long a claim waits for a quarter of the workers to be free,
// since a statement costs much the same for one row as for many.
const gatherFor = 5 * time.Millisecond

// crew counts one pump's workers.
type crew struct {
	workers int
	busy    counter[string] // by account
	freed   chan struct{}
	working sync.WaitGroup

	// mu makes a reservation's check and its count one step.
	mu        sync.Mutex
	dismissed bool
}

func (c *crew) free() int { return c.workers - c.busy.sum() }

// reserve takes as many of the workers wanted as the account may have.
func (c *crew) reserve(account string, want int) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, free := c.busy.of(account), c.free()
	for n < want && !c.dismissed && !hasItsShare(held+n, free-n) {
		n++
	}
	c.add(account, n)
	return n
}

// add counts workers in, or out if n is negative.
func (c *crew) add(account string, n int) {
	if n != 0 { // adding none can race with the end of a Wait
		c.busy.add(account, n)
		c.working.Add(n)
	}
}

func (c *crew) release(account string) {
	c.add(account, -1)
	signal(c.freed)
}

// dismiss refuses any more reservations, and waits for the workers.
func (c *crew) dismiss() {
	c.mu.Lock()
	c.dismissed = true
	c.mu.Unlock()
	c.working.Wait()
}

// awaitWorkers returns how many workers are free: none only if ctx has ended.
func (c *crew) awaitWorkers(ctx context.Context) int {
	enough, gathered := max(c.workers/4, 1), time.After(gatherFor)
	for {
		if free := c.free(); free >= enough {
			return free
		}
		select {
		case <-c.freed:
		case <-gathered:
			enough = 1
		case <-ctx.Done():
			return 0
		}
	}
}
