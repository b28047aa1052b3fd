package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/states"
)

// batchShop is a rig whose hook inserts a row for each payment, and then does what the test says.
type batchShop struct {
	*rig
	largest atomic.Int64
}

func newBatchShop(t *testing.T, then func(context.Context, pgx.Tx, []string) error) *batchShop {
	t.Parallel()
	s := new(batchShop)
	// A lease that a test moves the clock past must not be renewed meanwhile.
	const lease = 50 * time.Second
	s.rig = newRig(t, inProcess, engine.Config{Lease: lease, OnCompleteBatch: func(ctx context.Context, tx pgx.Tx, ps []*engine.Payment) error {
		var keys []string
		for _, p := range ps {
			keys = append(keys, p.Key)
		}
		if n := int64(len(ps)); n > s.largest.Load() {
			s.largest.Store(n)
		}
		if _, err := tx.Exec(ctx, "INSERT INTO "+s.Schema+".shipped SELECT unnest($1::text[])", keys); err != nil {
			return err
		}
		return then(ctx, tx, keys)
	}})
	s.exec("CREATE TABLE payonce.shipped (key text)")
	return s
}

// payTogether takes payments "0" and up. The provider answers them all at one moment.
func (s *batchShop) payTogether(n int) (errs []error) {
	var arrived, done sync.WaitGroup
	arrived.Add(n)
	s.books.Script("authorise", n, sandbox.Fault{After: func(context.Context) { arrived.Done(); arrived.Wait() }})
	errs = make([]error, n)
	for i := range errs {
		done.Go(func() { _, errs[i] = s.Pay(ctx, oneCall(fmt.Sprint(i))) })
	}
	done.Wait()
	return errs
}

func (s *batchShop) wantShippedOnce(n int) {
	s.t.Helper()
	equal(s.t, "rows and keys from the hook", s.text("SELECT count(*) || ' ' || count(DISTINCT key) FROM payonce.shipped"), fmt.Sprint(n, n))
}

func TestOneBadPaymentHoldsUpNoOtherOfItsBatch(t *testing.T) {
	var mended atomic.Bool
	s := newBatchShop(t, func(_ context.Context, _ pgx.Tx, keys []string) error {
		switch {
		case mended.Load():
		case slices.Contains(keys, "7"):
			return errors.New("no stock")
		case slices.Contains(keys, "21"):
			panic("no order")
		}
		return nil
	})
	for i, err := range s.payTogether(60) {
		if i == 7 || i == 21 {
			failure := detailsOf(t, err, engine.ErrPending)
			equal(t, "reason", failure.Reason, engine.ReasonHookFailing)
			s.wantState(failure.PaymentID, states.Captured)
		} else {
			must(t, err)
		}
	}
	s.wantShippedOnce(58)
	mended.Store(true)
	s.converge()
	s.wantShippedOnce(60)
	s.wantOpen()
	if s.largest.Load() < 2 {
		t.Error("no two payments shared a transaction")
	}
}

func TestBatchRunsAgainWithoutAPaymentThatLost(t *testing.T) {
	var (
		s     *batchShop
		rival *engine.Engine
		raced atomic.Bool
	)
	s = newBatchShop(t, func(_ context.Context, _ pgx.Tx, keys []string) error {
		if len(keys) < 2 || raced.Swap(true) {
			return nil
		}
		return s.overtake(rival, oneCall(keys[1]))
	})
	rival = s.Another(s.cfg)
	must(t, errors.Join(s.payTogether(40)...))
	equal(t, "another process completed a payment of a batch", raced.Load(), true)
	s.wantShippedOnce(40)
	equal(t, "captures", s.books.GrandTotals().Captures, 40)
}

func TestHookThatRollsBackCompletesNothingBesideALoser(t *testing.T) {
	var (
		s     *batchShop
		rival *engine.Engine
		raced atomic.Bool
	)
	s = newBatchShop(t, func(_ context.Context, tx pgx.Tx, keys []string) error {
		if len(keys) < 2 || raced.Swap(true) {
			return nil
		}
		return errors.Join(errOf(tx.Exec(ctx, "ROLLBACK")), s.overtake(rival, oneCall(keys[1])))
	})
	rival = s.Another(s.cfg)
	s.payTogether(40)
	s.converge()
	equal(t, "another process completed a payment of a batch", raced.Load(), true)
	s.wantShippedOnce(40)
}

