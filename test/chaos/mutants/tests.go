package main

// inTests are the safeguards that no auditor reaches, each with a test that must fail without it.
var inTests = []mutant{
	// Rules for cases that the simulator's worlds lack, or that its auditor allows either way.
	scripts.needs("the memory of failed debits", rules+"outcome.go", `r.Slow && slices.Contains(p.failedDebits(), r.Ref)`, `r.Slow && slices.Contains(p.failedDebits(), r.Ref) && false`),
	scripts.needs("one dispute for a part and its whole", rules+"dispute_notice.go", `return d.Ref == "" && isLess(`, `return false && isLess(`),
	scripts.needs("the time of a dispute's status", rules+"dispute_notice.go", `at.After(d.statusAt)`, `at.After(d.reportedAt)`),
	scripts.needs("the loss by a second chargeback", rules+"dispute_notice.go", `case to.Ended() && d.isTakenAgain():`, `case false:`),
	scripts.needs("a refund's failure before its repeated success", rules+"outcome.go", ` && !refundFails`, ` && (!refundFails || true)`),
	scripts.needs("the booking of a refund that outlasts look-ups", rules+"notice.go", ` && !d.outlastsLookUps(o, n)`, ``),
	inEngine("TestARefundThatIsHeardOfBeforeALongOutageHoldsTheHook").needs("the keeping of a notice through an outage",
		rules+"notice.go", `ageWhenDue > unmatchedPatience`, `age > unmatchedPatience`),
	scripts.needs("the refund limit from evidence", rules+"admit.go", `amount.Minor > available.Minor-unbooked {`, `false {`),
	scripts.needs("no events of an adopted past", rules+"takeover.go", `added.HasEvents = true, false`, `added.HasEvents = false, added.HasEvents`),
	scripts.needs("no hook for an adopted past", rules+"takeover.go", `h.NeedsHook, process.HasHook, env.Process = false, false, &process`, `env.Process = &process`),
	inEngine("TestAReviewThatTheJournalLacksLimitsRefunds").needs("the evidence in reviews", rules+"evidence.go", `if d.in.Reviews == nil || d.Provider == nil {`, `if true {`),
	inEngine("TestReviewEndsWithItsNoticeThoughTheFirstDeliveryFailed").needs("storing a notice before its review", "internal/driver/notices.go", `if j.arrival == nil {`, `if true {`),

	// Guards in SQL.
	tallied.needs("the tally's guard on an entry", functions+"commit_entries.sql", `stale || guard.stamp`, `stale`),
	tallied.needs("the tally's guard on a lane", functions+"update_lanes.sql", ` AND w.tally IS NOT DISTINCT FROM g.seen_tally`, ``),
	inEngine("TestKeyOfAPaymentThatAnOperatorClaimedNeverCharges").needs("the block on a lost payment's key", functions+"blocked_payments.sql", `u.id = g.id`, `false`),
	inEngine("TestLostPaymentsAreClaimedByTheirKeys").needs("the block on a lost payment's order", functions+"blocked_payments.sql", `u.order_id = g.order_id`, `false`),

	// The hook.
	inEngine("TestARefundThatIsHeardOfBeforeThePaymentsReplyHoldsTheHook").needs("the hook's look at the inbox", functions+"allow_commit.sql", `array_remove(p_results, awaited)`, `p_results`),
	inEngine("TestHooksThatMisbehaveCompleteNothing").needs("the refusal of a hook's COMMIT", functions+"refuse_commit.sql", `RAISE 'OnComplete`, `RETURN; RAISE 'OnComplete`),
	inEngine("TestHookThatRollsBackCompletesNothingBesideALoser").needs("the check for a hook's ROLLBACK", functions+"allow_commit.sql", `RAISE invalid_cursor_name;`, `NULL;`),

	// Events that a commit hands to its own process.
	handover.needs("the order of events that are handed over", functions+"commit_entries.sql", `WHERE opened_at = v_now AND due > v_now`, `WHERE due > v_now`),
	handover.needs("the wait for a new consumer's backfill", functions+"commit_entries.sql", ` AND c.caught_up THEN`, ` THEN`),
	goTest{"./recovery", "TestAHookThatCannotCommitHandsNothingOver"}.needs("no events of a failed commit", "internal/store/hook.go", `	if err != nil {
		return nil, err
	}
	return s.conclude(c, rows), nil`, `	if c == nil {
		return nil, err
	}
	return s.conclude(c, rows), err`),

	// Format 1 is kept from what it would misread.
	fence.needs("the fence on format 1's reads", functions+"load_payments.sql", `PERFORM payonce.refuse_newer();`, `NULL;`),
	fence.needs("the fence on format 1's work", functions+"claim_lanes.sql", `WHEN payonce.is_newer(`, `WHEN false AND payonce.is_newer(`),
	fence.needs("the fence on format 1's events", functions+"claim_events.sql", `WHEN payonce.is_newer(`, `WHEN false AND payonce.is_newer(`),
	fence.needs("the fence on format 1's notices", functions+"skip_newer_notice.sql", `v_notice := OLD.notice;`, `RETURN NEW;`),
	goTest{"./test/upgrade", "TestTheReleasedBuildCannotWriteOverATally"}.needs("the fence on format 1's writes", functions+"append_entries.sql", `PERFORM payonce.refuse_newer();`, `NULL;`),
	goTest{"./test/upgrade", "TestTheReleasedBuildRefusesTheWebhookOfOneCall"}.needs("the fence on format 1's webhooks", functions+"store_notices.sql", `PERFORM payonce.refuse_newer();`, `NULL;`),

	// Tenants.
	{safeguard: "the account of listed events", test: goTest{"./httpapi", "TestEventsAreListedAsTheyAreDelivered"}, edits: []edit{
		{"internal/store/events.go", `j.account = @account::text AND `, ``},
		{"internal/store/events.go", `WHERE account = @account::text AND`, `WHERE @account::text IS NOT NULL AND`},
	}},
	scopes.needs("an API key's scopes", "httpapi/httpapi.go", `caller.needs(scope)`, `nil`),
	scopes.needs("the scope for options", "httpapi/auth.go", `return c.needs(admin.ScopeOptions, "options")`, `return nil`),
	goTest{"./httpapi", "TestKeyDecidesWhichMerchantsMayBeNamed"}.needs("an API key's merchants", "httpapi/auth.go", `case c.MayName(merchant):`, `case true:`),
	goTest{"./recovery", "TestEachAccountGetsOnlyItsOwnEvents"}.needs("each account's own event URL", "recovery/accounts.go", `u.of(event.Payment.Account)`, `u.of("")`),
	goTest{"./recovery", "TestNoAccountSpeaksForAnothersPayment"}.needs("the merchant of a notice", "internal/driver/route.go", `if from != "" && p.Provider == via.For(from).String() {`, `if true {`),
	goTest{"./recovery", "TestAnotherAccountsKeyIsNeverUsedForAMerchant"}.needs("the check of a merchant's credentials", "internal/driver/merchants.go", `if areNew {`, `if areNew && false {`),
	goTest{"./console", "TestSingleSignOnNamesThePersonAndTheirAccounts"}.needs("an operator's accounts", "console/auth.go", `!v.Person.Sees(*v.account)`, `false`),
	goTest{"./console", "TestSingleSignOnNamesThePersonAndTheirAccounts"}.needs("an operator's role", "admin/access.go", `known && hasRole &&`, `known && (hasRole || true) &&`),

	// Personal data.
	erasure.needs("the erasure of requests", "internal/store/erase.go", `details = NULL, request = NULL`, `details = NULL`),
	erasure.needs("the erasure's wait for open work", "internal/store/erase.go", ` || len(obstacles) > 0 {`, ` {`),
	lateNotices.needs("the erasure of waiting notices", "internal/store/erase.go", `notice::jsonb - 'method'`, `notice::jsonb`),
	lateNotices.needs("the mark of an erased method", functions+"commit_entries.sql", `coalesce(m.token, m.type, m.brand, m.last4)`, `true`),
	inEngine("TestEncryptedCardDataGoesWithTheAuthorisation").needs("the removal of card data", rules+"scrub.go", `psp.Sensitive(r.Method) {`, `false {`),

	// Statements post once.
	inReconcile("TestLineKeepsItsIdentity").needs("a line's earlier postings", "reconcile/postings.go", `if a == nil {`, `if true {`),
	inReconcile("TestARunPostsNothingWhileAnotherWrites").needs("one import at a time", "reconcile/lease.go", `if r.opts.DryRun {`, `if true {`),
	inReconcile("TestPlainFileAndReportPostOneFeeOnce").needs("the hold on fees that two files share", "reconcile/overlap.go", `r.holdRepeat(f, rivals[i])`, ``),
	inReconcile("TestDoubtfulFileIsHeldUntilConfirmed").needs("no postings from a held file", "reconcile/postings.go", ` && r.sourceAt(m).file.held == ""`, ``),
}

const rules, functions = "internal/payment/", "migrations/functions/"

var (
	scripts     = goTest{"./internal/payment", "TestScripts"}
	tallied     = inEngine("TestASendThatIsTalliedMeanwhileIsNotForgotten")
	erasure     = inEngine("TestEraseLeavesNoPersonalDataInAnyTable")
	lateNotices = inEngine("TestEraseOutlastsNoticesThatAreUnderWay")
	fence       = goTest{"./test/upgrade", "TestTheReleasedBuildLeavesNewerPaymentsAlone"}
	handover    = goTest{"./recovery", "TestACommitLeasesItsEventsOnlyWhenTheyAreNext"}
	scopes      = goTest{"./httpapi", "TestEachRouteNeedsItsScope"}
)

type goTest struct{ pkg, name string }

func inEngine(name string) goTest    { return goTest{"./engine", name} }
func inReconcile(name string) goTest { return goTest{"./reconcile", name} }

func (t goTest) needs(safeguard, file, old, new string) mutant {
	return mutant{safeguard: safeguard, edits: []edit{{file, old, new}}, test: t}
}
