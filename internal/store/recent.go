package store

import (
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/payment"
)

// recent holds payments that this process has just written, by number, so that
// their events can be delivered without reading them back.
type recent [4096]atomic.Pointer[payment.Payment]

// Remember keeps a committed payment for [Outbox.Claim], unless it is large.
func (s *Store) Remember(p *payment.Payment) {
	const maxEntries, maxMetadata = 8, 8
	if p.Version() <= maxEntries && len(p.Details.Metadata) <= maxMetadata && len(p.Intents[0].Request.Options) == 0 {
		s.recent.slot(p.Number).Store(p)
	}
}

func (r *recent) slot(number int64) *atomic.Pointer[payment.Payment] {
	return &r[uint64(number)%uint64(len(r))]
}

// paymentFor returns nil unless a delivery is of the very commit that was
// remembered. Versions alone could be those of a database that has lost it.
func (r *recent) paymentFor(d *Delivery, openedAt time.Time) *payment.Payment {
	p := r.slot(d.number).Load()
	if p == nil || p.ID != d.PaymentID || d.Last != p.Version() || !p.Entry(d.Last).At.Equal(openedAt) {
		return nil
	}
	return p
}
