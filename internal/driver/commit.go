package driver

import (
	"context"
	"errors"
	"time"

	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/store"
)

const (
	// A database that fails is given a moment, so that new work is refused
	// promptly. A provider's answer is worth holding on to for longer.
	briefOutage = 2 * time.Second
	longOutage  = time.Minute

	firstRepeat, lastRepeat = 5 * time.Millisecond, 200 * time.Millisecond
)

// errKeyLost is a write with a new key that lost, although nobody else has
// written to its payment. Another payment may have the key.
var errKeyLost = errors.New("the key could not be recorded")

// write commits an entry. If that loses, the job decides again on the winner's payment.
func (j *job) write(m *payment.Move) error {
	w, decidedOn := m.Write, j.p.Version()
	j.wroteFrom = time.Now()
	result, attempt, err := persist(j, func(a store.Attempt) (store.Appended, error) { return j.d.store.Append(j.ctx, w, a) })
	if err != nil {
		return err
	}
	if result.Won {
		j.share(w.After)
		j.d.announce(w, result)
	} else if err := j.reread(); err != nil {
		return err
	}
	switch {
	case result.Won, attempt.Repeat && w.In(j.p):
		j.proceed(m.Next)
	case w.NewKey != nil && j.p.Version() == decidedOn:
		return errKeyLost
	}
	return nil
}

func (j *job) reschedule(m *payment.Move) error {
	change := m.Reschedule
	j.wroteFrom = time.Now()
	won, _, err := persist(j, func(store.Attempt) (bool, error) { return j.d.store.Reschedule(j.ctx, change) })
	if err != nil {
		return err
	}
	if !won {
		return j.reread()
	}
	j.share(j.p.Rescheduled(change))
	j.proceed(m.Next)
	return nil
}

func (j *job) openReview(m *payment.Move) error {
	review := m.Review
	if m.Next.Notice == payment.NoticeEarly {
		if err := j.storeArrival(); err != nil {
			return err
		}
	}
	_, _, err := persist(j, func(store.Attempt) (struct{}, error) { return struct{}{}, j.d.openReview(j.ctx, review) })
	if err != nil {
		return err
	}
	// Whoever has ended its cause meanwhile found no review to close, so this job must see that.
	j.proceed(m.Next)
	return j.reread()
}

func (d *Driver) openReview(ctx context.Context, review *payment.Review) error {
	opened, err := d.store.OpenReviews(ctx, *review)
	if opened > 0 {
		d.cfg.Logger.Error().Str("payment", review.PaymentID.PaymentID()).Str("reason", string(review.Reason)).
			Str("detail", review.Detail).Msg("review opened")
	}
	return err
}

func (j *job) readReviews() error {
	reviews, _, err := persist(j, func(store.Attempt) ([]payment.Review, error) { return j.d.store.Reviews(j.ctx, j.p.ID) })
	if err == nil {
		j.in.Reviews = &reviews
	}
	return err
}

// load returns the payment that a key belongs to, or nil.
func (j *job) load(key payment.ID) (*payment.Payment, error) {
	p, _, err := persist(j, func(store.Attempt) (*payment.Payment, error) { return j.d.store.LoadFor(j.ctx, j.account, key) })
	return p, j.d.list(j.ctx, err, j.in.Holder)
}

// unreadablePause is how long a payment that cannot be read is left for a
// process that can, before this one looks again.
const unreadablePause = 30 * time.Second

// List lists the payment if err says that it cannot be read, and returns err.
func (d *Driver) List(ctx context.Context, err error) error { return d.list(ctx, err, 0) }

// list goes by the payment's lanes, or by a review if it has none. If that
// fails, the next to meet the payment tries again.
func (d *Driver) list(ctx context.Context, err error, holder int64) error {
	if unreadable, ok := errors.AsType[*payment.Unreadable](err); ok {
		if open, failed := d.store.MarkUnreadable(ctx, unreadable, holder, d.store.Now().Add(unreadablePause)); !open && failed == nil {
			_ = d.openReview(ctx, unreadable.Review())
		}
	}
	return err
}

// persist repeats a statement until the database answers. A write whose reply
// was lost is repeated, never checked by a read, which could overtake it.
func persist[T any](j *job, try func(store.Attempt) (T, error)) (result T, attempt store.Attempt, err error) {
	var failingSince time.Time
	for delay := firstRepeat; ; delay = min(2*delay, lastRepeat) {
		if result, err = try(attempt); err == nil || store.Rejected(err) {
			return result, attempt, err
		}
		if _, unreadable := errors.AsType[*payment.Unreadable](err); unreadable {
			return result, attempt, err
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		limit := briefOutage
		if errors.Is(err, store.ErrContended) {
			attempt.Alone, limit = true, j.d.cfg.MaxWait
		} else {
			attempt.Repeat = true
		}
		if j.in.Engaged() {
			limit = longOutage
		}
		if time.Since(failingSince) > limit {
			return result, attempt, err
		}
		select {
		case <-time.After(delay):
		case <-j.ctx.Done():
			return result, attempt, err
		}
	}
}
