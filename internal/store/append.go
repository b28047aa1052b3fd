package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/lists"
	"github.com/payonce/payonce/internal/payment"
)

// entryWrite is a [payment.Write] on its way to the database.
type entryWrite struct {
	*payment.Write
	Attempt

	leadDetail, detail, request string
	// lessee is set while one of its workers is reserved for the write's events.
	lessee *lessee
}

func newEntryWrite(w *payment.Write, a Attempt) entryWrite {
	row := entryWrite{Write: w, Attempt: a, detail: detailText(&w.Addition)}
	if w.Lead != nil {
		row.leadDetail = detailText(w.Lead)
	}
	if w.NewKey != nil {
		row.request = toJSON(&w.NewKey.Request)
	}
	return row
}

func detailText(a *payment.Addition) string {
	switch detail := a.Entry().Detail; detail {
	case nil:
		return ""
	case payment.OnlyImplicit:
		return onlyImplicitText
	default:
		return toJSON(detail)
	}
}

var onlyImplicitText = toJSON(payment.OnlyImplicit)

// Appended is the result of a [payment.Write]. One that has won is [payment.Write.Committed].
type Appended struct {
	Won bool
	// HandedOver says that one consumer's [Workers] have its events already.
	HandedOver bool
}

// Append commits w, unless another writer got there first.
func (s *Store) Append(ctx context.Context, w *payment.Write, a Attempt) (Appended, error) {
	if a.Alone {
		return s.appends.doAlone(ctx, newEntryWrite(w, a))
	}
	return s.appends.do(ctx, newEntryWrite(w, a))
}

const (
	entriesCall = "payonce.commit_entries($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"
	appendSQL   = "SELECT " + entriesCall
	completeSQL = "SELECT payonce.allow_commit(" + entriesCall + ", $9, $11)"
)

func (s *Store) appendBatch(ctx context.Context, tx Tx, lockWait time.Duration, in []*entryWrite) ([]Appended, error) {
	if tx == nil { // the caller's own transaction may never commit
		s.reserveWorkers(in)
		defer releaseWorkers(in)
	}
	c, err := s.commitEntries(ctx, tx, s.appendSQL, s.entryArguments(lockWait, in))
	if err != nil {
		return nil, err
	}
	return s.conclude(c, in), nil
}

// entryArguments are those of payonce.commit_entries.
func (s *Store) entryArguments(lockWait time.Duration, in []*entryWrite) *arguments {
	rows := slices.Clone(in)
	slices.SortFunc(rows, func(a, b *entryWrite) int { return cmp.Compare(a.After.Number, b.After.Number) })
	a := s.newArguments(in[0].After.Account, lockWait, slices.ContainsFunc(rows, func(w *entryWrite) bool { return w.Repeat }))
	array(a, rows, func(w *entryWrite) bool { return w.Tallied }, (*arguments).tallyGuard)
	array(a, rows, func(w *entryWrite) bool { return w.NewKey != nil }, func(a *arguments, w *entryWrite) { a.key(w, w.NewKey, w.request) })
	array(a, rows, func(w *entryWrite) bool { return w.Scrubbed != nil }, func(a *arguments, w *entryWrite) {
		a.key(w, w.Scrubbed, toJSON(&w.Scrubbed.Request))
	})
	array(a, rows, func(w *entryWrite) bool { return w.SetsMethod }, (*arguments).method)
	array(a, rows, func(w *entryWrite) bool { return w.SetLane != nil }, func(a *arguments, w *entryWrite) {
		a.lane(w.Entry().Stamp, w.After.Header, w.After.Version(), w.SetLane, w.SeenTally)
	})
	array(a, rows, func(w *entryWrite) bool { return w.ClosesLane }, (*arguments).ending)
	array(a, rows, func(w *entryWrite) bool { return w.FreesOrder }, (*arguments).ending)
	array(a, rows, nil, func(a *arguments, w *entryWrite) { a.write(w, s.lease) })
	entries := make([]entryRow, 0, 2*len(rows))
	for _, w := range rows {
		if w.Lead != nil {
			entries = append(entries, entryRow{w.Lead, w.leadDetail})
		}
		entries = append(entries, entryRow{&w.Addition, w.detail})
	}
	array(a, entries, nil, (*arguments).entry)
	return a
}

