package driver

import (
	"sync"
	"time"

	"github.com/payonce/payonce/internal/contain"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/internal/store"
)

// slowHook is the longest that a provider's reply waits to share the hook's commit.
const slowHook = 250 * time.Millisecond

// completion is one payment's way through the hook.
type completion struct {
	// shown is the payment as the hook sees it.
	shown     *payment.Payment
	inboxRead bool

	// mu is held while the hook commits, and while its job works beside it.
	mu sync.Mutex
	// move has the write that completes the payment. It is nil once there is none.
	move   *payment.Move
	result store.Appended
	// err is what came of committing the outcome first.
	err error
	// lease is renewed while the hook runs.
	lease *watched
}

// runHook commits the hook and the move to completed together. The guarded
// write comes last, so a slow hook holds none of our rows, and of two that
// race only one commits.
//
// A job keeps its turn for as long as it has a reply that is not committed.
func (j *job) runHook(m *payment.Move) error {
	c := &completion{shown: m.Write.After, inboxRead: j.inboxRead, move: new(*m)}
	run := hookRun{ctx: j.ctx, hasFailed: j.p.Lane(payment.MainLane).Tries > 0, unattended: j.gone == nil}
	j.keepLease(c)
	defer func() { j.d.watch.remove(c.lease) }()

	var failure error
	if m.Do == payment.DoShareHook {
		failure = j.shareHook(run, c)
	} else {
		j.yieldTurn()
		failure = j.d.complete(run, c)
	}
	if c.err != nil {
		return c.err
	}
	if err := j.awaitTurn(); err != nil {
		return err
	}
	if c.result.Won {
		return j.completed(c)
	}
	if failure != nil && !j.hasReply() {
		j.in.Reply = payment.HookFailure(failure)
		j.d.cfg.Logger.Warn().Str("payment", j.p.ID.PaymentID()).Str("error", redact.Text(failure.Error())).Msg("OnComplete failed")
	}
	if err := j.reread(); err != nil || failure != nil || j.inboxRead {
		return err
	}
	// The write has lost, perhaps to a notice that waits for this reference.
	j.inboxRead = true
	return j.applyStored(c.shown.Auth().Ref, nil)
}

// keepLease has the lane renewed as the job now has it. A renewal that knows
// only an earlier version would change nothing.
func (j *job) keepLease(c *completion) {
	limit := time.Now().Add(2 * j.d.cfg.HookTimeout)
	if c.lease != nil {
		j.d.watch.remove(c.lease)
	}
	c.lease = new(j.underLease(limit))
	j.d.startWatching(c.lease)
}

func (j *job) hasReply() bool { return j.in.Reply != nil }

func (j *job) completed(c *completion) error {
	j.d.announce(c.move.Write, c.result)
	// Another job may have changed the payment since, or read the hook's entry.
	if undisturbed := j.desk.p == j.p; undisturbed {
		j.share(c.move.Write.After)
	} else if err := j.reread(); err != nil {
		return err
	}
	j.proceed(c.move.Next)
	return nil
}

// shareHook runs the hook on a reply that is not committed yet, and commits that
// by itself if the hook is slow or does not commit.
func (j *job) shareHook(run hookRun, c *completion) (failure error) {
	var once sync.Once
	separate := func() {
		once.Do(func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if !c.result.Won {
				c.err = contain.Inline(func() error { return j.commitOutcomeFirst(c) })
			}
		})
	}
	slow := time.AfterFunc(slowHook, separate)
	failure = j.d.complete(run, c)
	slow.Stop()
	separate()
	return failure
}

// commitOutcomeFirst leaves c with a write that only completes the payment, or
// with none if the rules now want something else.
func (j *job) commitOutcomeFirst(c *completion) error {
	defer j.yieldTurn()
	c.move, j.in.OutcomeFirst = nil, true
	outcome := payment.Decide(j.p, j.in, j.env())
	if outcome.Do != payment.DoWrite {
		return nil
	}
	if err := j.write(&outcome); err != nil {
		return err
	}
	if next := payment.Decide(j.p, j.in, j.env()); next.Do == payment.DoRunHook {
		c.move = &next
		j.keepLease(c)
	}
	return nil
}
