package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/payonce/payonce/internal/lists"
	"github.com/payonce/payonce/internal/payment"
	"github.com/payonce/payonce/internal/store"
	"github.com/payonce/payonce/money"
)

// fewMissing is how many operations between two statements get a finding each.
// More than that are one finding, since a statement is likely to be lacking.
const fewMissing = 10

// unseen is the operations that claimed no line in the sweep.
type unseen struct {
	swept      []period
	identities []string
	// kept holds them, unless they are too many. Then the books are read again.
	kept    []store.Move
	tooMany bool
}

func (u *unseen) add(m *store.Move) {
	u.identities = with(u.identities, m.Provider)
	switch {
	case u.tooMany:
	case len(u.kept) == maxKept:
		u.kept, u.tooMany = nil, true
	default:
		u.kept = append(u.kept, *m)
	}
}

func aboutOperation(c claim) string { return strconv.FormatInt(c.operation(), 10) }

// findMissing reports our captures and refunds that lie between the first and
// the last line of their account's statements, and that no line has shown.
func (r *run) findMissing(ctx context.Context) error {
	r.withdrawSighted()
	searches := r.coverages()
	var windows []period
	for _, c := range searches {
		windows = append(windows, c.windows...)
		r.findings.recheckWhere(func(f *store.OpenFinding) bool {
			return f.Topic == topicMissing && f.Provider == c.identity && c.searches(f.At)
		})
	}
	visit := func(moves []store.Move) error { return r.missingAmong(ctx, searches, moves) }
	if r.unseen.tooMany {
		r.unseen.swept = nil
	}
	for moves := range slices.Chunk(r.unseen.kept, chunkRows) {
		if err := visit(moves); err != nil {
			return err
		}
	}
	for _, window := range merged(windows) {
		for _, p := range (period{window.from, window.to.Add(time.Microsecond)}).without(r.unseen.swept) {
			if err := r.store.Moves(ctx, p.from, p.to, chunkRows, visit); err != nil {
				return err
			}
		}
	}
	for _, identity := range slices.Sorted(maps.Keys(searches)) {
		searches[identity].report(r)
	}
	return nil
}

// missingAmong passes on the moves that no line has shown.
func (r *run) missingAmong(ctx context.Context, searches map[string]*coverage, moves []store.Move) error {
	var seen []sighting
	shows := func(m *store.Move) bool {
		return slices.ContainsFunc(seen, func(s sighting) bool { return s.op() == m.Op })
	}
	shownNow := func(m store.Move) bool {
		seen = r.sighted(seen[:0], m.Number)
		return shows(&m)
	}
	moves = slices.DeleteFunc(moves, func(m store.Move) bool {
		c := searches[m.Provider]
		return c == nil || !c.searches(m.At) || shownNow(m)
	})
	if len(moves) == 0 {
		return nil
	}
	operations := lists.Map(moves, func(m store.Move) int64 { return claimOf(m.Number, m.Op, 0).operation() })
	slices.Sort(operations)
	formerly, err := r.store.FormerlySighted(ctx, operations)
	if err != nil {
		return err
	}
	earlier, err := r.sightingsOf(ctx, lists.Map(moves, func(m store.Move) int64 { return m.Number }))
	if err != nil {
		return err
	}
	moves = slices.DeleteFunc(moves, func(m store.Move) bool {
		_, shown := slices.BinarySearch(formerly, claimOf(m.Number, m.Op, 0).operation())
		seen = earlier[m.Number]
		return shown || shows(&m)
	})
	seen = nil
	if err := r.judgeAgain(ctx, moves); err != nil {
		return err
	}
	for _, m := range slices.DeleteFunc(moves, shownNow) {
		if !r.findings.unreadable[m.Payment] {
			searches[m.Provider].lacks(r, m)
		}
	}
	return r.flush(ctx, chunkRows)
}

// judgeAgain finds the moves that were booked after their lines had been read.
func (r *run) judgeAgain(ctx context.Context, moves []store.Move) error {
	var ids []payment.ID
	for _, m := range moves {
		if !r.findings.irregular[m.Payment] {
			ids = append(ids, m.Payment)
		}
	}
	kept, err := r.keptLines(ctx, ids)
	if err != nil {
		return err
	}
	return r.judgePayments(ctx, slices.Collect(maps.Keys(kept)), nil)
}