// committed is what payonce.commit_entries returns.
type committed struct {
	// began is by this machine's clock, and at by the database's.
	began, at time.Time
	// winners are stamps, and leased are payments' numbers, in order.
	winners, leased []int64
}

// commitEntries has both a result and an error if only the COMMIT that went with it failed.
func (s *Store) commitEntries(ctx context.Context, tx Tx, sql string, a *arguments) (*committed, error) {
	began := time.Now()
	at, results, err := s.write(ctx, tx, sql, a)
	if at.IsZero() {
		return nil, err
	}
	end := slices.Index(results, 0)
	c := &committed{began, at, results[:end], results[end+1:]}
	slices.Sort(c.leased)
	return c, err
}

func (c *committed) won(w *entryWrite, of int) bool {
	return len(c.winners) == of || slices.Contains(c.winners, w.Entry().Stamp)
}

// conclude gives each write its result, once their transaction has committed.
func (s *Store) conclude(c *committed, writes []*entryWrite) []Appended {
	return lists.Map(writes, func(w *entryWrite) Appended {
		if !c.won(w, len(writes)) {
			return Appended{}
		}
		return Appended{Won: true, HandedOver: s.handOver(w, w.Committed(c.at), c)}
	})
}

// write writes a payonce.write_row.
func (a *arguments) write(w *entryWrite, lease time.Duration) {
	p, prior := w.After, w.First().After.Version()-1
	firstEvent, lastEvent := w.Events()
	var (
		newKey payment.ID
		lessee string
	)
	if w.NewKey != nil {
		newKey = w.NewKey.ID
	}
	if w.lessee != nil {
		lessee = w.lessee.consumer
	}
	a.int64(w.Entry().Stamp)
	a.int64(p.Number)
	a.int64(p.Entry(prior).Stamp)
	a.int32(prior)
	a.int32(firstEvent)
	a.int32(lastEvent)
	a.id(p.ID)
	a.id(newKey)
	a.text(p.Account)
	a.optionalText(lessee)
	a.int64(lease.Microseconds())
}

type entryRow struct {
	*payment.Addition
	detail string
}

// entry writes a payonce.entry_row_2.
func (a *arguments) entry(added entryRow) {
	p, e := added.After, added.Entry()
	a.int64(e.Stamp)
	a.int64(p.Number)
	a.int64(p.Totals.Authorised)
	a.int64(p.Totals.Captured)
	a.int64(p.Totals.Refunded)
	a.int64(p.Totals.Reserved)
	a.int64(p.Totals.ChargedBack)
	a.int64(added.Posted)
	a.int64(e.OpensAmount)
	a.int32(p.Version())
	a.int32(e.Op)
	a.id(e.KeyID)
	a.bool(e.OpensFinal)
	a.bool(e.OpensSent)
	a.text(p.Account)
	a.text(e.Actor)
	a.text(string(e.State))
	a.optionalText(string(added.OpKind))
	a.optionalText(string(e.Status))
	a.optionalText(e.Ref)
	a.optionalText(string(e.Opens))
	a.time(e.HoldUntil)
	a.jsonb(added.detail)
}

// key writes a payonce.key_row.
func (a *arguments) key(w *entryWrite, intent *payment.Intent, request string) {
	a.int64(w.Entry().Stamp)
	a.int64(w.After.Number)
	a.id(intent.ID)
	a.text(w.After.Account)
	a.text(intent.Key)
	a.text(string(intent.Verb))
	a.text(w.Entry().Actor)
	a.json(request)
}

// method writes a payonce.method_row.
func (a *arguments) method(w *entryWrite) {
	m := &w.After.Method
	a.int64(w.Entry().Stamp)
	a.int64(w.After.Number)
	a.text(w.After.Account)
	a.optionalText(m.Token)
	a.optionalText(m.Type)
	a.optionalText(m.Brand)
	a.optionalText(m.Last4)
}

// ending writes a payonce.ending_row.
func (a *arguments) ending(w *entryWrite) {
	a.int64(w.Entry().Stamp)
	a.int64(w.After.Number)
	a.int32(w.LaneNo)
	a.id(w.After.ID)
	a.text(w.After.Account)
}

// tallyGuard writes a payonce.tally_guard.
func (a *arguments) tallyGuard(w *entryWrite) {
	a.int64(w.Entry().Stamp)
	a.int64(w.After.Number)
	a.int32(w.LaneNo)
	a.text(w.After.Account)
	a.text(tallyText(w.SeenTally))
}
