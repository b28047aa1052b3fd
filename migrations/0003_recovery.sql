-- When recovery last swept each provider. Processes share a row, so the table
-- stays at two rows a provider however many of them come and go.
CREATE TABLE payonce.sweeps (
    provider text COLLATE "C" NOT NULL, -- the identity, as in work.provider
    has_hook boolean NOT NULL,          -- whether the process could run OnComplete
    swept_at timestamptz NOT NULL,
    CONSTRAINT one_sweep_per_ability PRIMARY KEY (provider, has_hook)
);

-- The functions pin their plans as those of the write path do. None waits for
-- a row lock, so none can deadlock with a writer or with another recovery.

-- claim_lanes leases a provider's due lanes in one queue, oldest first. A probe
-- is for a provider that seems to be down, and takes the lanes likeliest to
-- succeed: of those latest due, the least tried.
CREATE FUNCTION payonce.claim_lanes(
    p_scope text, p_provider text, p_queue text, p_probe boolean, p_limit integer, p_holder bigint, p_lease_us bigint)
RETURNS TABLE (payment_id uuid, lane integer)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now timestamptz := payonce.clock();
BEGIN
    IF EXISTS (SELECT FROM payonce.pauses x WHERE x.provider = split_part(p_provider, ':', 1)) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH oldest AS MATERIALIZED (
        SELECT x.account, x.payment, x.lane FROM payonce.work x
        WHERE NOT p_probe AND x.provider = p_provider AND x.queue = p_queue AND x.due <= v_now
          AND (p_scope IS NULL OR x.account = p_scope)
        ORDER BY x.due LIMIT p_limit FOR UPDATE SKIP LOCKED
    ), likeliest AS MATERIALIZED (
        SELECT * FROM (SELECT x.account, x.payment, x.lane, x.tries, x.due FROM payonce.work x
                       WHERE p_probe AND x.provider = p_provider AND x.queue = p_queue AND x.due <= v_now
                         AND (p_scope IS NULL OR x.account = p_scope)
                       ORDER BY x.due DESC LIMIT 2000) latest
        ORDER BY latest.tries, latest.due DESC, latest.payment DESC LIMIT p_limit
    ), probes AS MATERIALIZED (
        SELECT l.account, l.payment, l.lane FROM likeliest c
        CROSS JOIN LATERAL (SELECT x.account, x.payment, x.lane, x.due FROM payonce.work x
                            WHERE x.account = coalesce(p_scope, c.account) AND x.payment = c.payment AND x.lane = c.lane
                            OFFSET 0 FOR UPDATE SKIP LOCKED) l
        WHERE l.due = c.due
    )
    UPDATE payonce.work w SET holder = p_holder, due = v_now + p_lease_us * interval '1 microsecond'
    FROM (TABLE oldest UNION ALL TABLE probes) g
    WHERE w.account = ANY (ARRAY[coalesce(p_scope, g.account)]) AND w.payment = g.payment AND w.lane = g.lane
    RETURNING w.payment_id, w.lane;
END $$;

-- expire_keys looks at the next p_limit keys that are old enough, and expires
-- those whose payment has been at rest for as long. It returns where it got to,
-- so that keys which must stay are passed only once.
CREATE FUNCTION payonce.expire_keys(
    p_scoped boolean, p_retention_us bigint, p_limit integer, p_after_at timestamptz, p_after_id uuid,
    OUT o_expired integer, OUT o_seen integer, OUT o_at timestamptz, OUT o_id uuid)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET enable_sort = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_before  timestamptz := payonce.clock() - p_retention_us * interval '1 microsecond';
    v_id      uuid[];
    v_account text[];
    v_scope   text;
BEGIN
    IF p_scoped THEN
        PERFORM payonce.share_settings();
    END IF;
    WITH aged AS MATERIALIZED (
        SELECT x.id, x.account, x.recorded_at,
               (SELECT true FROM payonce.work w WHERE w.account = x.account AND w.payment = x.payment LIMIT 1) IS NULL
               AND (SELECT j.at FROM payonce.journal j WHERE j.account = x.account AND j.payment = x.payment
                    ORDER BY j.version DESC LIMIT 1) < v_before AS at_rest,
               (SELECT j.key_id FROM payonce.journal j
                WHERE j.account = x.account AND j.payment = x.payment AND j.version = 1) AS payment_id
        FROM payonce.intents x
        -- The planner rewrites a comparison with a known boolean, which then no
        -- longer matches the index, and so reads every key that has expired.
        WHERE (x.request IS NULL) = (SELECT false) AND x.recorded_at >= p_after_at AND x.recorded_at < v_before
          AND (x.recorded_at > p_after_at OR x.id > p_after_id)
        ORDER BY x.recorded_at, x.id LIMIT p_limit
    ), free AS (
        SELECT array_agg(a.id) AS ids, array_agg(a.account) AS accounts FROM aged a
        WHERE a.at_rest
          AND (SELECT true FROM payonce.reviews r WHERE r.closed_at IS NULL AND r.payment_id = a.payment_id LIMIT 1) IS NULL
    )
    SELECT (SELECT ids FROM free), (SELECT accounts FROM free), 0, count(*), max(recorded_at),
           (array_agg(id ORDER BY recorded_at DESC, id DESC))[1]
    INTO v_id, v_account, o_expired, o_seen, o_at, o_id FROM aged;

    -- Once for them all or, on Citus, once for each account.
    FOR v_scope IN SELECT DISTINCT CASE WHEN p_scoped THEN account END FROM unnest(v_account) account LOOP
        WITH expired AS (
            UPDATE payonce.intents i SET request = NULL
            WHERE (v_scope IS NULL OR i.account = v_scope) AND i.id = ANY (ARRAY(
                SELECT x.id FROM payonce.intents x
                WHERE (v_scope IS NULL OR x.account = v_scope) AND x.id = ANY (v_id) AND x.request IS NOT NULL
                FOR NO KEY UPDATE SKIP LOCKED))
            RETURNING 1
        )
        SELECT o_expired + count(*) INTO o_expired FROM expired;
    END LOOP;
