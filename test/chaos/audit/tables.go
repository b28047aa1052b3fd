package audit

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// payment is one payment's part of all three records.
type payment struct {
	id, account, providerName string
	keys                      map[[16]byte]string
	entries                   []entry
	journalled                bool
	lanes                     []lane
	reviews                   []review
	shipments                 int // rows that the hook committed

	intents    []*Intent
	moves      []move
	deliveries []Delivery
}

func (p *payment) last() entry { return p.entries[len(p.entries)-1] }

// entry is a row of the journal.
type entry struct {
	at                                       time.Time
	keyID                                    [16]byte
	version, op                              int
	state, actor, status, opens, ref, detail string
	facts                                    facts
	opensMinor, posted                       int64
	opensSent                                bool
	captured, refunded, reserved, charged    int64
}

// facts is what the auditor reads of an entry's detail.
type facts struct {
	Tally tally `json:"tally"`
	// Returns marks an operation that takes its amount off its kind's total.
	Returns bool `json:"returns"`
	// Claims is an operation, booked as another's, that was this entry's key's after all.
	Claims int `json:"claims"`
	// Evidence is a notice that could not be booked, and Clears a version that had one.
	Evidence *struct{} `json:"evidence"`
	Clears   int       `json:"clears"`
	// Dispute is news of InDispute, or opens a dispute if that is 0.
	Dispute *struct {
		Ref    string `json:"ref"`
		Status string `json:"status"`
	} `json:"dispute"`
	InDispute int `json:"in_dispute"`
	// PaymentRef is a second payment that the shopper made.
	PaymentRef string `json:"payment_ref"`
	// FailedDebit is an attempt in a session that has failed.
	FailedDebit string `json:"failed_debit"`
	// Presumed marks a payment that is given up without the provider's word.
	Presumed bool `json:"presumed"`
}

// tally counts an operation's sends once they no longer get an entry each.
type tally struct {
	Op    int       `json:"op"`
	First time.Time `json:"first"` // zero if none may have arrived
}

type lane struct {
	number            int
	reason, lastError string
	tally             tally
}

type review struct{ reason, detail string }

type tables struct {
	pool   *pgxpool.Pool
	schema string
}

// each runs a query written for the schema "payonce", and calls row after each scan.
func (t tables) each(ctx context.Context, sql string, row func(), into ...any) error {
	rows, _ := t.pool.Query(ctx, strings.ReplaceAll(sql, "payonce.", t.schema+".")) // ForEachRow reports the error
	_, err := pgx.ForEachRow(rows, into, func() error { row(); return nil })
	return err
}

// payments reads everything but the journal, by payment number.
func (t tables) payments(ctx context.Context) (payments map[int64]*payment, now time.Time, err error) {
	payments = map[int64]*payment{}
	var number int64
	numbered := func() *payment {
		if payments[number] == nil {
			payments[number] = &payment{keys: map[[16]byte]string{}}
		}
		return payments[number]
	}
	var keyID [16]byte
	var id, key, account, providerName string
	err = t.each(ctx, `SELECT payment, id, 'pay_' || replace(id::text, '-', ''), key, account,
		coalesce(split_part(provider, ':', 1), '') FROM payonce.intents`, func() {
		p := numbered()
		if p.keys[keyID] = key; providerName != "" {
			p.id, p.account, p.providerName = id, account, providerName
		}
	}, &number, &keyID, &id, &key, &account, &providerName)
	if err != nil {
		return nil, now, err
	}
	var l lane
	err = t.each(ctx, `SELECT payment, lane, reason, coalesce(last_error, ''), coalesce(tally, '{}')::json FROM payonce.work`,
		func() { numbered().lanes, l = append(numbered().lanes, l), lane{} }, &number, &l.number, &l.reason, &l.lastError, &l.tally)
	if err != nil {
		return nil, now, err
	}
	var open review
	reviews := map[string][]review{}
	err = t.each(ctx, `SELECT 'pay_' || replace(payment_id::text, '-', ''), reason, detail FROM payonce.reviews
		WHERE closed_at IS NULL AND payment_id IS NOT NULL`, func() { reviews[id] = append(reviews[id], open) }, &id, &open.reason, &open.detail)
	if err != nil {
		return nil, now, err
	}
	shipments := map[string]int{}
	if err = t.each(ctx, `SELECT payment_id FROM payonce.shipments`, func() { shipments[id]++ }, &id); err != nil {
		return nil, now, err
	}
	for _, p := range payments {
		p.shipments, p.reviews = shipments[p.id], reviews[p.id]
	}
	err = t.each(ctx, `SELECT payonce.clock()`, func() {}, &now)
	return payments, now, err
}

// journals visits each payment with its entries, holding one payment's at a time.
func (t tables) journals(ctx context.Context, payments map[int64]*payment, visit func(*payment)) error {
	var current *payment
	finish := func() {
		if current != nil {
			visit(current)
			current.journalled, current.entries = true, nil
		}
	}
	var number int64
	var e entry
	err := t.each(ctx, `SELECT payment, version, at, key_id, state, actor, coalesce(op, 0), coalesce(op_status, ''),
		coalesce(opens, ''), coalesce(opens_amount, 0), opens_sent, coalesce(posted, 0),
		captured, refunded, reserved, charged_back, coalesce(op_ref, ''), coalesce(detail::text, ''), coalesce(detail, '{}')
		FROM payonce.journal ORDER BY account, payment, version`, func() {
		if p := payments[number]; p != current {
			finish()
			current = p
		}
		if current != nil { // leftovers reports the others
			current.entries = append(current.entries, e)
		}
		e = entry{} // decoding JSON clears no field
	}, &number, &e.version, &e.at, &e.keyID, &e.state, &e.actor, &e.op, &e.status, &e.opens, &e.opensMinor, &e.opensSent,
		&e.posted, &e.captured, &e.refunded, &e.reserved, &e.charged, &e.ref, &e.detail, &e.facts)
	if err == nil {
		finish()
	}
	return err
}

// leftovers reports rows that should not exist once a run has converged. mayWait
// holds the ids and references of the payments whose notices have cause to wait.
func (t tables) leftovers(ctx context.Context, mayWait map[string]bool, r *Report) error {
	for class, sql := range map[Class]string{
		WrongLedger: `SELECT 'the journal has rows under a key that is not recorded, for payment ' || j.payment FROM payonce.journal j
			WHERE NOT EXISTS (SELECT FROM payonce.intents i WHERE i.account = j.account AND i.id = j.key_id AND i.payment = j.payment)`,
		WrongEvents:  `SELECT 'events are still queued for ' || payment_id FROM payonce.outbox`,
		NeedlessWait: `SELECT 'a review of no payment is open: ' || detail FROM payonce.reviews WHERE closed_at IS NULL AND payment_id IS NULL`,
	} {
		var text string
		if err := t.each(ctx, sql, func() { r.Addf(class, "%s", text) }, &text); err != nil {
			return err
		}
	}
	var id, ref, notice string
	return t.each(ctx, `SELECT coalesce(notice->>'payment_id', ''), coalesce(notice->>'payment_ref', ''), notice::text
		FROM payonce.inbox WHERE due IS NOT NULL`, func() {
		if !mayWait[id] && !mayWait[ref] {
			r.Addf(Forgotten, "a stored notice was never applied: %s", notice)
		}
	}, &id, &ref, &notice)
}
