-- The write path, and the read that feeds it. Each function takes a batch as
-- an array; a lone write is a batch of one. internal/store writes the fields of
-- each row type in the order given here.
--
-- The pool is the application's, so planner settings are local to each
-- function. They pin index look-ups: a plan made while a table was tiny would
-- otherwise scan it for ever. For the same reason joins on the account are
-- written "= ANY (ARRAY[...])", which rules out walking a whole index.
-- OFFSET 0 keeps a lateral subquery a look-up for each row; ORDER BY does the
-- same where the look-up spans shards, since Citus refuses OFFSET there.
--
-- Writes return one array, the time in microseconds and then their results,
-- which is cheaper than a row.
--
-- A scope is null on plain PostgreSQL. On Citus it is the one account of the
-- whole batch, and "coalesce(scope, ...)" folds to it, which names the shard.

-- What every write takes first. repeat says that an earlier try may have committed.
CREATE TYPE payonce.batch AS (scope text, lock_wait_ms integer, repeat boolean);

-- share_settings gives Citus's workers the calling function's settings, for the
-- rest of the transaction. Citus passes on nothing but SET LOCAL.
CREATE FUNCTION payonce.share_settings() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_name text;
BEGIN
    FOREACH v_name IN ARRAY ARRAY['lock_timeout', 'synchronous_commit', 'jit', 'enable_seqscan', 'enable_sort'] LOOP
        EXECUTE format('SET LOCAL %s = %L', v_name, current_setting(v_name));
    END LOOP;
END $$;

-- begin_write makes the transaction durable whatever the session says, and
-- returns the time.
CREATE FUNCTION payonce.begin_write(p_lock_wait_ms integer, p_repeat boolean) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    ignored text := set_config('lock_timeout', p_lock_wait_ms::text, true);
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    IF current_setting('citus.propagate_set_commands', true) = 'local' THEN
        PERFORM payonce.share_settings();
    END IF;
    -- A repeat may find its first try committed here but not yet on the
    -- standby. Writing to the log makes this commit wait for both.
    IF p_repeat THEN
        ignored := pg_logical_emit_message(true, 'payonce', '');
    END IF;
    RETURN payonce.clock();
END $$;

CREATE TYPE payonce.creation_row AS (
    stamp bigint, lease_us bigint, amount bigint, id uuid, needs_hook boolean, enqueued boolean, account text, key text,
    verb text, actor text, currency text, provider text, order_id text, request json, details json);

-- create_payments records each payment whose key and order are free. It
-- returns each row's number, or 0 for one that it did not record.
CREATE FUNCTION payonce.create_payments(p_batch payonce.batch, p_rows payonce.creation_row[])
RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET lock_timeout = 0 AS $$
DECLARE
    v_now   timestamptz := payonce.begin_write(p_batch.lock_wait_ms, p_batch.repeat);
    numbers bigint[] := ARRAY(SELECT nextval('payonce.payment_numbers') FROM generate_series(1, cardinality(p_rows)));
    winners bigint[];
