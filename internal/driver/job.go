package driver

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/store"
)

// maxMoves stops a loop that never rests, which only a fault of ours or a
// provider that contradicts itself could cause.
const maxMoves = 10_000

// job is one piece of work on one payment.
type job struct {
	d   *Driver
	ctx context.Context
	// gone is closed when the caller or operator has stopped waiting. It is nil
	// if there never was one.
	gone <-chan struct{}
	// account is on whose behalf it reads, where that is known.
	account string
	seat

	in payment.Input
	p  *payment.Payment
	// known is p, once that has the caller's key, for a caller who stops waiting.
	known atomic.Pointer[payment.Payment]

	// wroteFrom is when the latest write began, by this machine's clock.
	wroteFrom time.Time
	// inboxRead says that the stored notices were applied after a run of the hook.
	inboxRead bool
	// arrival is the notice being applied, if the inbox may not have it yet.
	arrival *store.InboxItem
}

// newJob gives the job ctx's values but the driver's lifetime: a caller who
// hangs up must not turn an answer on its way into an unknown outcome.
func (d *Driver) newJob(ctx context.Context, role payment.Role, actor string) *job {
	return &job{d: d, ctx: &detached{d.life, ctx}, in: payment.NewInput(role, actor, rand.Int64()|1)}
}

// makeMoves goes on until the rules give an answer. An error is a refusal or the
// database's. After the latter the lease lapses, and recovery starts again from
// what was recorded.
func (r *runner) makeMoves() error {
	r.consult()
	for moves := 0; moves < maxMoves; moves++ {
		if err := r.takeTurn(); err != nil {
			return err
		}
		if r.p.NeedsReviews(&r.in, r.d.store.Now) {
			if err := r.readReviews(); err != nil {
				return err
			}
		}
		m := payment.Decide(r.p, r.in, r.env())
		var err error
		switch m.Do {
		case payment.DoAnswer:
			r.proceed(m.Next)
			return m.Err
		case payment.DoWrite:
			err = r.write(&m)
		case payment.DoReschedule:
			err = r.reschedule(&m)
		case payment.DoOpenReview:
			err = r.openReview(&m)
		case payment.DoCall:
			err = r.callProvider(&m)
		case payment.DoRunHook, payment.DoShareHook:
			err = r.runHook(&m)
		case payment.DoWait:
			moves-- // the caller's patience limits these
			err = r.wait(&m)
		}
		if err != nil {
			return err
		}
	}
	return errors.New("the payment does not come to rest")
}

func (j *job) env() payment.Env {
	env := payment.Env{Now: j.d.store.Now(), Jitter: rand.Float64(), Attended: j.attended(), SharesHook: true, Process: j.d.process}
	if psp := j.d.identified(j.p.Provider); psp != nil {
		env.Provider = &psp.facts
	}
	return env
}

// proceed takes the input that follows a move that has been made.
func (j *job) proceed(next payment.Input) {
	if j.in = next; next.HasKey {
		j.known.Store(j.p)
	}
}

func (j *job) attended() bool {
	select {
	case <-j.gone:
		return false
	default:
		return j.gone != nil
	}
}

// detached has one context's values and another's lifetime.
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
