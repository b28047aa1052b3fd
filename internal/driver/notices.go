package driver

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/payonce/payonce/internal/contain"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/internal/store"
	"github.com/payonce/payonce/provider"
)

// confirmTimeout leaves a webhook time to be answered.
const confirmTimeout = 3 * time.Second

// Notify stores a provider's notices, and applies those that it can. signedBy is
// the merchant whose own credentials vouch for them, if the provider's do not.
func (d *Driver) Notify(ctx context.Context, providerName, signedBy string, notices []provider.Notice) error {
	psp := d.named(providerName)
	if psp == nil {
		return payment.Invalid("Provider", "names no provider that this process has")
	}
	items := make([]store.InboxItem, len(notices))
	for i, n := range notices {
		if refusal := payment.VetNotice(&n); refusal != nil {
			return refusal
		}
		items[i] = store.InboxItem{Notice: n, ReceivedAt: d.store.Now()}
	}
	if err := d.gate.enter(pass{class: webhooks}); err != nil {
		return err
	}
	defer d.gate.leave(pass{class: webhooks})
	for _, item := range items {
		wanted, err := d.file(ctx, psp, signedBy, &item)
		if wanted && err == nil {
			_, err = d.takeNotice(ctx, item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ResumeNotice tries a notice that recovery has claimed, and reports whether
// it needs nothing more.
func (d *Driver) ResumeNotice(ctx context.Context, item store.InboxItem) (done bool, err error) {
	if err := d.gate.enter(pass{class: accepted}); err != nil {
		return false, err
	}
	defer d.gate.leave(pass{class: accepted})
	return d.takeNotice(ctx, item)
}

// takeNotice applies a notice if it can, and stores it with when to try again.
func (d *Driver) takeNotice(ctx context.Context, item store.InboxItem) (done bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, d.cfg.MaxWait)
	defer cancel()
	j := d.newJob(ctx, payment.RoleRecorder, d.actors.notice)
	j.ctx = ctx // with no provider call to see through, it can stop with its caller
	if !item.IsRetry() {
		j.arrival = new(item)
	}
	fate, err := j.applyNotice(item)
	if err != nil {
		d.cfg.Logger.Warn().Str("error", redact.Text(err.Error())).Msg("a notice could not be applied yet")
	}
	if fate != payment.NoticeUnmatched && j.p != nil {
		item.Account = j.p.Account
	}
	now := d.store.Now()
	retry := fate.RetryIn(now.Sub(item.ReceivedAt), item.WasDue.Sub(item.ReceivedAt))
	if retry > 0 {
		item.Due = now.Add(retry)
	}
	err = j.putNotice(item)
	if namesOnlyARef := item.Notice.PaymentID == ""; err == nil && fate == payment.NoticeUnmatched && namesOnlyARef && !item.IsRetry() {
		// Its payment may have learnt the reference meanwhile, too soon to find this
		// stored. If this fails, or leaves nothing to do, the retry will see to it.
		_, _ = j.applyNotice(item)
	}
	return retry == 0, err
}

func (j *job) putNotice(item store.InboxItem) error {
	_, _, err := persist(j, func(store.Attempt) (struct{}, error) { return struct{}{}, j.d.store.PutNotice(j.ctx, item) })
	return err
}

// storeArrival comes before a review that the notice's retry is to close. Otherwise,
// after a crash, the provider's next delivery would pass for a first, and close nothing.
func (j *job) storeArrival() error {
	if j.arrival == nil {
		return nil
	}
	item := *j.arrival
	item.Account, item.Due = j.p.Account, j.d.store.Now().Add(j.d.cfg.MaxWait)
	return j.putNotice(item)
}

// applyNotice finds a notice's payment, by our id or else by the provider's.
func (j *job) applyNotice(item store.InboxItem) (payment.Fate, error) {
	if id, ok := payment.ParsePaymentID(item.Notice.PaymentID); ok {
		if found, err := j.applyNoticeTo(id, item, false); found || err != nil {
			return j.in.Notice, err
		}
	}
	for _, scope := range j.d.refScopes(&item) {
		id, err := j.d.store.ByRef(j.ctx, scope, item.Notice.PaymentRef)
		if err != nil {
			return payment.NoticeUntried, err
		}
		if id != (payment.ID{}) {
			if found, err := j.applyNoticeTo(id, item, true); found || err != nil {
				return j.in.Notice, err
			}
		}
	}
	if n := &item.Notice; n.PaymentID == "" && n.NamesOurVoid() {
		return j.applyByVoidRef(item)
	}
	return j.keepRecovered(item)
}

func (j *job) applyByVoidRef(item store.InboxItem) (payment.Fate, error) {
	ids, err := j.d.store.ByVoidRef(j.ctx, item.Notice.Ref)
	if err != nil {
		return payment.NoticeUntried, err
	}
	for _, id := range ids {
		if found, err := j.applyNoticeTo(id, item, true); found || err != nil {
			return j.in.Notice, err
		}
	}
	return payment.NoticeUnmatched, nil
}

func (j *job) applyNoticeTo(id payment.ID, item store.InboxItem, byRef bool) (found bool, err error) {
	j.p = nil
	j.sit(id)
	defer j.stand()
	if err := j.takeTurn(); err != nil || j.p == nil || j.p.ID != id {
		return false, err
	}
	if mine, err := j.route(item, byRef); !mine {
		return j.in.Notice == payment.NoticeListed, err
	}
	n, lackedRef := item.Notice, j.p.Auth().Ref == ""
	err = j.applyWaiting(n.PaymentRef, &n)
	notices := j.confirm(n)
	if err == nil && len(notices) == 0 {
		err = j.apply(payment.Dismiss{Notice: n})
	}
	fate := payment.NoticeApplied
	for _, notice := range notices {
		if err == nil {
			err = j.apply(payment.ApplyNotice{Notice: notice, Age: j.d.store.Now().Sub(item.ReceivedAt)})
			fate = max(fate, j.in.Notice)
		}
	}
	if err == nil && lackedRef && j.p.Auth().Ref != "" { // one may have been stored since the first look
		err = j.applyStored(j.p.Auth().Ref, &n)
	}
	if err == nil && fate == payment.NoticeApplied && item.IsRetry() {
		err = j.closeReviews(&n)
	}
	if j.in.Notice = fate; err != nil {
		j.in.Notice = payment.NoticeUntried
	}
	return true, err
}

// apply records one command at the job's desk, apart from whatever else the job is doing.
func (j *job) apply(command payment.Command) error {
	resumed := j.in
	j.in = payment.NewInput(payment.RoleRecorder, j.d.actors.notice, resumed.Stamp)
	j.in.Command, j.in.Holder, j.in.HasKey = command, rand.Int64()|1, resumed.HasKey
	err := j.run()
	resumed.Notice = j.in.Notice
	j.in = resumed
	return err
}

// applyWaiting applies the stored notices that name a payment only by ref, which
// it is about to learn. They may tell of a refund, which must be known before
// the payment can complete. except is a notice that is being applied anyway.
func (j *job) applyWaiting(ref string, except *provider.Notice) error {
	if ref == "" || j.p.Auth().Ref != "" {
		return nil
	}
	return j.applyStored(ref, except)
}

func (j *job) applyStored(ref string, except *provider.Notice) error {
	waiting, err := j.d.store.WaitingNotices(j.ctx, j.p.Provider, ref)
	for _, n := range waiting {
		if err == nil && n.PaymentID == "" && (except == nil || !payment.SameFact(&n, except)) {
			err = j.apply(payment.ApplyNotice{Notice: n})
		}
	}
	return err
}

// confirm returns the notices to apply for one that may not mean what it says.
// If the provider cannot be asked now, that is the notice itself, as evidence.
func (j *job) confirm(n provider.Notice) []provider.Notice {
	psp, identity := j.d.named(j.p.Identity().Name), j.p.Provider
	_, can := psp.Provider.(provider.Confirmer)
	if !n.Unconfirmed || !can || j.p.Knows(&n) {
		return []provider.Notice{n}
	}
	j.yieldTurn()
	ctx, cancel := context.WithTimeout(j.ctx, confirmTimeout)
	defer cancel()
	var confirmed []provider.Notice
	err := contain.Call(ctx, func() error {
		permitted, err := j.d.permit(ctx, psp, identity)
		if err != nil {
			return err
		}
		confirmed, err = permitted.Provider.(provider.Confirmer).Confirm(ctx, n)
		for i := range confirmed {
			err = cmp.Or(err, payment.VetNotice(&confirmed[i]).OrNil())
		}
		return err
	})
	if err != nil {
		j.d.cfg.Logger.Warn().Str("payment", j.p.ID.PaymentID()).Str("error", redact.Text(err.Error())).Msg("a notice could not be confirmed yet")
		return []provider.Notice{n}
	}
	return confirmed
}

// closeReviews closes those that a notice opened while it could not be applied.
func (j *job) closeReviews(n *provider.Notice) error {
	j.yieldTurn()
	reviews, err := j.d.store.Reviews(j.ctx, j.p.ID)
	for _, review := range reviews {
		if err == nil && review.EndsWith(n) {
			err = j.d.store.CloseReview(j.ctx, review)
		}
	}
	return err
}
