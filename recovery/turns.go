package recovery

import (
	"context"
	"slices"
	"sync"

	"github.com/payonce/payonce/internal/store"
)

// dueRows is what [store.DueRows] says of a queue.
type dueRows interface {
	Count(ctx context.Context) (int, error)
	Next(ctx context.Context, pick store.Pick, limit int) (accounts []string, err error)
	Accounts(ctx context.Context, pick store.Pick, from string, limit int) ([]string, error)
}

// turns decides whose rows a pump claims. While a claim can take all that is
// due, it does. Behind a backlog, the accounts that have anything due get equal
// shares, in the order of their names.
type turns struct {
	rows dueRows
	// behind says that the last claim left rows due, and next whose turn it is then.
	behind bool
	next   string
}

// spareAccounts is how many more accounts are looked for than a claim can
// serve, since some may be granted nothing.
const spareAccounts = 16

// busyPerFree is how many workers an account may hold for each that is free. One
// account so gets 15 in 16, and those whose jobs stall leave some for the next.
const busyPerFree = 15

func hasItsShare(held, free int) bool { return held >= busyPerFree*free }

// workforce is a pump's workers at the time of a claim.
type workforce struct {
	free int
	// heldBy counts an account's workers. An account that is barred gets no more.
	heldBy func(account string) (n int, barred bool)
	// allows, if set, says how many of the rows wanted an account's own pace lets start.
	allows func(account string, want int) int
}

// deal shares out up to limit rows, one to each account in turn. heldBack says
// that an account can have more once some workers have finished.
func (t *turns) deal(ctx context.Context, pick store.Pick, limit int, workers workforce) (shares []store.Share, heldBack bool, err error) {
	wants, err := t.wants(ctx, pick, limit)
	if err != nil {
		return nil, false, err
	}
	var line []*hand
	for _, want := range wants {
		if held, barred := workers.heldBy(want.Account); !barred {
			if workers.allows != nil {
				want.Rows = workers.allows(want.Account, want.Rows)
			}
			line = append(line, &hand{account: want.Account, wanted: want.Rows, held: held})
		}
	}
	hands := slices.Clone(line)
	for ; len(line) > 0 && limit > 0; line = line[1:] {
		switch h := line[0]; {
		case h.dealt == h.wanted:
		case hasItsShare(h.held+h.dealt, workers.free):
			heldBack, t.behind = true, true
		default:
			h.dealt, limit, workers.free = h.dealt+1, limit-1, workers.free-1
			line = append(line, h)
		}
	}
	if len(line) > 0 && line[0].dealt == 0 {
		t.next = line[0].account
	}
	for _, h := range hands {
		if h.dealt > 0 {
			shares = append(shares, store.Share{Account: h.account, Rows: h.dealt})
		}
	}
	return shares, heldBack, nil
}

// hand is one account's part in a deal.
type hand struct {
	account             string
	held, wanted, dealt int
}

// wants returns accounts with rows due, each with the most that it could use.
func (t *turns) wants(ctx context.Context, pick store.Pick, limit int) ([]store.Share, error) {
	if pick.Probe {
		t.behind = true
		accounts, err := t.rows.Next(ctx, pick, limit)
		return store.CountEach(accounts), err
	}
	if !t.behind {
		accounts, err := t.rows.Next(ctx, pick, limit+1)
		if t.behind = len(accounts) > limit; err != nil || !t.behind {
			return store.CountEach(accounts), err
		}
	}
	maxAccounts := limit + spareAccounts
	accounts, err := t.rows.Accounts(ctx, pick, t.next, maxAccounts)
	if err == nil && t.next != "" && len(accounts) < maxAccounts {
		var first []string
		first, err = t.rows.Accounts(ctx, pick, "", maxAccounts-len(accounts))
		accounts = append(accounts, slices.DeleteFunc(first, func(account string) bool { return account >= t.next })...)
	}
	if t.next = ""; len(accounts) == maxAccounts { // there may be more after these
		t.next = accounts[maxAccounts-1]
	}
	wants := make([]store.Share, len(accounts))
	for i, account := range accounts {
		wants[i] = store.Share{Account: account, Rows: limit}
	}
	return wants, err
}

// counter counts what is under way, by account or by payment.
type counter[Key comparable] struct {
	mu    sync.Mutex
	total int
	byKey map[Key]int
}

func (c *counter[Key]) add(key Key, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKey == nil {
		c.byKey = map[Key]int{}
	}
	c.total += n
	if c.byKey[key] += n; c.byKey[key] == 0 {
		delete(c.byKey, key)
	}
}

func (c *counter[Key]) of(key Key) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byKey[key]
}

func (c *counter[Key]) sum() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}
