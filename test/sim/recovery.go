package sim

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/provider"
)

// nextDue returns the lane that recovery will claim next, and when.
func (w *world) nextDue() (next *row, nextLane *laneRow, at time.Duration) {
	at = never
	for _, r := range w.rows {
		for i := range r.lanes {
			if lane := &r.lanes[i]; lane.due < at {
				next, nextLane, at = r, lane, lane.due
			}
		}
	}
	if next == nil {
		return nil, nil, never
	}
	return next, nextLane, max(at+w.sweepLag, w.sweepsResume, w.now)
}

func (p *process) sweeps(queue payment.Queue) bool {
	if !strings.HasPrefix(string(queue), string(payment.QueueHook)) {
		return p.provider != nil
	}
	return p.provider != nil && p.HasHook && (queue == payment.QueueHook || queue == payment.HookQueue(p.Hook))
}

func (w *world) claim(r *row, lane *laneRow) {
	on := pickWhere(&w.dice, w.processes[:], func(p *process) bool { return p.sweeps(lane.Queue) })
	if on == nil {
		w.fail(Forgotten, "%s waits in the queue %q, which no process sweeps", r, lane.Queue)
		return
	}
	if lane.Holder != 0 {
		w.saw(leaseTakenOver)
	}
	j := w.newJob(w.dice.fork(0), on, payment.RoleRecovery, "recovery", r)
	j.in.Lane = lane.No
	r.lease(lane, j.in.Holder, on.Lease)
	j.then(j.latency(), (*job).resume)
}

func (j *job) resume() {
	if j.p = j.row.read(); j.p.Lane(j.in.Lane).Holder == j.in.Holder {
		j.goOn()
	}
}

// takeNotice applies a notice that arrived at a time, and keeps it for as long as the rules say.
func (w *world) takeNotice(r *row, n provider.Notice, arrived time.Duration) {
	j := w.newJob(w.dice.fork(1), pick(&w.dice, w.processes[0], w.processes[2]), payment.RoleRecorder, "notice", r)
	if unfit := payment.VetNotice(&n); unfit != nil {
		panic(unfit)
	}
	j.in.Command = payment.ApplyNotice{Notice: n}
	j.ended = func(err error) {
		if err != nil && !errors.Is(err, errCrashed) {
			w.fail(WrongBooks, "the rules refuse a true notice: %v", err)
		}
		fate := j.in.Notice
		if err != nil { // the provider had no acknowledgement
			fate = payment.NoticeUntried
		}
		if fate == payment.NoticeApplied {
			w.reviews = slices.DeleteFunc(w.reviews, func(review *payment.Review) bool { return review.PaymentID == r.record.ID && review.EndsWith(&n) })
		}
		if retry := fate.RetryIn(w.now-arrived, w.now-arrived); retry > 0 {
			w.saw(noticeKept)
			w.after(retry, func() { w.takeNotice(r, n, arrived) })
		}
	}
	if w.telling {
		w.tell("%s has the notice %s", j, describeNotice(&n))
	}
	// One without our id finds its payment only by a reference that has been recorded.
	if n.PaymentID == "" && !r.audit.hasRef(n.PaymentRef) {
		j.in.Notice = payment.NoticeUnmatched
		j.end(nil)
		return
	}
	j.then(j.latency(), (*job).read)
}
