package reconcile_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/ledger"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
	"github.com/payonce/payonce/provider/sandbox/adyenwire"
	"github.com/payonce/payonce/reconcile"
	"github.com/payonce/payonce/states"
)

var changed = finding(reconcile.ReasonLineChanged, "")

func TestLineKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	s := newShop(t, "adyen")
	const fee, payout = "F-1,fee,10.00,USD,2026-03-01\n", "PO-1,payout,38.50,USD,2026-03-04T09:30:00Z\n"
	s.want(s.run(write, plainHeader+fee+payout+",fee,1.00,USD,2026-03-02 10:00\n,fee,2.00,USD,2026-03-02 11:00\n007,fee,1.00,EUR,2026-03-01\n"))
	for rows, want := range map[string][]string{
		"PO-1,payout,38.50,USD,2026-03-04\n":                    nil,
		"po-1,Withdrawal,-38.5,usd,2026-03-03T23:30:00-10:00\n": nil,
		"F-1,Fees,(10),USD,1 Mar 2026\n":                        nil,
		",fee,2.00,USD,2026-03-02\n,fee,1.00,USD,2026-03-02\n":  nil,
		"F-1,fee,1000.00,USD,2026-03-01\n":                      {changed},
		"7,fee,1,EUR,2026-03-01\nF-9,fee,0,USD,2026-03-01\n":    nil,
		"F-1,fee,0.00,USD,2026-03-01\n":                         {changed},
		"F-1,fee,10.00,EUR,2026-03-01\n":                        {changed},
		"F-1,fee,10.00,USD,2026-04-01\n":                        {changed},
		"PO-1,payout,83.50,USD,2026-03-04\n":                    {changed},
		",fee,1.00,USD,2026-03-02\n,fee,20.00,USD,2026-03-02\n": {changed},
	} {
		report := s.run(write, plainHeader+rows)
		if s.want(report, want...); report.NewEntries != 0 {
			t.Errorf("%q posted %d entries", rows, report.NewEntries)
		}
	}
	s.wantBalance(ledger.Fees, 1300)
	s.wantBalance(ledger.InTransit, 3850)

	// A person may say that a reference comes round again, but not that two amounts are both right.
	s.want(s.run(confirm, plainHeader+"F-1,fee,10.00,USD,2026-04-01\n"))
	s.want(s.run(confirm, plainHeader+"PO-1,payout,83.50,USD,2026-03-04\n"), changed)
	s.want(s.run(write, plainHeader+"F-2,fee_refund,4.00,USD,2026-03-01\nA-1,adjustment,-7.00,USD,2026-03-01\n"))
	s.wantBalance(ledger.Fees, 1900)
	s.wantBalance(ledger.Adjustments, 700)
}

func TestWrongFileIsUndoneAndTheRightOneRead(t *testing.T) {
	t.Parallel()
	s := newShop(t, "adyen")
	wrong, right := plainHeader+"F-1,fee,1000.00,USD,2026-03-01\nF-2,fee,5.00,USD,2026-03-01\n", plainHeader+"F-1,fee,10.00,USD,2026-03-01\nF-2,fee,5.00,USD,2026-03-01\n"
	id := s.run(reconcile.Options{Who: "finance"}, wrong).Files[0].Import
	s.want(s.run(write, right), changed)

	m, _, err := reconcile.ImportByID(t.Context(), s.reader, id)
	s.check(err)
	if m.Who != "finance" || m.Hash != fmt.Sprintf("%x", sha256.Sum256([]byte(wrong))) || m.State != reconcile.Posted || m.At.IsZero() ||
		fmt.Sprint(m.Posted) != "[{fee 2 1005.00 USD}]" {
		t.Errorf("%+v", m)
	}
	if undone := s.undo(id); undone.Entries != 1 || undone.Import.State != reconcile.Undone || undone.Import.UndoneWhy != operator.Why {
		t.Errorf("%+v", undone)
	}
	s.wantBalance(ledger.Fees, 500) // The other import holds F-2.
	s.want(s.run(write, right))
	s.wantBalance(ledger.Fees, 1500)
	s.wantOpen()
	if again := s.undo(id); again.Entries != 0 {
		t.Errorf("%+v", again)
	}
	all, err := reconcile.Imports(t.Context(), s.reader, 0, 0)
	if err != nil || len(all) != 2 || all[0].Opened != 1 {
		t.Errorf("%+v, %v", all, err)
	}
	s.undoAll()
	s.wantBalance(ledger.Fees, 0)
	if again := s.run(write, wrong); again.Files[0].Import == id || s.balance(ledger.Fees) != 100500 {
		t.Errorf("%+v", again)
	}
	if _, err := reconcile.Undo(t.Context(), s.reader, 99, operator); !errors.Is(err, reconcile.ErrNoImport) {
		t.Errorf("undoing nothing gave %v", err)
	}
}

func TestCorrectedPaymentLineIsOneLine(t *testing.T) {
	bothProviders(t, func(t *testing.T, s *shop) {
		sale := s.sales(1)[0]
		line := func(amount string) string {
			return plainHeader + sale.PaymentID + ",charge," + amount + ",USD," + sale.At.Format(time.RFC3339) + "\n"
		}
		for _, order := range [][2]string{{"10", "11"}, {"11", "10"}} {
			s.run(write, line(order[0]))
			s.run(write, line(order[1]))
			s.wantOpen(finding(reconcile.ReasonAmountDiffers, sale.PaymentID))
			s.undoAll()
		}
	})
}

