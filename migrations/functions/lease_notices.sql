-- lease_notices leases each account's share of a provider's due notices, oldest first.
CREATE OR REPLACE FUNCTION payonce.lease_notices(
    p_accounts text[], p_shares integer[], p_due_by timestamptz, p_lease_us bigint, p_provider text)
RETURNS TABLE (account text, id uuid, notice text, received_at timestamptz, was_due timestamptz)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET enable_sort = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    v_now    timestamptz := payonce.clock();
    v_due_by timestamptz := least(v_now, p_due_by);
    ids      uuid[];
    dues     timestamptz[];
BEGIN
    SELECT array_agg(l.id), array_agg(l.due) INTO ids, dues FROM unnest(p_accounts, p_shares) g (account, share)
    CROSS JOIN LATERAL (SELECT x.id, x.due FROM payonce.inbox x
                        WHERE x.provider || ' ' = p_provider || ' ' AND x.account = g.account AND x.due <= v_due_by
                        ORDER BY x.due LIMIT g.share FOR UPDATE SKIP LOCKED) l;
    RETURN QUERY
    UPDATE payonce.inbox i SET due = v_now + p_lease_us * interval '1 microsecond'
    WHERE i.id = ANY (ids)
    RETURNING i.account, i.id, i.notice::text, i.received_at, dues[array_position(ids, i.id)];
END $$;