BEGIN
    WITH recorded AS (
        INSERT INTO payonce.intents (id, payment, recorded_at, stamp, amount, needs_hook, enqueued, account, key,
                                     verb, actor, order_id, currency, provider, details, request)
        SELECT g.id, numbers[g.ordinality], v_now, g.stamp, g.amount, g.needs_hook, g.enqueued,
               g.account, g.key, g.verb, g.actor, g.order_id, g.currency, g.provider, g.details, g.request
        FROM unnest(p_rows) WITH ORDINALITY g
        ON CONFLICT DO NOTHING
        RETURNING payment
    )
    SELECT array_agg(payment) INTO winners FROM recorded;
    IF cardinality(winners) IS DISTINCT FROM cardinality(numbers) THEN
        numbers := ARRAY(SELECT CASE WHEN n = ANY (winners) THEN n ELSE 0 END
                         FROM unnest(numbers) WITH ORDINALITY g (n, position) ORDER BY position);
    END IF;

    -- The rest is a statement of its own, since Citus would send "recorded" to every worker.
    IF winners IS NOT NULL THEN
        WITH journalled AS (
            INSERT INTO payonce.journal (account, payment, version, at, stamp, key_id, actor, state, authorised, captured,
                                         refunded, reserved, charged_back, opens, opens_amount, opens_final, opens_sent)
            SELECT g.account, numbers[g.ordinality], 1, v_now, g.stamp, g.id, g.actor, 'created', 0, 0, 0, 0, 0,
                   'authorise', g.amount, false, NOT g.enqueued
            FROM unnest(p_rows) WITH ORDINALITY g WHERE numbers[g.ordinality] <> 0
        )
        INSERT INTO payonce.work (account, payment, lane, payment_id, provider, opened_at, version, tries, queue,
                                  reason, holder, due)
        SELECT g.account, numbers[g.ordinality], 1, g.id, g.provider, v_now, 1, 0, 'ready',
               CASE WHEN g.enqueued THEN 'queued' ELSE 'in_flight' END,
               CASE WHEN g.enqueued THEN 0 ELSE g.stamp END,
               CASE WHEN g.enqueued THEN v_now ELSE v_now + g.lease_us * interval '1 microsecond' END
        FROM unnest(p_rows) WITH ORDINALITY g WHERE numbers[g.ordinality] <> 0;
    END IF;
    RETURN (extract(epoch FROM v_now) * 1000000)::bigint || numbers;
END $$;

-- A row of the journal, with what guards it. Its stamp ties the other rows of its write to it.
CREATE TYPE payonce.entry_row AS (
    stamp bigint, prior_stamp bigint, payment bigint, authorised bigint, captured bigint, refunded bigint,
    reserved bigint, charged_back bigint, posted bigint, opens_amount bigint, version integer, op integer,
    key_id uuid, payment_id uuid, new_key boolean, has_events boolean, opens_final boolean, opens_sent boolean,
    account text, actor text, state text, op_kind text, op_status text, op_ref text, opens text,
    hold_until timestamptz, detail json);

CREATE TYPE payonce.key_row AS (
    stamp bigint, payment bigint, id uuid, account text, key text, verb text, actor text, request json);

CREATE TYPE payonce.lane_row AS (
    stamp bigint, payment bigint, holder bigint, lane integer, version integer, tries integer, payment_id uuid,
    account text, provider text, queue text, reason text, due timestamptz, last_error text);

-- A lane to close, or a payment whose order is to be freed.
CREATE TYPE payonce.ending_row AS (stamp bigint, payment bigint, lane integer, payment_id uuid, account text);

-- append_entries adds each entry that follows the version its writer read, and
-- returns the winners' stamps. For them it also records new keys, sets and
-- closes lanes, frees orders and queues events.
CREATE FUNCTION payonce.append_entries(
    p_batch payonce.batch, p_keys payonce.key_row[], p_lanes payonce.lane_row[], p_closes payonce.ending_row[],
    p_frees payonce.ending_row[], p_entries payonce.entry_row[])
RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET lock_timeout = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now   timestamptz := payonce.begin_write(p_batch.lock_wait_ms, p_batch.repeat);
    winners bigint[];
    keyed   bigint;
    all_won boolean;