// lacks takes a move that no line has shown.
func (c *coverage) lacks(r *run, m store.Move) {
	if !c.hull(m.Kind, m.Amount.Currency).holdsMove(&m) {
		for _, p := range c.periods {
			if p.source != nil && p.Vouches(m.Provider, m.Kind, m.Amount.Currency) && p.source.seemsToCover(&m) {
				c.unsure[p.file]++
				return
			}
		}
		c.beyond++
		return
	}
	i := slices.IndexFunc(c.gaps, func(g gap) bool { return g.holds(m.At) })
	if i < 0 {
		r.found(c.missing(m, "has no line"))
		return
	}
	g := &c.gaps[i]
	if g.count, g.totals = g.count+1, addTo(g.totals, m.Amount); g.count <= fewMissing {
		g.few = append(g.few, m)
	}
}

func (c *coverage) missing(m store.Move, what string) evidence {
	e := c.evidence(m.At, Finding{
		Kind: ReasonNotInStatement, Ref: m.Ref, Ours: m.Amount,
		Detail: fmt.Sprintf("our %s of %s (%s) at %s %s", m.Kind, m.Amount, m.Ref, m.At.UTC().Format(time.RFC3339), what),
	})
	e.about, e.payment, e.account = aboutOperation(claimOf(m.Number, m.Op, 0)), m.Payment, m.Account
	return e
}

// evidence lays a finding at the door of the file whose period is nearest, and this run's if one holds it.
func (c *coverage) evidence(at time.Time, finding Finding) evidence {
	distance := func(p cover) time.Duration { return max(p.First.Sub(at), at.Sub(p.Last), 0) }
	nearest := slices.MinFunc(c.periods, func(a, b cover) int { return int(distance(a) - distance(b)) })
	e := evidence{Finding: finding, topic: topicMissing, provider: c.identity, file: nearest.file, at: at}
	if nearest.source == nil || distance(nearest) > 0 {
		e.listing = whileOpen
	}
	return e
}

// report raises what lies in the gaps, and says what was checked.
func (c *coverage) report(r *run) {
	for _, g := range c.gaps {
		if g.count <= fewMissing {
			for _, m := range g.few {
				r.found(c.missing(m, "has no line in the statements before and after it"))
			}
			continue
		}
		e := c.evidence(g.from, Finding{
			Kind:   ReasonStatementGap,
			Detail: fmt.Sprintf("no statement of %s covers %s, in which the books have %d captures and refunds, for %s", c.identity, g.period, g.count, listed(g.totals)),
		})
		if e.about = fmt.Sprint(c.identity, g.period); len(g.totals) == 1 {
			e.Ours = g.totals[0]
		}
		r.found(e)
	}
	var checked period
	for _, p := range c.periods {
		if p.source == nil {
			continue
		}
		checked.extend(p.SureFrom, p.SureTo)
		if n := c.unsure[p.file]; n > 0 {
			why := "lie just inside its first or last; download it again"
			if p.source.zoneUnsure {
				why = "its times have no zone to show whether they should; give the zone and times of day"
			}
			r.notChecked(CheckComplete, Skipped, p.file.name,
				"%d of our captures and refunds have no line, and %s, or read the statements before and after it too", n, why)
			delete(c.unsure, p.file)
		}
	}
	if checked.empty() {
		return
	}
	if c.beyond > 0 {
		r.report.Checks = append(r.report.Checks, Check{Name: CheckComplete, Status: NotApplicable, Account: c.identity, Why: fmt.Sprintf(
			"%d or more lie before the first line of its statements or after the last; read the neighbouring ones", c.beyond)})
	}
	check := Check{Name: CheckComplete, Status: Ran, Account: c.identity, From: checked.from.UTC(), To: checked.to.UTC()}
	if checked.to.Before(checked.from) {
		check = Check{Name: CheckComplete, Status: NotApplicable, Account: c.identity, Why: "the lines span no time in which another could be missing"}
	}
	r.report.Checks = append(r.report.Checks, check)
}

// gap is a time between statements, with the moves in it that have no line.
type gap struct {
	period
	count  int
	totals []money.Amount
	few    []store.Move
}

// hull runs from the first statement that should show some kind of move to the last.
type hull struct {
	period
	// byAuthorisation says that the first may date a charge by its authorisation.
	byAuthorisation bool
}

// holdsMove reports whether the provider must have dated m within the hull: that
// is, between when we asked for it and when we heard the answer.
func (h hull) holdsMove(m *store.Move) bool {
	return !h.empty() && !earliest(m, h.byAuthorisation).Before(h.from) && !m.At.After(h.to)
}
