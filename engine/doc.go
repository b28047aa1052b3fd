// Package engine takes payments from created to completed on PostgreSQL, and
// moves their money once, whatever crashes.
//
// Give every intent an idempotency key, save it first, and reuse it on every
// retry. A nil error means that the thing asked for has happened. Every other
// answer is an [*Error] that matches one sentinel, such as [ErrPending], and
// comes with the payment where there is one.
//
// # Reading the code
//
// Checkout, a retry, recovery, a webhook and an operator all advance a payment
// through one driver. Five pure files decide, and four act:
//
//	fold.go    what a payment's journal adds up to
//	plan.go    what to do next
//	settle.go  what a provider's answer changes
//	match.go   which operation a notice speaks of
//	answer.go  what a key's caller is told
//
//	driver.go  the loop around them
//	calls.go   the provider's calls
//	commit.go  the guarded write
//	lease.go   who works on a payment, and when
//
// A call comes in by pay.go or modify.go, and caller.go gives it a driver.
// hook.go runs OnComplete. The rest is lookups, operators' actions and plumbing.
package engine
