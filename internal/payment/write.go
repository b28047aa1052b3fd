package payment

import (
	"cmp"
	"slices"
	"time"

	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/states"
)

// draft is an entry that has been decided but not committed.
type draft struct {
	Entry
	event  states.Event // checked against the payment's machine on commit
	frees  bool         // the order
	newKey *Intent
	method *provider.PaymentMethod
	// sequel is booked by a second entry of the same commit.
	sequel *sequel
}

// update drafts an entry that gives an operation a status.
func update(o *Op, status states.OpStatus) draft {
	return draft{Entry: Entry{KeyID: o.Key, Op: o.No, Status: status}}
}

// opening makes the entry open an operation too.
func (d draft) opening(kind provider.Kind, amount int64) draft {
	d.Opens, d.OpensAmount = kind, amount
	return d
}

// openingVoid opens a void of our own, under a derived key that is not spent.
func (p *Payment) openingVoid(change draft, amount int64) draft {
	for _, o := range p.Ops {
		if o.Kind == provider.Void && o.Key == change.KeyID {
			change.detail().Generation++
		}
	}
	return change.opening(provider.Void, amount)
}

// laneOf returns the lane that a draft belongs in.
func (p *Payment) laneOf(change *draft) int32 {
	if o := p.Op(change.Op); o != nil {
		return o.Lane()
	}
	if change.Opens == provider.Refund && (change.Status.Open() || change.Entry.detail().Unclaimed) { // an external one that has work left
		return p.Version() + 1
	}
	if detail := change.Entry.detail(); detail.Dispute != nil {
		return cmp.Or(detail.InDispute, p.Version()+1)
	}
	return MainLane
}

// because adds the provider's code.
func (d draft) because(code string) draft {
	d.detail().Code = code
	return d
}

// detail returns the entry's rare fields, for setting.
func (d *draft) detail() *Detail {
	if d.Detail == nil || d.Detail == OnlyImplicit {
		d.Detail = new(*d.Entry.detail())
	}
	return d.Detail
}

// Addition is one entry of a write.
type Addition struct {
	// After is the payment with the entry as its last.
	After     *Payment
	OpKind    provider.Kind // of the operation that the entry reports on
	Posted    int64         // what that moves in the ledger
	HasEvents bool
}

// Entry returns the new entry.
func (a *Addition) Entry() *Entry { return a.After.Entry(a.After.Version()) }

// Write is one commit on an existing payment. All of it happens or none. It is
// made only if its first entry's version is free, and the one before is still there.
type Write struct {
	// Addition is its last entry, and nearly always its only one.
	Addition
	// Lead is the entry before that, in a write of two.
	Lead *Addition
	// Tallied adds a guard: the lane must still have SeenTally.
	Tallied   bool
	SeenTally Tally

	// Scrubbed is a key whose request has lost what may not be kept.
	Scrubbed *Intent
	// SetsMethod says that After has news of the shopper's method.
	SetsMethod bool

	NewKey *Intent // recorded with the entry; the write loses if the key is taken
	// LaneNo is the lane that the entry belongs to. SetLane replaces it.
	LaneNo     int32
	SetLane    *Lane
	ClosesLane bool
	FreesOrder bool
}

// First returns the entry that the guards apply to.
func (w *Write) First() *Addition { return cmp.Or(w.Lead, &w.Addition) }

// Events returns the first and last of the write's versions that have events, or 0.
func (w *Write) Events() (first, last int32) {
	for _, added := range [...]*Addition{w.First(), &w.Addition} {
		if added.HasEvents {
			first, last = cmp.Or(first, added.After.Version()), added.After.Version()
		}
	}
	return first, last
}

// Committed returns the payment, once the write has won at a time.
func (w *Write) Committed(at time.Time) *Payment {
	w.First().Entry().At, w.Entry().At = at, at
	return w.After
}

// In reports whether p has the write's entry, as when a repeat loses to its own first try.
func (w *Write) In(p *Payment) bool { return p.Follows(w.After) }

