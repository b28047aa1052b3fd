package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/states"
)

// payAll pays under n keys at once, and returns the errors by key.
func payAll(e *engine.Engine, prefix string, n int) map[string]error {
	calls := map[string]func() (*engine.Payment, error){}
	for i := range n {
		key := prefix + strconv.Itoa(i)
		calls[key] = async(func() (*engine.Payment, error) { return e.Pay(ctx, request(key)) })
	}
	failures := map[string]error{}
	for key, await := range calls {
		if _, err := await(); err != nil {
			failures[key] = err
		}
	}
	return failures
}

func TestEnqueueTxFollowsItsTransaction(t *testing.T) {
	on(t, []wire{inProcess}, func(t *testing.T, r *rig) {
		undo := errors.New("rolled back")
		var id string
		for _, outcome := range []error{undo, nil} {
			err := pgx.BeginFunc(ctx, r.Pool(), func(tx pgx.Tx) (err error) {
				id, err = r.EnqueueTx(ctx, tx, request("k"))
				must(t, err)
				again, err := r.EnqueueTx(ctx, tx, request("k"))
				must(t, err)
				equal(t, "the same key's id", again, id)
				other := request("k")
				other.Key = "k2"
				wantError(t, errOf(r.EnqueueTx(ctx, tx, other)), engine.ErrOrderTaken)
				var lockTimeout string
				must(t, tx.QueryRow(ctx, "SHOW lock_timeout").Scan(&lockTimeout))
				equal(t, "the caller's lock_timeout", lockTimeout, "0")
				return outcome
			})
			equal(t, "the transaction's end", errors.Is(err, undo), outcome != nil)
			if r.sweep(); outcome != nil {
				wantError(t, errOf(r.Get(ctx, "", id)), engine.ErrNotFound)
			}
		}
		r.wantBooks(id, chargedOnce)
	})
}

func TestEnqueueTxRefusesATransactionThatHasEnded(t *testing.T) {
	on(t, []wire{inProcess}, func(t *testing.T, r *rig) {
		tx, err := r.Pool().Begin(ctx)
		must(t, err)
		savepoint, err := tx.Begin(ctx)
		must(t, err)
		must(t, savepoint.Rollback(ctx))
		wantError(t, errOf(r.EnqueueTx(ctx, savepoint, request("in a savepoint"))), engine.ErrUnavailable)
		must(t, tx.Commit(ctx))
		wantError(t, errOf(r.EnqueueTx(ctx, tx, request("after the commit"))), engine.ErrUnavailable)
		equal(t, "payments", r.text("SELECT count(*) FROM payonce.intents"), "0")
	})
}

func TestBatchWithConflictsGivesEachPaymentItsOwnJournal(t *testing.T) {
	on(t, []wire{inProcess}, func(t *testing.T, r *rig) {
		var all sync.WaitGroup
		for i := range 300 { // three keys compete for each order
			all.Go(func() {
				req := request(strconv.Itoa(i))
				req.Order, req.Amount.Minor = strconv.Itoa(i/3), int64(100+i)
				if _, err := r.Enqueue(ctx, req); err != nil && !errors.Is(err, engine.ErrOrderTaken) {
					t.Error(err)
				}
			})
		}
		all.Wait()
		for _, rows := range []string{
			"payonce.journal", "payonce.work",
			`payonce.intents i JOIN payonce.journal j USING (account, payment) JOIN payonce.work w USING (account, payment)
			WHERE j.key_id = i.id AND w.payment_id = i.id AND j.opens_amount = i.amount`,
		} {
			equal(t, rows, r.text("SELECT count(*) FROM "+rows), "100")
		}
	})
}

func TestCommitsAreDurableWhateverTheSessionSays(t *testing.T) {
	on(t, []wire{inProcess}, func(t *testing.T, r *rig) {
		must(t, pgx.BeginFunc(ctx, r.Pool(), func(tx pgx.Tx) error {
			must(t, errOf(tx.Exec(ctx, "SET LOCAL synchronous_commit = off")))
			must(t, errOf(r.EnqueueTx(ctx, tx, request("k"))))
			var setting string
			must(t, tx.QueryRow(ctx, "SHOW synchronous_commit").Scan(&setting))
			equal(t, "synchronous_commit", setting, "on")
			return nil
		}))
	})
}

