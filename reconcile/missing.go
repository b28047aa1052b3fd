package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/payonce/payonce/internal/store"
	"github.com/payonce/payonce/provider"
)

// unseen is the operations that no line cancelled in the sweep.
type unseen struct {
	identities []string
	// kept holds those that may be missing, unless they are too many. Then the
	// books are read again.
	kept    []store.Move
	tooMany bool
}

func (u *unseen) add(m *store.Move, sales []period) {
	u.identities = with(u.identities, m.Provider)
	switch {
	case u.tooMany || !slices.ContainsFunc(sales, func(p period) bool { return p.spans(m.OpenedAt, m.At) }):
	case len(u.kept) == maxKept:
		u.kept, u.tooMany = nil, true
	default:
		u.kept = append(u.kept, *m)
	}
}

// findMissing reports our captures and refunds that the files should hold, and do not.
func (r *run) findMissing(ctx context.Context) error {
	search := missingSearch{run: r, covers: map[scope][]cover{}, reported: map[int64]struct{}{}}
	for _, s := range r.sources {
		// A file does not say whether it is live. Unless its lines have shown
		// whose it is, it speaks only for the one account that it can be.
		others := func(identity string) bool { return !s.covers(identity) }
		if may := slices.DeleteFunc(slices.Clone(r.unseen.identities), others); s.identities == nil && s.provider != "" && len(may) == 1 {
			s.identities = may
		}
		search.batches = with(search.batches, s.batchName())
	}
	if r.unseen.tooMany {
		return r.moves(ctx, func(moves []store.Move, _ time.Time) error { return search.among(ctx, moves) })
	}
	for moves := range slices.Chunk(r.unseen.kept, chunkRows) {
		if err := search.among(ctx, moves); err != nil {
			return err
		}
	}
	return nil
}

type missingSearch struct {
	*run
	batches  []string // of these files
	covers   map[scope][]cover
	reported map[int64]struct{} // since a move may come twice
}

// among reports the moves that the files should hold, and that neither they nor
// another batch has shown.
func (s *missingSearch) among(ctx context.Context, moves []store.Move) error {
	missing := map[int64]evidence{}
	for i := range moves {
		m := &moves[i]
		op, of := claimOf(m.Number, m.Op, 0).operation(), scope{m.Provider, m.Kind, m.Amount.Currency}
		if _, again := s.reported[op]; again || s.matched(m) {
			continue
		}
		if _, known := s.covers[of]; !known {
			s.covers[of] = s.coverage(of)
		}
		if at := slices.IndexFunc(s.covers[of], func(c cover) bool { return c.holds(m) }); at >= 0 {
			missing[op] = missingFrom(s.covers[of][at].file, m, op)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	operations := slices.Sorted(maps.Keys(missing))
	elsewhere, err := s.store.Sighted(ctx, operations, s.batches)
	if err != nil {
		return err
	}
	for _, op := range operations {
		if _, excused := slices.BinarySearch(elsewhere, op); !excused {
			s.reported[op] = struct{}{}
			s.found(missing[op])
		}
	}
	return s.flush(ctx, chunkRows)
}

// matched reports whether some line of the run has been taken for m.
func (r *run) matched(m *store.Move) bool {
	for f := range families {
		if c := claimOf(m.Number, m.Op, f); r.judged[c] != nil || r.swept(c) {
			return true
		}
	}
	return false
}

func missingFrom(f *file, m *store.Move, op int64) evidence {
	return evidence{
		Finding: Finding{
			Kind: ReasonNotInStatement, File: f.name, Ref: m.Ref, Ours: m.Amount,
			Detail: fmt.Sprintf("our %s of %s (%s) at %s has no line", m.Kind, m.Amount, m.Ref, m.At.UTC().Format(time.RFC3339)),
		},
		about: strconv.FormatInt(op, 10), payment: m.Payment, account: m.Account, provider: m.Provider,
	}
}

// scope is what decides which sources should hold an operation.
type scope struct {
	identity string
	kind     provider.Kind
	currency string
}

// cover is a time within which the files hold everything of a scope.
type cover struct {
	period
	family family
	file   *file
}

// coverage joins the periods of the sources that vouch for a scope, and draws
// in their ends by what the clocks may differ.
func (r *run) coverage(of scope) (covers []cover) {
	for f := range families {
		var vouching []*source
		var periods []period
		var slack time.Duration
		for _, s := range r.sources {
			switch {
			case s.family != f || s.from.IsZero() || !slices.Contains(s.identities, of.identity):
			case f == paymentsExports && of.kind != provider.Capture:
			case s.provider == "stripe" && s.batch != "" && !slices.Contains(s.currencies, of.currency): // paid out apart
			default:
				vouching, periods, slack = append(vouching, s), append(periods, s.period), max(slack, s.slack())
			}
		}
		for _, p := range merged(periods) {
			first := vouching[slices.IndexFunc(vouching, func(s *source) bool { return s.from.Equal(p.from) })]
			covers = append(covers, cover{p.widened(-slack), f, first.file})
		}
	}
	return covers
}

// holds reports whether the provider must have dated m within the cover: that
// is, between when we asked for it and when we heard the answer.
func (c cover) holds(m *store.Move) bool {
	earliest := m.OpenedAt
	if c.family != settlements && m.Kind == provider.Capture {
		earliest = m.CreatedAt // such a file may date a charge by its authorisation
	}
	return c.spans(earliest, m.At)
}
