package recovery

import (
	"context"
	"fmt"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/defaults"
	"github.com/payonce/payonce/internal/driver"
	"github.com/payonce/payonce/internal/pace"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/internal/store"
)

// delivery hands one payment's events to a consumer, one after another. It
// holds no lock or connection meanwhile: its lease keeps other processes off.
type delivery struct {
	*store.Delivery
	to *consumer
	// write stores how far it has come, and keeps others off the row for wait.
	write   func(ctx context.Context, wait time.Duration) error
	tally   *tally
	stop    <-chan struct{} // closed at shutdown
	renewAt time.Time
}

// run delivers until an event is refused, and records how far it came.
func (d *delivery) run(ctx context.Context, eng *engine.Engine) error {
	if d.First > d.Last { // a damaged row, which would pass for one that is done
		d.First = 1
	}
	p, err := d.Payment()
	if err != nil {
		return d.backOff(ctx, driver.Of(eng).List(ctx, err))
	}
	for i, event := range driver.Events(eng, p, d.First, d.Last) {
		// A version can have two events, so it is done only when the next begins.
		if version := int32(event.Payment.Version); i > 0 && version > d.First {
			d.advance(version)
			select {
			case <-d.stop:
				return d.settle(ctx, 0)
			default:
			}
		} else {
			d.First = version
		}
		refusal, err := d.offer(ctx, event)
		if err != nil {
			return err
		}
		if refusal != nil {
			return d.backOff(ctx, refusal)
		}
		d.countTaken()
	}
	d.advance(d.Last + 1)
	return d.settle(ctx, 0)
}

func (d *delivery) countTaken() {
	d.to.taken.Add(1)
	d.tally.add(func(sum *Report) { sum.Delivered++ })
}

func (d *delivery) advance(to int32) { d.First, d.Tries, d.LastError = to, 0, "" }

func (d *delivery) backOff(ctx context.Context, refusal error) error {
	d.Tries, d.LastError = d.Tries+1, redact.Text(refusal.Error())
	d.to.refused.Add(1)
	d.tally.add(func(sum *Report) { sum.Undelivered++ })
	line := d.to.log.Warn()
	if d.PaymentID != (payment.ID{}) {
		line.Str("payment", d.PaymentID.PaymentID())
	}
	line.Str("error", d.LastError).Msg("an event was not delivered")
	return d.settle(ctx, pace.Backoff(int(d.Tries), defaults.MaxBackoff))
}

func (d *delivery) settle(ctx context.Context, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return d.write(ctx, wait)
}

func (d *delivery) renew(ctx context.Context) error {
	lease := d.to.outbox.Lease()
	d.renewAt = time.Now().Add(lease / 2)
	return d.settle(ctx, lease)
}

// offer gives the consumer one event, and renews the lease while it takes its
// time. refusal is the consumer's. After err, the lease may be someone else's.
func (d *delivery) offer(ctx context.Context, event engine.Event) (refusal, err error) {
	if hung := d.to.hungByPayment.of(d.PaymentID); hung >= maxHungPerPayment {
		return fmt.Errorf("%d calls of OnEvent for this payment have yet to return", hung), nil
	}
	if time.Now().After(d.renewAt) {
		if err := d.renew(ctx); err != nil {
			return nil, err
		}
	}
	call, cancel := context.WithTimeout(ctx, d.to.timeout)
	defer cancel()
	answer := runners().Start(func() error { return d.to.handle(call, event) })
	for err == nil && refusal == nil {
		select {
		case refusal = <-answer:
			return refusal, nil
		case <-time.After(time.Until(d.renewAt)):
			err = d.renew(ctx)
		case <-call.Done():
			refusal = fmt.Errorf("no answer within %s", d.to.timeout)
		}
	}
	d.countHung(1)
	go func() {
		<-answer //nolint:errcheck // It is too late to count.
		d.countHung(-1)
	}()
	return refusal, err
}

func (d *delivery) countHung(n int) {
	d.to.hungByAccount.add(d.Account, n)
	d.to.hungByPayment.add(d.PaymentID, n)
}
