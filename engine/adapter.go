package engine

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/provider"
)

// adapter is a provider, with what the engine has learnt of it.
type adapter struct {
	provider.Provider
	info      provider.Info
	identity  string
	looker    provider.Looker // each nil if the provider lacks the ability
	checker   provider.Checker
	continuer provider.Continuer

	answered, failed, throttled atomic.Int64
	quietUntil                  atomic.Pointer[time.Time] // by the database's clock
}

var providerName = regexp.MustCompile(`^[a-z0-9_-]{1,32}$`)

func newAdapters(providers []provider.Provider) ([]*adapter, error) {
	var adapters []*adapter
	for i, p := range providers {
		if p == nil {
			return nil, fmt.Errorf("Config.Providers[%d] is nil", i)
		}
		a := &adapter{Provider: p, info: p.Info()}
		a.identity = a.info.Identity()
		a.looker, _ = p.(provider.Looker)
		a.checker, _ = p.(provider.Checker)
		a.continuer, _ = p.(provider.Continuer)
		if !providerName.MatchString(a.info.Name) {
			return nil, fmt.Errorf("Config.Providers[%d] is named %q: take up to 32 lower-case letters, digits, - and _", i, a.info.Name)
		}
		if slices.ContainsFunc(adapters, func(b *adapter) bool { return b.info.Name == a.info.Name }) {
			return nil, fmt.Errorf("Config.Providers has two named %q: give each a name of its own", a.info.Name)
		}
		adapters = append(adapters, a)
	}
	return adapters, nil
}

// named returns the provider that a request selects, or nil.
func (e *Engine) named(name string) *adapter {
	for _, a := range e.adapters {
		if name == "" || a.info.Name == name {
			return a
		}
	}
	return nil
}

// identified returns the provider that a payment remembers, or nil.
func (e *Engine) identified(identity string) *adapter {
	for _, a := range e.adapters {
		if a.identity == identity {
			return a
		}
	}
	return nil
}

// check asks the provider's adapter whether it can express a request.
func (a *adapter) check(req provider.Request) *Error {
	if a.checker == nil {
		return nil
	}
	err := func() (err error) {
		defer contain(&err)
		return a.checker.Check(req)
	}()
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*provider.InvalidError](err); ok {
		return invalid(refusal.Field, "is refused by "+a.info.Name+": "+redact.Text(refusal.Reason))
	}
	return invalid("Provider", a.info.Name+" refuses the request: "+redact.Text(err.Error()))
}

// observe counts a call's result. failure is nil if the provider answered.
func (a *adapter) observe(failure *provider.Error, now func() time.Time) {
	switch {
	case failure == nil || failure.Class == provider.Refused:
		a.answered.Add(1)
	case failure.Class == provider.Throttled:
		a.throttled.Add(1)
		until := now().Add(failure.RetryAfter)
		if known := a.quietUntil.Load(); known == nil || until.After(*known) {
			a.quietUntil.Store(&until)
		}
	default:
		a.failed.Add(1)
	}
}

// Providers returns the configured providers, the default first.
func (e *Engine) Providers() []provider.Provider { return slices.Clone(e.cfg.Providers) }
