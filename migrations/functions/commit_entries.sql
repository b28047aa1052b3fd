-- commit_entries makes each write that follows its payment's last entry. For those
-- it adds the entries, records and scrubs keys, sets and closes lanes, frees orders
-- and queues events. It returns the winners' stamps, a 0, and then the payments whose
-- events it has leased to the writer.
CREATE OR REPLACE FUNCTION payonce.commit_entries(
    p_batch payonce.batch, p_guards payonce.tally_guard[], p_keys payonce.key_row[], p_scrubs payonce.key_row[],
    p_methods payonce.method_row[], p_lanes payonce.lane_row_2[], p_closes payonce.ending_row[],
    p_frees payonce.ending_row[], p_writes payonce.write_row[], p_entries payonce.entry_row_2[])
RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET lock_timeout = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now    timestamptz := payonce.begin_write(p_batch.lock_wait_ms, p_batch.repeat);
    winners  bigint[];
    leased   bigint[];
    inserted bigint;
    all_won  boolean;
    guard    payonce.tally_guard;
    stale    bigint[] := '{}';
BEGIN
    -- At a stricter level this would miss a consumer that has just registered. The store then sets the level.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'entries must be committed at READ COMMITTED' USING ERRCODE = 'serialization_failure';
    END IF;

    -- The lock keeps a send from being tallied until this entry has set the lane.
    FOREACH guard IN ARRAY coalesce(p_guards, '{}') LOOP
        PERFORM FROM payonce.work w
        WHERE w.account = guard.account AND w.payment = guard.payment AND w.lane = guard.lane
          AND coalesce(w.tally, '') = guard.tally FOR UPDATE;
        IF NOT FOUND THEN
            stale := stale || guard.stamp;
        END IF;
    END LOOP;

    -- The stamp is compared too: after a restore, a running process may build on a row that is gone.
    SELECT array_agg(g.stamp) INTO winners FROM unnest(p_writes) g
    WHERE (SELECT j.version = g.prior_version AND j.stamp = g.prior_stamp FROM payonce.journal j
           WHERE j.account = coalesce(p_batch.scope, g.account) AND j.payment = g.payment AND j.version >= g.prior_version
           ORDER BY j.version DESC LIMIT 1)
      AND g.stamp <> ALL (stale)
      AND (g.new_key IS NULL
           OR (SELECT true FROM payonce.intents i
               WHERE i.id = g.new_key AND i.account = coalesce(p_batch.scope, g.account)) IS NULL);
    all_won := cardinality(winners) = cardinality(p_writes);

    -- A version or a key that has been taken since that check fails the batch.
    -- Without RETURNING, Citus would copy the rows in and lose that error's code.
    WITH appended AS (
        INSERT INTO payonce.journal (account, payment, version, at, stamp, key_id, actor, state, authorised, captured,
                                     refunded, reserved, charged_back, op, op_kind, op_status, op_ref, posted, opens,
                                     opens_amount, opens_final, opens_sent, hold_until, detail)
        SELECT g.account, g.payment, g.version, v_now, g.stamp, g.key_id, g.actor, g.state, g.authorised, g.captured,
               g.refunded, g.reserved, g.charged_back, nullif(g.op, 0), g.op_kind, g.op_status, g.op_ref,
               nullif(g.posted, 0), g.opens, nullif(g.opens_amount, 0), g.opens_final, g.opens_sent, g.hold_until, g.detail
        FROM unnest(p_entries) g WHERE all_won OR g.stamp = ANY (winners)
        RETURNING stamp
    )
    SELECT count(*) INTO inserted FROM appended;

    IF p_methods IS NOT NULL THEN
        INSERT INTO payonce.methods AS m (account, payment, token, type, brand, last4)
        SELECT g.account, g.payment, g.token, g.type, g.brand, g.last4
        FROM unnest(p_methods) g WHERE all_won OR g.stamp = ANY (winners)
        ON CONFLICT (account, payment) DO UPDATE
        SET token = excluded.token, type = excluded.type, brand = excluded.brand, last4 = excluded.last4
        WHERE coalesce(m.token, m.type, m.brand, m.last4) IS NOT NULL; -- an empty one has been erased
    END IF;

    IF p_keys IS NOT NULL THEN
        WITH recorded AS (
            INSERT INTO payonce.intents (id, payment, recorded_at, stamp, account, key, verb, actor, request)
            SELECT g.id, g.payment, v_now, g.stamp, g.account, g.key, g.verb, g.actor, g.request
            FROM unnest(p_keys) g WHERE all_won OR g.stamp = ANY (winners)
            RETURNING stamp
        )
        SELECT count(*) INTO inserted FROM recorded;
    END IF;

    IF p_scrubs IS NOT NULL THEN
        UPDATE payonce.intents i SET request = g.request FROM unnest(p_scrubs) g
        WHERE i.id = ANY (ARRAY[g.id]) AND i.account = ANY (ARRAY[coalesce(p_batch.scope, g.account)])
          AND (all_won OR g.stamp = ANY (winners));
    END IF;

    IF p_lanes IS NOT NULL THEN
        INSERT INTO payonce.work (account, payment, lane, payment_id, provider, opened_at, version, queue, reason,
                                  due, holder, tries, last_error, tried_at, tally)
        SELECT g.account, g.payment, g.lane, g.payment_id, g.provider, v_now, g.version, g.queue, g.reason,
               g.due, g.holder, g.tries, g.last_error, g.tried_at, g.tally
        FROM unnest(p_lanes) g WHERE all_won OR g.stamp = ANY (winners)
        ON CONFLICT (account, payment, lane) DO UPDATE
        SET version = excluded.version, queue = excluded.queue, reason = excluded.reason, due = excluded.due,
            holder = excluded.holder, tries = excluded.tries, last_error = excluded.last_error,
            tried_at = excluded.tried_at, tally = excluded.tally;
    END IF;

    IF p_closes IS NOT NULL THEN
        DELETE FROM payonce.work w USING unnest(p_closes) g
        WHERE w.account = ANY (ARRAY[coalesce(p_batch.scope, g.account)]) AND w.payment = g.payment AND w.lane = g.lane
          AND (all_won OR g.stamp = ANY (winners));
    END IF;

    IF p_frees IS NOT NULL THEN
        UPDATE payonce.intents i SET order_freed = i.payment FROM unnest(p_frees) g
        WHERE i.id = ANY (ARRAY[g.payment_id]) AND i.account = ANY (ARRAY[coalesce(p_batch.scope, g.account)])
          AND (all_won OR g.stamp = ANY (winners));
    END IF;

    IF EXISTS (SELECT FROM payonce.consumers) THEN
        -- A row that is there already keeps its times, and so its earlier events' turn.
        WITH queued AS (
            INSERT INTO payonce.outbox (account, payment, consumer, payment_id, opened_at, due, first_version, last_version)
            SELECT g.account, g.payment, c.name, g.payment_id, v_now,
                   CASE WHEN c.name = g.lessee AND c.caught_up THEN v_now + g.lease_us * interval '1 microsecond' ELSE v_now END,
                   g.first_event, g.last_event
            FROM unnest(p_writes) g, payonce.consumers c
            WHERE g.first_event <> 0 AND (all_won OR g.stamp = ANY (winners))
            ORDER BY g.payment
            ON CONFLICT (account, payment, consumer) DO UPDATE SET last_version = excluded.last_version
            RETURNING payment, opened_at, due
        )
        SELECT array_agg(payment) INTO leased FROM queued WHERE opened_at = v_now AND due > v_now;
    END IF;
    RETURN (extract(epoch FROM v_now) * 1000000)::bigint || winners || 0::bigint || leased;
END $$;
