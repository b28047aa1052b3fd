package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/reconcile/statement"
)

// merchant is whose lines these are, as far as a file says.
type merchant struct{ provider, account string }

// covers reports whether a payment's provider, "name:mode[:merchant]", may be this one.
func (m merchant) covers(identity string) bool {
	name, rest, _ := strings.Cut(identity, ":")
	_, account, _ := strings.Cut(rest, ":")
	// A shop with two Stripe accounts has to name them apart, such as "stripe-eu".
	suffix, named := strings.CutPrefix(name, m.provider)
	return (m.provider == "" || named && (suffix == "" || suffix[0] == '-' || suffix[0] == '_')) &&
		(m.account == "" || account == "" || strings.EqualFold(account, m.account))
}

// family groups the formats that give one event one line ID. An operation may
// appear once in each family without having been charged twice.
type family uint8

const (
	settlements family = iota
	paymentsExports
	plainFiles
	families
)

// source is one merchant's lines in one file.
type source struct {
	merchant
	file   *file
	index  uint32
	family family
	// period spans its charges and refunds. Fees, payouts and chargebacks are
	// dated after the sales that a batch holds.
	period
	zoneUnsure bool
	currencies []string
	batch      string   // the lowest that it names
	identities []string // of the payments that its lines turned out to name
}

type period struct{ from, to time.Time }

func (r *run) sourceOf(f *file, line *statement.Line) (*source, error) {
	if s := f.sources[merchant{line.Provider, line.Merchant}]; s != nil {
		return s, nil
	}
	if len(f.sources) == maxMerchants {
		return nil, fmt.Errorf("line %d: the file names more than %d merchant accounts; split it", line.Number, maxMerchants)
	}
	s := &source{merchant: merchant{line.Provider, line.Merchant}, file: f, index: uint32(len(r.sources))}
	switch f.Format {
	case statement.StripePayments:
		s.family = paymentsExports
	case statement.Plain:
		s.family = plainFiles
	default:
	}
	f.sources[s.merchant], r.sources = s, append(r.sources, s)
	return s, nil
}

func (s *source) add(line *statement.Line) {
	if line.Batch != "" && (s.batch == "" || line.Batch < s.batch) {
		s.batch = line.Batch
	}
	if line.Type != statement.Charge && line.Type != statement.Refund {
		return
	}
	if s.from.IsZero() || line.At.Before(s.from) {
		s.from = line.At
	}
	if line.At.After(s.to) {
		s.to = line.At
	}
	s.zoneUnsure = s.zoneUnsure || !line.ZoneKnown
	s.currencies = with(s.currencies, line.Charged.Currency)
}

// slack is how far a line's time may be from ours for the same event.
func (s *source) slack() time.Duration {
	if s.zoneUnsure {
		return 24 * time.Hour
	}
	return 5 * time.Minute
}

// widened returns the period with d added at each end.
func (p period) widened(d time.Duration) period { return period{p.from.Add(-d), p.to.Add(d)} }

// spans reports whether the period holds all the time between from and to.
func (p period) spans(from, to time.Time) bool { return !from.Before(p.from) && !to.After(p.to) }

// merged joins the periods that overlap.
func merged(periods []period) (joined []period) {
	slices.SortFunc(periods, func(a, b period) int { return a.from.Compare(b.from) })
	for _, p := range periods {
		if last := len(joined) - 1; last < 0 || p.from.After(joined[last].to) {
			joined = append(joined, p)
		} else if p.to.After(joined[last].to) {
			joined[last].to = p.to
		}
	}
	return joined
}

// with adds to a small set.
func with[T comparable](set []T, member T) []T {
	if slices.Contains(set, member) {
		return set
	}
	return append(set, member)
}
