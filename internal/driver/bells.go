package driver

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/store"
)

// Bells tell recovery in this process of work that a commit has just left, so
// that it need not wait for its schedule.
type Bells struct{ Events, Hooks Bell }

// Bells returns this driver's.
func (d *Driver) Bells() *Bells { return &d.bells }

// announce rings for the work that a committed write has left to be claimed.
func (d *Driver) announce(w *payment.Write, result store.Appended) {
	claimants := len(d.bells.Events.all())
	if result.HandedOver {
		claimants--
	}
	if first, _ := w.Events(); first != 0 && claimants > 0 {
		d.store.Remember(w.After)
		d.bells.Events.ring()
	}
	if lane := w.SetLane; lane != nil && lane.AwaitsHook() {
		d.bells.Hooks.ring()
	}
}

// Bell wakes its listeners, and never waits for one.
type Bell struct {
	changing  sync.Mutex
	listeners atomic.Pointer[[]chan<- struct{}]
	rings     atomic.Int64
}

// Rings counts the times that it has rung. A nil one never has.
func (b *Bell) Rings() int64 {
	if b == nil {
		return 0
	}
	return b.rings.Load()
}

// Listen sends on wake whenever that has room, until stop is called.
func (b *Bell) Listen(wake chan<- struct{}) (stop func()) {
	b.change(func(all []chan<- struct{}) []chan<- struct{} { return append(all, wake) })
	return func() {
		b.change(func(all []chan<- struct{}) []chan<- struct{} {
			return slices.DeleteFunc(all, func(c chan<- struct{}) bool { return c == wake })
		})
	}
}

func (b *Bell) change(edit func([]chan<- struct{}) []chan<- struct{}) {
	b.changing.Lock()
	defer b.changing.Unlock()
	b.listeners.Store(new(edit(slices.Clone(b.all()))))
}

func (b *Bell) all() []chan<- struct{} {
	if all := b.listeners.Load(); all != nil {
		return *all
	}
	return nil
}

func (b *Bell) ring() {
	b.rings.Add(1)
	for _, wake := range b.all() {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}
