package recovery

import (
	"context"

	"github.com/payonce/payonce/internal/store"
)

// handover lends a pump's workers to this process's commits, as [store.Workers].
// It keeps to the pump's limits, and stands back for a backlog.
type handover struct {
	*pump
	ctx     context.Context
	deliver func(ctx context.Context, row *store.Delivery) error
}

func (h *handover) Reserve(accounts []string) (n int) {
	if h.ctx.Err() != nil || h.hasBacklog.Load() {
		return 0
	}
	allowed, _ := h.pace.allow(len(accounts))
	for n < allowed && !h.barred(accounts[n]) && h.reserve(accounts[n], 1) == 1 {
		n++
	}
	h.pace.spend(n)
	return n
}

func (h *handover) Deliver(row *store.Delivery) {
	deliver := func(ctx context.Context) error { return h.deliver(ctx, row) }
	h.start(context.WithoutCancel(h.ctx), job{row.Account, deliver}, h.bell.Rings())
}

func (h *handover) Release(account string) { h.release(account) }