BEGIN
    WITH appended AS (
        INSERT INTO payonce.journal (account, payment, version, at, stamp, key_id, actor, state, authorised, captured,
                                     refunded, reserved, charged_back, op, op_kind, op_status, op_ref, posted, opens,
                                     opens_amount, opens_final, opens_sent, hold_until, detail)
        SELECT g.account, g.payment, g.version, v_now, g.stamp, g.key_id, g.actor, g.state, g.authorised, g.captured,
               g.refunded, g.reserved, g.charged_back, nullif(g.op, 0), g.op_kind, g.op_status, g.op_ref,
               nullif(g.posted, 0), g.opens, nullif(g.opens_amount, 0), g.opens_final, g.opens_sent, g.hold_until,
               g.detail::jsonb
        FROM unnest(p_entries) g
        -- After a restore, a running process may build on a row that is gone.
        WHERE g.prior_stamp = (SELECT j.stamp FROM payonce.journal j
                               WHERE j.account = coalesce(p_batch.scope, g.account) AND j.payment = g.payment
                                 AND j.version = g.version - 1)
          AND (NOT g.new_key
               OR (SELECT true FROM payonce.intents i
                   WHERE i.id = g.key_id AND i.account = coalesce(p_batch.scope, g.account)) IS NULL)
        ON CONFLICT DO NOTHING
        RETURNING stamp
    )
    SELECT array_agg(stamp) INTO winners FROM appended;
    all_won := cardinality(winners) = cardinality(p_entries);

    -- A key taken since the check above fails the batch, so no entry is left without its key.
    -- Without RETURNING, Citus would copy the rows in and lose that error's code.
    IF p_keys IS NOT NULL THEN
        WITH recorded AS (
            INSERT INTO payonce.intents (id, payment, recorded_at, stamp, account, key, verb, actor, request)
            SELECT g.id, g.payment, v_now, g.stamp, g.account, g.key, g.verb, g.actor, g.request
            FROM unnest(p_keys) g WHERE all_won OR g.stamp = ANY (winners)
            RETURNING stamp
        )
        SELECT count(*) INTO keyed FROM recorded;
    END IF;

    IF p_lanes IS NOT NULL THEN
        INSERT INTO payonce.work (account, payment, lane, payment_id, provider, opened_at, version, queue, reason,
                                  due, holder, tries, last_error)
        SELECT g.account, g.payment, g.lane, g.payment_id, g.provider, v_now, g.version, g.queue, g.reason,
               g.due, g.holder, g.tries, g.last_error
        FROM unnest(p_lanes) g WHERE all_won OR g.stamp = ANY (winners)
        ON CONFLICT (account, payment, lane) DO UPDATE
        SET version = excluded.version, queue = excluded.queue, reason = excluded.reason, due = excluded.due,
            holder = excluded.holder, tries = excluded.tries, last_error = excluded.last_error;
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
        INSERT INTO payonce.outbox (account, payment, consumer, payment_id, opened_at, due, first_version, last_version)
        SELECT g.account, g.payment, c.name, g.payment_id, v_now, v_now, g.version, g.version
        FROM unnest(p_entries) g, payonce.consumers c
        WHERE g.has_events AND (all_won OR g.stamp = ANY (winners))
        ON CONFLICT (account, payment, consumer) DO UPDATE SET last_version = excluded.last_version;
    END IF;
    RETURN (extract(epoch FROM v_now) * 1000000)::bigint || winners;
END $$;

-- reschedule_lanes changes each lane whose holder is still the row's stamp, and
-- which no commit after the row's version has set. It returns their positions.
CREATE FUNCTION payonce.reschedule_lanes(p_batch payonce.batch, p_lanes payonce.lane_row[])
RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET lock_timeout = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now     timestamptz := payonce.begin_write(p_batch.lock_wait_ms, false);
    positions bigint[];
BEGIN
    WITH changed AS (
        UPDATE payonce.work w
        SET queue = g.queue, reason = g.reason, due = g.due, holder = g.holder, tries = g.tries, last_error = g.last_error
        FROM unnest(p_lanes) WITH ORDINALITY g
        WHERE w.account = ANY (ARRAY[coalesce(p_batch.scope, g.account)]) AND w.payment = g.payment AND w.lane = g.lane
          AND w.version <= g.version AND w.holder = g.stamp
        RETURNING g.ordinality
    )
    SELECT array_agg(ordinality) INTO positions FROM changed;
    RETURN (extract(epoch FROM v_now) * 1000000)::bigint || positions;
END $$;