func TestSlowHookKeepsItsLeaseAfterASlowReply(t *testing.T) {
	t.Parallel()
	var r *rig
	awaitRenewal := func(ctx context.Context) error {
		const query = "SELECT due::text FROM payonce.work"
		for due := r.text(query); r.text(query) == due && ctx.Err() == nil; {
			time.Sleep(5 * time.Millisecond)
		}
		return ctx.Err()
	}
	r = newRig(t, inProcess, engine.Config{Lease: 300 * time.Millisecond, OnComplete: func(ctx context.Context, _ pgx.Tx, _ *engine.Payment) error {
		for r.text("SELECT max(version) FROM payonce.journal") == "1" && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		return awaitRenewal(ctx)
	}})
	r.books.Script("authorise", 1, sandbox.Fault{After: func(ctx context.Context) { _ = awaitRenewal(ctx) }})
	must(t, errOf(r.Pay(ctx, oneCall("k"))))
}

func TestLockedOrderHoldsUpOnlyItsOwnPayment(t *testing.T) {
	var s *batchShop
	s = newBatchShop(t, func(ctx context.Context, tx pgx.Tx, keys []string) error {
		return errOf(tx.Exec(ctx, "UPDATE "+s.Schema+".orders SET paid = true WHERE key = ANY ($1)", keys))
	})
	s.exec("CREATE TABLE payonce.orders AS SELECT '3' AS key, false AS paid")
	handler, err := pgx.Connect(ctx, s.Pool().Config().ConnString())
	must(t, err)
	defer handler.Close(ctx)
	must(t, errOf(handler.Exec(ctx, "BEGIN; SELECT FROM "+s.Schema+".orders FOR UPDATE")))
	await := async(func() ([]error, error) { return s.payTogether(12), nil })
	for s.text("SELECT count(*) FROM payonce.shipped") != "11" {
		time.Sleep(5 * time.Millisecond)
	}
	must(t, errOf(handler.Exec(ctx, "COMMIT")))
	errs, _ := await()
	must(t, errors.Join(errs...))
	s.wantShippedOnce(12)
}

func TestReplySharesTheHooksCommitUnlessThatIsSlow(t *testing.T) {
	s := newShop(t)
	commits := func(id string) string {
		return s.text("SELECT count(DISTINCT j.at) FROM payonce.journal j JOIN payonce.intents i USING (account, payment) WHERE i.id = '" + id[len("pay_"):] + "'")
	}
	// A machine that stalls makes any hook slow, so this takes the first that is not.
	for i, shared := 0, false; !shared; i++ {
		p, err := s.Pay(ctx, oneCall(fmt.Sprint(i)))
		must(t, err)
		if shared = commits(p.ID) == "2"; i == 50 {
			t.Fatal("no payment took two commits")
		}
	}
	s.exec("DELETE FROM payonce.shipped")

	runs := 0
	s.hookWill(func(context.Context, pgx.Tx) error {
		for runs++; ; time.Sleep(5 * time.Millisecond) {
			if p, err := s.GetByKey(ctx, "", "slow"); err != nil || p.State == states.Captured {
				return err
			}
		}
	})
	p, err := s.Pay(ctx, oneCall("slow"))
	must(t, err)
	equal(t, "commits", commits(p.ID), "3")
	equal(t, "runs of the hook", runs, 1)
	s.wantShipped(1)
}

func TestTransactionKeptByAHookIsClosed(t *testing.T) {
	s := newShop(t)
	var kept pgx.Tx
	s.hookWill(func(_ context.Context, tx pgx.Tx) error { kept = tx; return nil })
	s.paid("k")
	if _, err := kept.Exec(ctx, "SELECT 1"); !errors.Is(err, pgx.ErrTxClosed) {
		t.Errorf("a statement after the hook gave %v", err)
	}
}
