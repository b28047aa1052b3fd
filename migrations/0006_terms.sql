-- When each hook's queue was last swept, as an object of times by queue. A process
-- of format 1 leaves it alone, and serves only the queue named 'hook'.
ALTER TABLE payonce.sweeps ADD COLUMN hook_queues jsonb NOT NULL DEFAULT '{}';

-- What is fixed when a payment is recorded, such as its deadlines and its hook's
-- name. It is null for a payment of format 1.
ALTER TABLE payonce.intents ADD COLUMN terms json;

-- tally holds the sends of an operation that has been tried too often to
-- journal each. tried_at is when the lane's latest try failed.
ALTER TABLE payonce.work ADD COLUMN tally text, ADD COLUMN tried_at timestamptz;

-- A row type is part of its function's signature, which running processes rely
-- on. So these stand beside format 1's instead of changing them.
CREATE TYPE payonce.creation_row_2 AS (
    stamp bigint, lease_us bigint, amount bigint, id uuid, needs_hook boolean, enqueued boolean, account text, key text,
    verb text, actor text, currency text, provider text, order_id text, request json, details json, terms json);

CREATE TYPE payonce.lane_row_2 AS (
    stamp bigint, payment bigint, holder bigint, lane integer, version integer, tries integer, payment_id uuid,
    account text, provider text, queue text, reason text, due timestamptz, last_error text, tried_at timestamptz,
    tally text, seen_tally text);

-- One write of one or two entries: what it must follow, and the versions of it that have events, or 0.
-- lessee is the consumer, if any, to whom the writer will deliver those itself.
CREATE TYPE payonce.write_row AS (
    stamp bigint, payment bigint, prior_stamp bigint, prior_version integer, first_event integer, last_event integer,
    payment_id uuid, new_key uuid, account text, lessee text, lease_us bigint);

CREATE TYPE payonce.ref_row AS (stamp bigint, ref text);

CREATE TYPE payonce.entry_row_2 AS (
    stamp bigint, payment bigint, authorised bigint, captured bigint, refunded bigint, reserved bigint,
    charged_back bigint, posted bigint, opens_amount bigint, version integer, op integer, key_id uuid,
    opens_final boolean, opens_sent boolean, account text, actor text, state text, op_kind text, op_status text,
    op_ref text, opens text, hold_until timestamptz, detail jsonb);

-- A lane that must still have this tally for the entry with this stamp to be written.
CREATE TYPE payonce.tally_guard AS (stamp bigint, payment bigint, lane integer, account text, tally text);

-- The account of a notice's payment. It is '' until one has matched.
ALTER TABLE payonce.inbox ADD COLUMN account text COLLATE "C" NOT NULL DEFAULT '';
CREATE TYPE payonce.inbox_row AS (id uuid, due timestamptz, provider text, account text, notice json, is_retry boolean);

-- The limits hold for what we ask for. An operation that is opened and reported
-- on in one row is the provider's own, and is recorded as it is. Stored rows met
-- the stricter limits, so they need no checking.
ALTER TABLE payonce.journal
    DROP CONSTRAINT capture_within_authorised,
    DROP CONSTRAINT refund_within_captured;
ALTER TABLE payonce.journal ADD CONSTRAINT capture_within_authorised CHECK (
    opens <> 'capture' OR op IS NOT DISTINCT FROM version OR captured + opens_amount <= authorised) NOT VALID;
ALTER TABLE payonce.journal ADD CONSTRAINT refund_within_captured CHECK (
    opens <> 'refund' OR op IS NOT DISTINCT FROM version OR refunded + reserved + charged_back <= captured) NOT VALID;

-- What each shopper paid with. It is personal data, so it stays out of the journal.
CREATE TABLE payonce.methods (
    payment bigint NOT NULL,
    account text COLLATE "C" NOT NULL,
    token   text COLLATE "C",
    type    text COLLATE "C",
    brand   text COLLATE "C",
    last4   text COLLATE "C",
    CONSTRAINT one_method_per_payment PRIMARY KEY (account, payment)
);

CREATE TYPE payonce.method_row AS (stamp bigint, payment bigint, account text, token text, type text, brand text, last4 text);
