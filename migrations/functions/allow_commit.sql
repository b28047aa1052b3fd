-- allow_commit passes on the results of commit_entries in a hook's transaction.
-- Only if every write has won does it close the cursor that refuse_commit is
-- for, since the hook has done the losers' work too. It fails if the hook has
-- ended the transaction, or else the winners would commit without the hook.
--
-- A write also loses if a stored notice names its payment only by one of p_refs.
-- That came before we knew the reference, and may tell of a refund.
CREATE OR REPLACE FUNCTION payonce.allow_commit(p_results bigint[], p_writes payonce.write_row[], p_refs payonce.ref_row[])
RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    guard   refcursor := 'payonce_hook';
    awaited bigint;
BEGIN
    FOR awaited IN
        SELECT g.stamp FROM unnest(p_refs) g
        WHERE (SELECT true FROM payonce.inbox x
               WHERE x.due IS NOT NULL AND x.notice ->> 'payment_ref' = g.ref AND coalesce(x.notice ->> 'payment_id', '') = ''
               LIMIT 1)
    LOOP
        p_results := array_remove(p_results, awaited);
    END LOOP;

    IF array_position(p_results, 0) = 2 + cardinality(p_writes) THEN
        CLOSE guard;
    ELSIF NOT EXISTS (SELECT FROM pg_cursors WHERE name = guard::text) THEN
        RAISE invalid_cursor_name;
    END IF;
    RETURN p_results;
END $$;