// commit turns a draft into one write. It takes in whatever follows at once,
// which is what makes a plain payment two commits.
func (d *decision) commit(change draft) Move {
	p := d.p
	w := &Write{NewKey: change.newKey, LaneNo: d.in.Lane, FreesOrder: change.frees && p.Order != ""}
	lane := p.Lane(d.in.Lane)
	if w.Tallied = p.talliedOp(d.in.Lane) != nil; lane.Tally.Op != 0 {
		w.SeenTally, change.detail().Tally, lane.Tally = lane.Tally, lane.Tally, Tally{}
	}
	err := d.add(&w.Addition, &change)
	if err == nil && change.sequel != nil {
		w.Lead, d.p = new(w.Addition), w.After
		err = d.add(&w.Addition, new(d.draftSequel(change.sequel)))
		d.p = p
	}
	if err != nil {
		return d.refuse(p.refuse(ErrWrongState, "%v", err))
	}
	next := w.After
	next.OrderFreed = p.OrderFreed || w.FreesOrder
	if change.newKey != nil {
		next.Intents = append(slices.Clip(next.Intents), *change.newKey)
	}
	if w.SetsMethod = change.method != nil; w.SetsMethod {
		next.Method = *change.method
	}
	if o := next.Op(change.Op); o != nil {
		d.scrub(w, p.Op(o.No), o)
		if providerAnswered := !o.unknown() && !o.unsent(); providerAnswered {
			lane.Tries, lane.TriedAt, lane.LastError = 0, time.Time{}, ""
		}
	}

	lane = d.laneAfter(next, lane)
	// Only the holder may leave the lane's row as it is. Anyone else must write
	// it, so that a holder who has not seen this entry cannot put it to rest.
	if lane != p.Lane(d.in.Lane) || lane.Holder != d.in.Holder || w.Tallied {
		next.setLane(d.in.Lane, lane)
		if w.ClosesLane = lane.No == 0; !w.ClosesLane {
			w.SetLane = &next.Lanes[len(next.Lanes)-1]
		}
	}
	if lane.Holder == 0 {
		d.in.failure = nil // the lane has recorded it
	}
	d.in.Wrote = true
	return d.move(Move{Do: DoWrite, Write: w})
}

// add makes a draft the payment's next entry.
func (d *decision) add(to *Addition, change *draft) error {
	p := d.p
	entry, err := d.entryFor(change)
	if err != nil {
		return err
	}
	next := p.with(entry)
	completesAtOnce := next.State == states.Completed && p.State != states.Completed && p.State != states.Captured
	if completesAtOnce && d.holdsCompletion(next, p.completedIn == 0) != "" {
		entry.State = states.Captured
		next = p.with(entry)
	}
	*to = Addition{After: next, HasEvents: hasEvents(p, next)}
	if o := next.Op(entry.Op); o != nil {
		to.OpKind, to.Posted = o.Kind, o.Booked()-p.Op(o.No).Booked()
	}
	return nil
}

// entryFor completes a draft, and checks it against both state machines.
func (d *decision) entryFor(change *draft) (_ *Entry, err error) {
	p, entry := d.p, new(change.Entry)
	entry.At, entry.Stamp, entry.Actor, entry.State = d.Now, d.in.Stamp, d.in.Actor, p.State
	if entry.KeyID == (ID{}) {
		entry.KeyID = cmp.Or(p.find(func(o *Op) bool { return o.Lane() == d.in.Lane }), p.Auth()).Key
	}
	if change.event != "" {
		entry.State, err = states.Next(p.State, change.event)
	}
	if err == nil && change.event != "" && entry.State == states.Captured && (d.hookShares || !d.needsHook(p)) {
		entry.State, err = states.Next(entry.State, states.Complete)
	}
	if o := p.Op(entry.Op); err == nil && o != nil {
		err = states.CheckOperation(o.Status, entry.Status)
	}
	return entry, err
}

// laneAfter returns the lane as next's last entry leaves it, or zero if that
// closes it. If the entry opens what we would send at once, it counts that send too.
func (d *decision) laneAfter(next *Payment, lane Lane) Lane {
	v := next.Version()
	entry := next.Entry(v)
	if entry.Status == states.OpSent && d.in.Role != RoleRecorder {
		d.in.counted = next.Op(entry.Op).latestAttempt()
		return d.stillLeased(lane)
	}
	n := d.plan(next)
	leasedByAnother := lane.Holder != 0 && lane.Holder != d.in.Holder && d.Now.Before(lane.Due)
	switch {
	case n.kind == needNothing:
		return Lane{}
	case leasedByAnother: // they will find this entry when they next write
		return lane
	case d.putsOff(n):
		return d.resting(n, lane)
	case n.kind == needSend && n.op.No == v:
		entry.OpensSent = true
		n.op.countSend(v, entry)
		d.in.counted = n.op.latestAttempt()
	}
	return d.stillLeased(lane)
}

// runHook commits the merchant's side together with the move to completed.
func (d *decision) runHook() Move {
	d.in.Failed = false
	m := d.commit(draft{event: states.Complete})
	if m.Do == DoWrite {
		m.Do = DoRunHook
	}
	return m
}

// shareHook saves a commit: the reply that captures a payment goes in the hook's
// transaction. A resend's does not, in case the hook is what ended the process.
func (d *decision) shareHook(o *Op, outcome draft) (_ Move, shared bool) {
	captures := outcome.event == states.Capture || outcome.sequel != nil
	runsHook := d.SharesHook && !d.in.OutcomeFirst && d.needsHook(d.p) && d.hasHookFor(d.p)
	isFirstReply := d.in.call.kind == CallSend && o.Sends == 1
	undisturbed := d.in.Command == nil && d.p.Lane(MainLane).Holder == d.in.Holder
	if !captures || !runsHook || !isFirstReply || !undisturbed {
		return Move{}, false
	}
	with := *d
	with.hookShares = true
	m := with.commit(outcome)
	if m.Do != DoWrite || m.Write.After.State != states.Completed || !m.Write.ClosesLane {
		return Move{}, false
	}
	m.Do = DoShareHook
	return m, true
}
