package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/internal/store"
	"github.com/payonce/payonce/states"
)

// runHook commits OnComplete and the move to completed together. The guarded
// write comes last, so a slow hook holds none of our rows, and of two that
// race only one commits.
func (d *driver) runHook() error {
	d.failure, d.stumbled = nil, false
	next, w, err := d.prepare(draft{event: states.Complete})
	if err != nil {
		return err
	}
	var result store.Appended
	err = d.keepingLease(time.Now().Add(2*d.e.cfg.HookTimeout), func() (err error) {
		result, err = d.completeWithHook(next.public(), w)
		return err
	})
	if err == nil && result.Won {
		next.entry(w.Version).At = result.At
		d.adopt(next)
		d.wrote = true
		return nil
	}
	// After an error the commit may still have gone through.
	if err := d.reload(); err != nil {
		return err
	}
	if d.p.completedIn != 0 {
		d.wrote = d.wrote || d.p.entry(d.p.completedIn).Stamp == d.stamp
	} else if err != nil {
		d.failure = &failure{reason: ReasonHookFailing, text: redact.Text(err.Error())}
		d.stumbled = true
		d.e.cfg.Logger.Warn().Str("payment", d.p.ID.PaymentID()).Str("error", d.failure.text).Msg("OnComplete failed")
	}
	return nil
}

func (d *driver) completeWithHook(p *Payment, w store.Write) (store.Appended, error) {
	e, ctx := d.e, d.ctx
	// Hooks take half of the pool at most, so that the writer always has the rest.
	// A backlog queues for that half a few at a time, so that callers get their turn.
	gates := []chan struct{}{e.backlogSlots, e.hookSlots}
	if d.gone != nil {
		gates = gates[1:]
	}
	tooLong := time.After(e.cfg.HookTimeout)
	for _, slots := range gates {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-tooLong:
			return store.Appended{}, errors.New("other hooks held every connection that hooks may use")
		case <-ctx.Done():
			return store.Appended{}, ctx.Err()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, e.cfg.HookTimeout)
	defer cancel()
	return e.store.AppendAfter(ctx, e.cfg.HookTimeout, w, func(tx pgx.Tx) error {
		if err := e.cfg.OnComplete(ctx, hookTx{tx}, p); err != nil {
			return fmt.Errorf("OnComplete: %w", err)
		}
		return nil
	})
}

// hookTx keeps a hook from committing its side without ours.
type hookTx struct{ pgx.Tx }

var errHookEndsTx = errors.New("OnComplete must not end its transaction: return nil to commit, or an error to roll back")

func (hookTx) Commit(context.Context) error   { return errHookEndsTx }
func (hookTx) Rollback(context.Context) error { return errHookEndsTx }