END $$;

-- prune_notices deletes up to p_limit old notices that need nothing more.
CREATE FUNCTION payonce.prune_notices(p_retention_us bigint, p_limit integer, OUT o_pruned integer)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    v_before timestamptz := payonce.clock() - p_retention_us * interval '1 microsecond';
BEGIN
    DELETE FROM payonce.inbox WHERE id = ANY (ARRAY(
        SELECT x.id FROM payonce.inbox x WHERE x.due IS NULL AND x.received_at < v_before
        ORDER BY x.received_at LIMIT p_limit FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS o_pruned = ROW_COUNT;
END $$;

-- Deliveries that have failed are a queue of their own, so that they cannot
-- starve new ones.
DROP INDEX payonce.outbox_by_due;
CREATE INDEX outbox_by_due ON payonce.outbox (consumer, (tries > 0), due);

-- The last journal row that a new consumer's backfill has read.
ALTER TABLE payonce.consumers
    ADD COLUMN read_account text COLLATE "C" NOT NULL DEFAULT '',
    ADD COLUMN read_payment bigint NOT NULL DEFAULT 0,
    ADD COLUMN read_version integer NOT NULL DEFAULT 0;

-- lock_consumers goes before any change to the set of consumers. Every writer
-- reads that table, so each has then either committed or will see the change.
CREATE FUNCTION payonce.lock_consumers(p_lock_wait_ms integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM payonce.begin_write(p_lock_wait_ms, false);
    LOCK TABLE payonce.consumers IN ACCESS EXCLUSIVE MODE;
END $$;

-- backfill_outbox reads the next p_limit journal rows, and queues those from
-- the retention before the consumer registered. It returns whether that was all.
-- A writer may be in the way, so it must give up sooner than a writer would.
CREATE FUNCTION payonce.backfill_outbox(p_lock_wait_ms integer, p_consumer text, p_retention_us bigint, p_limit integer)
RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET lock_timeout = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now timestamptz := payonce.begin_write(p_lock_wait_ms, false);
    c     payonce.consumers;
BEGIN
    SELECT * INTO c FROM payonce.consumers x WHERE x.name = p_consumer FOR UPDATE;
    IF NOT FOUND OR c.caught_up THEN
        RETURN true;
    END IF;
    PERFORM set_config('synchronous_commit', 'off', true); -- a lost chunk is read again
    WITH chunk AS MATERIALIZED (
        SELECT j.account, j.payment, j.version, j.at FROM payonce.journal j
        WHERE (j.account, j.payment, j.version) > (c.read_account, c.read_payment, c.read_version)
        ORDER BY j.account, j.payment, j.version LIMIT p_limit
    ), queued AS (
        INSERT INTO payonce.outbox AS o (account, payment, consumer, payment_id, opened_at, due, first_version, last_version)
        SELECT g.account, g.payment, p_consumer, j.key_id, v_now, g.due, g.first_version, g.last_version
        FROM (SELECT k.account, k.payment, min(k.at) AS due, min(k.version) AS first_version, max(k.version) AS last_version
              FROM chunk k
              WHERE k.version > 1
                AND k.at BETWEEN c.registered_at - p_retention_us * interval '1 microsecond' AND c.registered_at
              GROUP BY k.account, k.payment) g
        CROSS JOIN LATERAL (SELECT x.key_id FROM payonce.journal x
                            WHERE x.account = g.account AND x.payment = g.payment AND x.version = 1 ORDER BY x.version) j
        ON CONFLICT (account, payment, consumer) DO UPDATE
        SET first_version = least(o.first_version, excluded.first_version),
            last_version = greatest(o.last_version, excluded.last_version)
    )
    SELECT k.account, k.payment, k.version INTO c.read_account, c.read_payment, c.read_version
    FROM chunk k ORDER BY k.account, k.payment, k.version OFFSET p_limit - 1;
    c.caught_up := NOT FOUND;
    UPDATE payonce.consumers x
    SET caught_up = c.caught_up, read_account = coalesce(c.read_account, ''),
        read_payment = coalesce(c.read_payment, 0), read_version = coalesce(c.read_version, 0)
    WHERE x.name = p_consumer;
    RETURN c.caught_up;
END $$;

-- Writers may be waiting on the rows that the next two lock, so neither waits
-- for the disk. If a commit of theirs is lost, an event is only delivered again.
-- "consumer || ''" keeps a look-up of one row off outbox_by_due, where it would
-- walk the whole backlog.

-- claim_events leases a consumer's due rows. A probe takes the latest due.
-- Writers leave due alone, so its value also tells whose lease it is.
CREATE FUNCTION payonce.claim_events(
    p_scope text, p_consumer text, p_failed boolean, p_probe boolean, p_limit integer, p_lease_us bigint)
RETURNS TABLE (account text, payment bigint, payment_id uuid, first_version integer, last_version integer,
               tries integer, last_error text, due timestamptz)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now timestamptz := payonce.clock();
BEGIN
    IF NOT EXISTS (SELECT FROM payonce.consumers c WHERE c.name = p_consumer AND c.caught_up) THEN
        RETURN;
    END IF;
    PERFORM set_config('synchronous_commit', 'off', true);
    RETURN QUERY
    WITH oldest AS MATERIALIZED (
        SELECT x.account, x.payment FROM payonce.outbox x
        WHERE NOT p_probe AND x.consumer = p_consumer AND (x.tries > 0) = (SELECT p_failed) AND x.due <= v_now
          AND (p_scope IS NULL OR x.account = p_scope)
        ORDER BY x.due LIMIT p_limit FOR UPDATE SKIP LOCKED
    ), latest AS MATERIALIZED (
        SELECT x.account, x.payment FROM payonce.outbox x
        WHERE p_probe AND x.consumer = p_consumer AND (x.tries > 0) = (SELECT p_failed) AND x.due <= v_now
          AND (p_scope IS NULL OR x.account = p_scope)
        ORDER BY x.due DESC LIMIT p_limit FOR UPDATE SKIP LOCKED
    )
    UPDATE payonce.outbox o SET due = v_now + p_lease_us * interval '1 microsecond'
    FROM (TABLE oldest UNION ALL TABLE latest) g
    WHERE o.account = ANY (ARRAY[coalesce(p_scope, g.account)]) AND o.payment = g.payment
      AND o.consumer || '' = p_consumer
    RETURNING o.account, o.payment, o.payment_id, o.first_version, o.last_version, o.tries, coalesce(o.last_error, ''), o.due;
END $$;

-- settle_events moves each row that is still under the given lease on to
-- version p_next, or deletes it if there is no such version yet. It returns the
-- new due time of each, or null for one that a writer has locked. A row whose
-- lease has been lost is left out.
CREATE FUNCTION payonce.settle_events(
    p_scope text, p_consumer text, p_account text[], p_payment bigint[], p_lease timestamptz[], p_next integer[],
    p_wait_us bigint[], p_tries integer[], p_last_error text[])
RETURNS TABLE (n bigint, due timestamptz)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now timestamptz := payonce.clock();
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    RETURN QUERY
    WITH given AS MATERIALIZED (
        SELECT g.*, l.due = g.lease AS held, l.last_version < g.next AS done,
               v_now + g.wait_us * interval '1 microsecond' AS next_due
        FROM unnest(p_account, p_payment, p_lease, p_next, p_wait_us, p_tries, p_last_error) WITH ORDINALITY
            AS g (account, payment, lease, next, wait_us, tries, last_error, n)
        LEFT JOIN LATERAL (SELECT x.due, x.last_version FROM payonce.outbox x
                           WHERE x.account = coalesce(p_scope, g.account) AND x.payment = g.payment
                             AND x.consumer || '' = p_consumer OFFSET 0 FOR UPDATE SKIP LOCKED) l ON true
    ), deleted AS (
        DELETE FROM payonce.outbox o USING given g
        WHERE g.held AND g.done
          AND o.account = ANY (ARRAY[coalesce(p_scope, g.account)]) AND o.payment = g.payment
          AND o.consumer || '' = p_consumer
    ), moved AS (
        UPDATE payonce.outbox o
        SET first_version = g.next, due = g.next_due, tries = g.tries, last_error = nullif(g.last_error, '')
        FROM given g
        WHERE g.held AND NOT g.done
          AND o.account = ANY (ARRAY[coalesce(p_scope, g.account)]) AND o.payment = g.payment
          AND o.consumer || '' = p_consumer
    )
    SELECT g.n, CASE WHEN g.held THEN g.next_due END FROM given g
    WHERE coalesce(g.held, (SELECT x.due = g.lease FROM payonce.outbox x
                            WHERE x.account = coalesce(p_scope, g.account) AND x.payment = g.payment
                              AND x.consumer || '' = p_consumer));
END $$;
