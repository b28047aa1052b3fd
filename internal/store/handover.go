package store

import (
	"slices"
	"time"

	"github.com/payonce/payonce/internal/payment"
)

// Workers deliver one consumer's events in this process. While they have room, a
// commit leases its events to them as it queues them, which saves claiming them.
type Workers interface {
	// Reserve sets a worker aside for each of the first n of these deliveries' accounts.
	// Each is then given to Deliver or Release.
	Reserve(accounts []string) (n int)
	Deliver(d *Delivery)
	Release(account string)
}

// lessee is the consumer that commits lease their events to.
type lessee struct {
	consumer string
	workers  Workers
}

// HandOverTo has commits hand their events to workers, until stop is called. A
// store does so only for the latest to ask, and other consumers claim theirs.
func (o *Outbox) HandOverTo(workers Workers) (stop func()) {
	to := &lessee{o.consumer, workers}
	o.store.lessee.Store(to)
	return func() { o.store.lessee.CompareAndSwap(to, nil) }
}

// reserveWorkers names a lessee in the writes that one has room for. Follow it with [releaseWorkers].
func (s *Store) reserveWorkers(writes []*entryWrite) {
	to := s.lessee.Load()
	if to == nil {
		return
	}
	withEvents, accounts := make([]*entryWrite, 0, len(writes)), make([]string, 0, len(writes))
	for _, w := range writes {
		if first, _ := w.Events(); first != 0 {
			withEvents, accounts = append(withEvents, w), append(accounts, w.After.Account)
		}
	}
	if len(accounts) == 0 {
		return
	}
	for _, w := range withEvents[:to.workers.Reserve(accounts)] {
		w.lessee = to
	}
}

// releaseWorkers frees those that were handed nothing. If their write did commit, its lease lapses.
func releaseWorkers(writes []*entryWrite) {
	for _, w := range writes {
		if w.lessee != nil {
			w.lessee.workers.Release(w.After.Account)
			w.lessee = nil
		}
	}
}

// handOver starts the delivery of a committed write's events, if they were leased.
// They were not if earlier ones are still queued, or the consumer is not ready.
func (s *Store) handOver(w *entryWrite, p *payment.Payment, c *committed) bool {
	if _, leased := slices.BinarySearch(c.leased, p.Number); !leased || w.lessee == nil {
		return false
	}
	d := &Delivery{Account: p.Account, PaymentID: p.ID, Leased: c.began, handedOver: true, written: p, number: p.Number}
	d.lease = c.at.Add(s.lease.Truncate(time.Microsecond))
	d.First, d.Last = w.Events()
	w.lessee.workers.Deliver(d)
	w.lessee = nil
	return true
}
