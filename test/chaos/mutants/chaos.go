package main

import "github.com/payonce/payonce/test/chaos/audit"

// inChaos need real processes and PostgreSQL, or are worth seeing there too.
var inChaos = []mutant{
	{safeguard: "the derived key", harm: audit.MovedTwice, edits: []edit{
		{"internal/driver/keys.go", `uuid.UUID(h.sum("operation", string(kind), string(key[:])))`, `uuid.New()`},
	}},
	// The loser of a race writes its own row beside the winner's.
	{safeguard: "the version guard", harm: audit.WrongLedger, edits: []edit{
		{"migrations/0001_records.sql", `PRIMARY KEY (account, payment, version)`, `PRIMARY KEY (account, payment, version, stamp)`},
		{"migrations/functions/commit_entries.sql", `j.version = g.prior_version AND j.stamp = g.prior_stamp`, `true`},
	}},
	{safeguard: "the reservation", harm: audit.Overdrawn, edits: reservation},
	{safeguard: "the key window", harm: audit.MovedTwice, edits: keyWindow},
	{safeguard: "the order guard", harm: audit.MovedTwice, edits: []edit{
		{"migrations/0001_records.sql", `CREATE UNIQUE INDEX one_live_payment_per_order`, `CREATE INDEX one_live_payment_per_order`},
	}},
	{safeguard: "the rollback of a hook that has lost", harm: audit.WrongHook, edits: []edit{
		{"migrations/functions/allow_commit.sql", `IF array_position(p_results, 0) = 2 + cardinality(p_writes) THEN`, `IF true THEN`},
	}},
	{safeguard: "the reading of Stripe's events", harm: audit.Unbooked, edits: []edit{
		{"recovery/eventlog.go", `range page.Notices {`, `range page.Notices[:0] {`},
	}},
	{safeguard: "the merchant's account on each call", harm: audit.WrongLedger, edits: []edit{
		{"provider/stripe/merchants.go", `direct.Header.Set("Stripe-Account", o.account)`, ``},
	}},
	{safeguard: "recording before sending", harm: audit.Unrecorded, edits: []edit{
		{"internal/driver/create.go", `			created, _, err := persist(`, `
			if early := (job{d: d, p: creation.Committed(0, d.store.Now())}); !creation.Enqueued {
				_, _ = d.identified(early.p.Provider).Send(j.ctx, payment.Decide(early.p, j.in, early.env()).Call.Request)
			}
			created, _, err := persist(`},
	}},
}