-- load_payments returns, for each key id, the whole journal of its payment
-- from one snapshot. A row carries the key and the lane that it opened. Each
-- journal comes in order without a sort, which the caller checks.
CREATE FUNCTION payonce.load_payments(p_id uuid[])
RETURNS TABLE (
    n integer, version integer, now timestamptz, at timestamptz, stamp bigint, key_id uuid, actor text, state text,
    op integer, op_status text, op_ref text, opens text, opens_amount bigint, opens_final boolean, opens_sent boolean,
    hold_until timestamptz, detail jsonb,
    key text, verb text, request json, account text, payment bigint, order_id text, order_freed boolean,
    currency text, provider text, needs_hook boolean, details json,
    queue text, reason text, due timestamptz, holder bigint, tries integer, last_error text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now timestamptz := payonce.clock();
BEGIN
    RETURN QUERY
    SELECT g.n, j.version, v_now, j.at, j.stamp, j.key_id, j.actor, j.state, j.op, j.op_status, j.op_ref, j.opens,
           j.opens_amount, j.opens_final, j.opens_sent, j.hold_until, j.detail,
           i.key, i.verb, i.request, i.account, i.payment, i.order_id, i.order_freed <> 0,
           i.currency, i.provider, i.needs_hook, i.details,
           w.queue, w.reason, w.due, w.holder, w.tries, w.last_error
    FROM (SELECT unnest(p_id) AS id, generate_series(1, cardinality(p_id)) AS n) g
    CROSS JOIN LATERAL (SELECT x.account, x.payment FROM payonce.intents x WHERE x.id = g.id ORDER BY x.id) p
    CROSS JOIN LATERAL (SELECT * FROM payonce.journal x
                        WHERE x.account = p.account AND x.payment = p.payment ORDER BY x.version OFFSET 0) j
    LEFT JOIN LATERAL (SELECT * FROM payonce.intents x
                       WHERE j.opens IS NOT NULL AND j.op IS NULL AND x.id = j.key_id AND x.account = p.account
                       OFFSET 0) i ON true
    LEFT JOIN LATERAL (SELECT * FROM payonce.work x
                       WHERE j.opens IN ('authorise', 'refund')
                         AND x.account = p.account AND x.payment = p.payment AND x.lane = j.version OFFSET 0) w ON true;
END $$;

CREATE TYPE payonce.notice_row AS (id uuid, due timestamptz, provider text, notice json);

-- store_notices keeps each notice once. One that is done stays done.
CREATE FUNCTION payonce.store_notices(p_batch payonce.batch, p_rows payonce.notice_row[])
RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET lock_timeout = 0 AS $$
DECLARE
    v_now timestamptz := payonce.begin_write(p_batch.lock_wait_ms, false);
BEGIN
    INSERT INTO payonce.inbox AS x (id, received_at, due, provider, notice)
    SELECT DISTINCT ON (g.id) g.id, v_now, g.due, g.provider, g.notice FROM unnest(p_rows) g ORDER BY g.id
    ON CONFLICT (id) DO UPDATE SET due = excluded.due WHERE x.due IS NOT NULL;
    RETURN ARRAY[(extract(epoch FROM v_now) * 1000000)::bigint];
END $$;

-- find_refs returns the payments that providers know by these references.
CREATE FUNCTION payonce.find_refs(p_provider text[], p_ref text[])
RETURNS TABLE (n integer, payment_id uuid)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    RETURN QUERY
    SELECT g.n, i.id
    FROM (SELECT unnest(p_provider) AS provider, unnest(p_ref) AS ref,
                 generate_series(1, cardinality(p_provider)) AS n) g
    CROSS JOIN LATERAL (SELECT x.account, x.key_id FROM payonce.journal x
                        WHERE x.op = 1 AND x.op_ref = g.ref ORDER BY x.op_ref) j
    CROSS JOIN LATERAL (SELECT x.id, x.provider FROM payonce.intents x
                        WHERE x.id = j.key_id AND x.account = j.account OFFSET 0) i
    WHERE i.provider = g.provider;
END $$;
