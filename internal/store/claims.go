package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/payonce/payonce/internal/lists"
	"github.com/payonce/payonce/internal/payment"
)

// Share is how many of one account's rows to lease.
type Share struct {
	Account string
	Rows    int
}

// CountEach returns a share for each account, of as many rows as it is named.
func CountEach(accounts []string) (counts []Share) {
	index := map[string]int{}
	for _, account := range accounts {
		if _, seen := index[account]; !seen {
			index[account], counts = len(counts), append(counts, Share{Account: account})
		}
		counts[index[account]].Rows++
	}
	return counts
}

// Claim is a lane leased for recovery.
type Claim struct {
	Account   string
	PaymentID payment.ID
	Lane      int32
	Holder    int64
	Provider  string // its identity
}

// DueLanes is the lanes of one provider identity in one queue.
func (s *Store) DueLanes(identity string, queue payment.Queue) *DueRows {
	return &DueRows{
		store: s, distributed: s.distributed, args: pgx.NamedArgs{"provider": identity, "queue": string(queue)},
		byDue:     "payonce.work WHERE provider = @provider::text AND queue = @queue::text",
		byAccount: "payonce.work WHERE provider || ' ' || queue = @provider::text || ' ' || @queue::text",
		likeliest: "tries, due DESC, payment DESC",
	}
}

// ClaimLanes leases shares of [Store.DueLanes]. It returns none while the provider is paused.
func (s *Store) ClaimLanes(ctx context.Context, identity string, queue payment.Queue, pick Pick, shares ...Share) ([]Claim, error) {
	holder := NewStamp()
	return inScopes(s, shares, func(scope pgtype.Text, shares []Share) ([]Claim, error) {
		accounts, counts := shareColumns(shares)
		rows, _ := s.pool.Query(ctx, s.sql("SELECT *, $7::text FROM payonce.lease_lanes($1, $2, $3, $4, $5, $6, $7, $8, $9)"),
			scope, accounts, counts, nullTime(pick.DueBy), s.lease.Microseconds(), pick.Probe, identity, string(queue), holder)
		return pgx.CollectRows(rows, pgx.RowToStructByPos[Claim])
	})
}

// DueNotices is the stored notices of one provider identity that are to be tried again.
func (s *Store) DueNotices(identity string) *DueRows {
	return &DueRows{
		store: s, args: pgx.NamedArgs{"provider": identity},
		byDue:     "payonce.inbox WHERE provider = @provider::text",
		byAccount: "payonce.inbox WHERE provider || ' ' = @provider::text || ' '",
		likeliest: "due DESC",
	}
}

// ClaimedNotice is a notice leased for recovery.
type ClaimedNotice struct {
	InboxItem
	// Damage is set if the row could not be decoded.
	Damage error
}

// ID returns the id of the notice's row.
func (n *ClaimedNotice) ID() payment.ID { return n.id }

// ClaimNotices leases shares of [Store.DueNotices].
func (s *Store) ClaimNotices(ctx context.Context, identity string, pick Pick, shares ...Share) ([]ClaimedNotice, error) {
	accounts, counts := shareColumns(shares)
	rows, _ := s.pool.Query(ctx, s.sql("SELECT * FROM payonce.lease_notices($1, $2, $3, $4, $5)"),
		accounts, counts, nullTime(pick.DueBy), s.lease.Microseconds(), identity)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (n ClaimedNotice, err error) {
		var (
			notice             string
			receivedAt, wasDue pgtype.Timestamptz
		)
		if err := row.Scan(&n.Account, &n.id, &notice, &receivedAt, &wasDue); err != nil {
			return n, err
		}
		n.Provider, n.ReceivedAt, n.WasDue = identity, receivedAt.Time, wasDue.Time
		n.Damage = json.Unmarshal([]byte(notice), &n.Notice)
		if receivedAt.InfinityModifier != pgtype.Finite {
			n.Damage = errors.New("its time of receipt is infinite")
		}
		return n, nil
	})
}

// Due is the consumer's deliveries that have failed, or those that have not.
func (o *Outbox) Due(failed bool) *DueRows {
	return &DueRows{
		store: o.store, distributed: o.store.distributed, args: pgx.NamedArgs{"consumer": o.consumer, "failed": failed},
		// The planner rewrites a comparison with a known boolean, which then no longer matches the index.
		byDue:     "payonce.outbox WHERE consumer = @consumer::text AND (tries > 0) = (SELECT @failed::boolean)",
		byAccount: "payonce.outbox WHERE consumer || ' ' || (tries > 0)::text = @consumer::text || ' ' || @failed::boolean::text",
		likeliest: "due DESC",
	}
}

// Claim leases shares of [Outbox.Due]. It returns none until the consumer has caught up.
func (o *Outbox) Claim(ctx context.Context, failed bool, pick Pick, shares ...Share) ([]*Delivery, error) {
	s, began := o.store, time.Now()
	claimed, err := inScopes(s, shares, func(scope pgtype.Text, shares []Share) ([]*Delivery, error) {
		accounts, counts := shareColumns(shares)
		rows, _ := s.pool.Query(ctx, s.sql("SELECT * FROM payonce.lease_events($1, $2, $3, $4, $5, $6, $7, $8)"),
			scope, accounts, counts, nullTime(pick.DueBy), s.lease.Microseconds(), pick.Probe, o.consumer, failed)
		return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*Delivery, error) {
			d := &Delivery{Leased: began}
			var id pgtype.UUID
			var openedAt pgtype.Timestamptz
			err := row.Scan(&d.Account, &d.number, &id, &d.First, &d.Last, &d.Tries, &d.LastError, &d.lease, &openedAt)
			d.PaymentID = id.Bytes
			d.written = s.recent.paymentFor(d, openedAt.Time)
			return d, err
		})
	})
	unread := slices.DeleteFunc(slices.Clone(claimed), func(d *Delivery) bool { return d.written != nil })
	if err != nil || len(unread) == 0 {
		return claimed, err
	}
	records, err := s.LoadAll(ctx, lists.Map(unread, func(d *Delivery) payment.ID { return d.PaymentID }))
	if err != nil {
		return nil, err
	}
	for i, d := range unread {
		d.record = records[i]
	}
	return claimed, nil
}

func shareColumns(shares []Share) (accounts []string, rows []int32) {
	return lists.Map(shares, func(s Share) string { return s.Account }), lists.Map(shares, func(s Share) int32 { return int32(s.Rows) })
}