func TestRoundedReferencesPostNothingTwice(t *testing.T) {
	t.Parallel()
	s := newShop(t, "adyen")
	sale := s.sales(1)[0]
	_, err := s.Pool().Exec(t.Context(), "UPDATE "+s.Schema+".journal SET op_ref = '88150000000000' || op::text || '7' WHERE op_ref IS NOT NULL")
	s.check(err)
	sale.PaymentRef, sale.Ref = "8815000000000017", "8815000000000027"
	text := s.report([]sandbox.Movement{sale})
	s.want(s.run(write, text))
	for _, rounded := range []*strings.Replacer{
		strings.NewReplacer("0017", "0010", "0027", "0020"), strings.NewReplacer("0017", "0020", "0027", "0030"),
	} {
		s.want(s.run(write, rounded.Replace(text)), finding(reconcile.ReasonUnconfirmedFile, ""))
		s.wantBalance(ledger.Fees, 20)
	}
}

func TestDoubtfulFileIsHeldUntilConfirmed(t *testing.T) {
	bothProviders(t, func(t *testing.T, s *shop) {
		sales := s.sales(3)
		foreign := s.report(strangers(2, sales[1]))
		spoilt := strings.Replace(s.report(sales), "10.00", "10.01", 1)
		for _, text := range []string{foreign, spoilt} {
			report := s.run(write, text)
			if report.Verdict != reconcile.Disagrees || report.Files[0].Held == "" || report.NewEntries != 0 || s.balance(ledger.Fees) != 0 {
				t.Fatalf("%+v", report)
			}
			end, err := ledger.Close(t.Context(), s.reader, sales[1].At, ledger.Filter{})
			if err != nil || len(end.UnpostedImports) != 1 || end.Reconciled() {
				t.Errorf("%+v, %v", end, err)
			}
			confirmed := s.run(confirm, text)
			if confirmed.Files[0].Import != report.Files[0].Import || confirmed.NewEntries == 0 || s.run(write, text).Files[0].Held != "" {
				t.Errorf("%+v", confirmed)
			}
			s.undoAll()
			s.wantOpen()
		}
		if _, err := reconcile.Files(t.Context(), s.reader, nil, reconcile.Options{Confirm: true}); err == nil {
			t.Error("nobody has confirmed")
		}
	})
}

func TestUndoLeavesThePaymentThatItSettled(t *testing.T) {
	t.Parallel()
	s := newShop(t, "adyen")
	s.books.Script(provider.Capture, 1, sandbox.Fault{Failure: sandbox.StoredErrorApplied})
	p, err := s.Pay(t.Context(), request("lost"))
	if !errors.Is(err, engine.ErrPending) {
		t.Fatal(err)
	}
	s.wait(3 * 24 * time.Hour)
	text := s.report(s.books.Movements())
	s.run(write, strings.Replace(text, "9.90", "9.91", 1))
	if s.recover(); s.get(p.ID).State == states.Completed {
		t.Fatal("a file that is held has settled a payment")
	}
	s.undoAll()
	id := s.run(write, text).Files[0].Import
	s.recover()
	if undone := s.undo(id); len(undone.Settled) != 1 || undone.Settled[0].PaymentID != p.ID || s.get(p.ID).State != states.Completed {
		t.Errorf("%+v, and the payment is %+v", undone, s.get(p.ID))
	}
}

func TestRunsAtOncePostOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, "adyen")
	text := s.report(s.sales(3))
	var runs errgroup.Group
	for i := range 4 {
		path := s.save(text + strings.Repeat("\n", i))
		runs.Go(func() error {
			_, err := reconcile.Files(t.Context(), s.reader, []string{path}, write)
			return err
		})
	}
	s.check(runs.Wait())
	s.wantBalance(ledger.Fees, 60)
	s.wantOpen()
}

func TestARunPostsNothingWhileAnotherWrites(t *testing.T) {
	t.Parallel()
	s := newShop(t, "adyen")
	text := s.report(s.sales(3))
	_, err := driver.Of(s.reader).Store().TakeLease(t.Context(), payment.Digest("reconcile"), "another run", time.Hour)
	s.check(err)
	impatient, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if _, err := reconcile.Files(impatient, s.reader, []string{s.save(text)}, write); err == nil {
		t.Error("it did not wait for the other run")
	}
	s.wantBalance(ledger.Fees, 0)

	s.Advance(time.Hour) // the other run has died
	s.run(write, text)
	s.wantBalance(ledger.Fees, 60)
}

func TestAnotherMerchantsFileIsHeldThoughItHasNoSales(t *testing.T) {
	t.Parallel()
	s := newShop(t, "adyen")
	s.pay("a")
	fee := "provider,merchant," + plainHeader + "adyen,%s,F-1,fee,5.00,USD,2026-03-01\n"
	s.want(s.run(write, fmt.Sprintf(fee, "OtherECOM")), finding(reconcile.ReasonUnconfirmedFile, ""))
	s.wantBalance(ledger.Fees, 0)
	s.verdict(s.run(write, fmt.Sprintf(fee, adyenwire.MerchantAccount)), reconcile.Agrees)
	s.wantBalance(ledger.Fees, 500)
}
