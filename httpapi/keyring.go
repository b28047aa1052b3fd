package httpapi

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/store"
)

const (
	// keyTrust is how long the database's word on a key stands, and so how long
	// a revoked key can still work.
	keyTrust = time.Second
	// lookupPause leaves the connection to payments between look-ups, however
	// many unknown keys arrive.
	lookupPause   = 10 * time.Millisecond
	lookupTimeout = 5 * time.Second
	// maxUnknown is how many unknown keys may wait for the next look-up.
	maxUnknown = 4096
)

var errTooManyKeys = errors.New("too many unknown API keys are waiting to be checked")

// keyring authenticates bearer keys. It remembers real keys only, and asks
// about all others together, one query at a time. So a new key works at once,
// and strangers cost one connection for part of the time, and no lasting memory.
type keyring struct {
	accountsOf func(context.Context, []store.SecretHash) (map[store.SecretHash]string, error)

	mu      sync.Mutex
	known   map[store.SecretHash]knownKey
	next    *lookup // not yet sent; nil if nobody waits
	running bool
}

type knownKey struct {
	account string
	asked   time.Time // when the query that found it began
}

// lookup is one query, for every key that came up while the last was under way.
type lookup struct {
	hashes   map[store.SecretHash]struct{}
	done     chan struct{}
	accounts map[store.SecretHash]string
	err      error
}

func newKeyring(accountsOf func(context.Context, []store.SecretHash) (map[store.SecretHash]string, error)) *keyring {
	return &keyring{accountsOf: accountsOf, known: map[store.SecretHash]knownKey{}}
}

func (k *keyring) authenticate(r *http.Request) (account string, err error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	hash, plausible := store.HashSecret(strings.TrimLeft(secret, " "))
	if !plausible || !strings.EqualFold(scheme, "Bearer") {
		return "", ErrUnauthorised
	}
	account, wait, err := k.recall(hash)
	if wait == nil {
		return account, err
	}
	select {
	case <-wait.done:
	case <-r.Context().Done():
		return "", r.Context().Err()
	}
	account, found := wait.accounts[hash]
	if wait.err == nil && !found {
		return "", ErrUnauthorised
	}
	return account, wait.err
}

// recall returns a key's account, or the look-up that will tell. A key in
// steady use is looked up again at half its life, so its callers never wait.
func (k *keyring) recall(hash store.SecretHash) (account string, wait *lookup, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	key, known := k.known[hash]
	age := time.Since(key.asked)
	if known && age < keyTrust/2 {
		return key.account, nil, nil
	}
	if k.next == nil {
		k.next = &lookup{hashes: map[store.SecretHash]struct{}{}, done: make(chan struct{})}
	}
	if !known && len(k.next.hashes) >= maxUnknown {
		return "", nil, errTooManyKeys
	}
	k.next.hashes[hash] = struct{}{}
	if !k.running {
		k.running = true
		go k.run()
	}
	if known && age < keyTrust {
		return key.account, nil, nil
	}
	return "", k.next, nil
}

// run sends look-ups until nobody waits.
func (k *keyring) run() {
	for l := k.take(); l != nil; l = k.take() {
		asked := time.Now()
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		l.accounts, l.err = k.accountsOf(ctx, slices.Collect(maps.Keys(l.hashes)))
		cancel()
		if l.err == nil {
			k.remember(l, asked)
		}
		close(l.done)
		time.Sleep(lookupPause)
	}
}

func (k *keyring) take() (l *lookup) {
	k.mu.Lock()
	defer k.mu.Unlock()
	l, k.next = k.next, nil
	k.running = l != nil
	return l
}

func (k *keyring) remember(l *lookup, asked time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for hash := range l.hashes {
		if account, found := l.accounts[hash]; found {
			k.known[hash] = knownKey{account: account, asked: asked}
		} else {
			delete(k.known, hash)
		}
	}
}