func TestOpenTransactionHoldsUpOnlyItsOwnKeyAndOrder(t *testing.T) {
	on(t, []wire{inProcess}, func(t *testing.T, r *rig) {
		tx, err := testdb.Pool(t).Begin(ctx)
		must(t, err)
		defer tx.Rollback(ctx) //nolint:errcheck // Committed below, unless the test has failed.
		id, err := r.EnqueueTx(ctx, tx, request("k"))
		must(t, err)
		sameOrder := request("k")
		sameOrder.Key = "k2"
		byKey := async(func() (*engine.Payment, error) { return r.Pay(ctx, request("k")) })
		byOrder := async(func() (*engine.Payment, error) { return r.Pay(ctx, sameOrder) })
		for round := range 3 { // these finish while the transaction is still open
			equal(t, "bystanders that failed", len(payAll(r.Engine.Engine, fmt.Sprint(round, "-"), 100)), 0)
		}
		must(t, tx.Commit(ctx))
		must(t, errOf(byKey()))
		wantError(t, errOf(byOrder()), engine.ErrOrderTaken)
		r.wantBooks(id, chargedOnce)
	})
}

func TestBadRowFailsAlone(t *testing.T) {
	on(t, []wire{inProcess}, func(t *testing.T, r *rig) {
		r.exec("ALTER TABLE payonce.intents ADD CHECK (key <> 'k77')")
		failures := payAll(r.Engine.Engine, "k", 200)
		equal(t, "failures", len(failures), 1)
		wantError(t, failures["k77"], engine.ErrUnavailable)
	})
}

func TestCallerWhoHangsUpLosesNothing(t *testing.T) {
	on(t, lookers, func(t *testing.T, r *rig) {
		gate := sandbox.NewGate()
		r.books.Script(provider.Authorise, 1, sandbox.Fault{After: gate.Wait})
		impatient, hangUp := context.WithCancel(ctx)
		e := r.Another(r.cfg)
		await := async(func() (*engine.Payment, error) { return e.Pay(impatient, request("k")) })
		<-gate.Reached()
		hangUp()
		p, err := await()
		wantError(t, err, engine.ErrPending)
		equal(t, "names the context's error", errors.Is(err, context.Canceled), true)
		wantError(t, errOf(e.Pay(impatient, request("never recorded"))), engine.ErrUnavailable)

		gate.Open()
		must(t, e.Close(ctx)) // drains
		r.wantState(p.ID, states.Completed)
		equal(t, "provider calls", r.books.RequestCount(), 2)
		wantError(t, errOf(e.Pay(ctx, request("closed"))), engine.ErrUnavailable)
	})
}

func TestHangingProviderBlocksNoCallerPastMaxWait(t *testing.T) {
	t.Parallel()
	r, gate := newRig(t, inProcess, engine.Config{MaxWait: time.Second}), sandbox.NewGate()
	defer gate.Open()
	r.books.Script(provider.Authorise, 1, sandbox.Fault{During: gate.Wait})
	_, err := r.Pay(ctx, request("k"))
	if errors.Is(err, engine.ErrUnavailable) { // the machine stalled before the key was recorded
		_, err = r.Pay(ctx, request("k"))
	}
	wantError(t, err, engine.ErrPending)
}

func TestOverloadRefusesNewWorkAndFinishesTheRest(t *testing.T) {
	t.Parallel()
	r, gate := newRig(t, inProcess, engine.Config{MaxInFlight: 1}), sandbox.NewGate()
	r.books.Script(provider.Authorise, 1, sandbox.Fault{During: gate.Wait})
	await := async(func() (*engine.Payment, error) { return r.Pay(ctx, request("accepted")) })
	<-gate.Reached()
	wantError(t, errOf(r.Pay(ctx, request("refused"))), engine.ErrUnavailable)
	gate.Open()
	must(t, errOf(await()))
	r.paid("refused") // its place is free as soon as the first has its answer
}
