-- The records. docs/architecture.md explains how they fit together.

-- Every deadline and lease is judged by this clock, never by a process's own.
CREATE FUNCTION payonce.clock() RETURNS timestamptz
LANGUAGE sql VOLATILE AS 'SELECT clock_timestamp()';

-- Ids and derived keys are hashes under this value, so two installations that
-- share a provider account cannot collide. It must never change.
CREATE TABLE payonce.installation (
    only_row boolean PRIMARY KEY DEFAULT true CONSTRAINT one_installation CHECK (only_row),
    salt     bytea NOT NULL
);
INSERT INTO payonce.installation (salt) VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));

-- Payments are numbered in time order, which keeps the journal's index dense.
CREATE SEQUENCE payonce.payment_numbers;

-- One row per idempotency key, kept for good. The row of a pay or authorise
-- key also holds what never changes about its payment.
CREATE TABLE payonce.intents (
    id          uuid NOT NULL, -- hash of the account and key; a payment's public id
    payment     bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    stamp       bigint NOT NULL,
    amount      bigint,
    order_freed bigint NOT NULL DEFAULT 0, -- 0 while it holds the order, then its own number
    needs_hook  boolean,
    enqueued    boolean,
    account     text COLLATE "C" NOT NULL,
    key         text COLLATE "C" NOT NULL,
    verb        text COLLATE "C" NOT NULL,
    actor       text COLLATE "C" NOT NULL,
    order_id    text COLLATE "C",
    currency    text COLLATE "C",
    provider    text COLLATE "C",
    details     json, -- customer, description and metadata
    request     json, -- the rest of the frozen request; null once the key has expired
    -- The id already hashes the account. It leads so that a webhook or an
    -- operator can find a payment by its id alone.
    CONSTRAINT one_intent_per_key PRIMARY KEY (id, account)
);
-- Compressing a long value would cost several times all else in its payment.
ALTER TABLE payonce.intents ALTER details SET STORAGE EXTERNAL, ALTER request SET STORAGE EXTERNAL;
CREATE UNIQUE INDEX one_live_payment_per_order ON payonce.intents (account, order_id, order_freed)
    WHERE order_id IS NOT NULL;
CREATE INDEX intents_by_age ON payonce.intents ((request IS NULL), recorded_at);

-- One row per commit, append only. A row is at once the payment's new state,
-- its step, its operation's outcome, its ledger entry and its event, so these
-- cannot disagree. The primary key is the version guard.
CREATE TABLE payonce.journal (
    payment      bigint NOT NULL,
    at           timestamptz NOT NULL,
    stamp        bigint NOT NULL, -- lets a repeated write tell who won
    key_id       uuid NOT NULL,   -- the intent that this step ran under
    version      integer NOT NULL,
    op           integer,         -- the operation reported on, named by the version that opened it

    -- The payment after this commit.
    authorised   bigint NOT NULL,
    captured     bigint NOT NULL,
    refunded     bigint NOT NULL,
    reserved     bigint NOT NULL, -- refunds still open
    charged_back bigint NOT NULL,

    posted       bigint,          -- what op moved in the ledger; negative for a reversal
    opens_amount bigint,
    hold_until   timestamptz,
    opens_final  boolean NOT NULL,
    opens_sent   boolean NOT NULL,
    account      text COLLATE "C" NOT NULL,
    state        text COLLATE "C" NOT NULL,
    actor        text COLLATE "C" NOT NULL,
    op_kind      text COLLATE "C",
    op_status    text COLLATE "C",
    op_ref       text COLLATE "C", -- the provider's id of op, on the row that first learns it
    opens        text COLLATE "C", -- the kind of the operation that this commit opens
    detail       jsonb,
    CONSTRAINT one_entry_per_version PRIMARY KEY (account, payment, version),
    -- These limit what we ask for. What a provider takes back is recorded as it is.
    CONSTRAINT capture_within_authorised CHECK (
        opens <> 'capture' OR captured + CASE op WHEN version THEN 0 ELSE opens_amount END <= authorised),
    CONSTRAINT refund_within_captured CHECK (opens <> 'refund' OR refunded + reserved + charged_back <= captured)
);
CREATE INDEX journal_by_provider_ref ON payonce.journal (op_ref) WHERE op = 1 AND op_ref IS NOT NULL;
CREATE INDEX journal_unpaid ON payonce.journal (state, payment)
    WHERE state IN ('declined', 'voided', 'expired', 'failed');

-- What is open. Lane 1 is a payment's own progress; each open refund has a
-- lane named after it. Rows go when done, so sweeps never pay for history.
CREATE TABLE payonce.work (
    payment    bigint NOT NULL,
    payment_id uuid NOT NULL,
    opened_at  timestamptz NOT NULL,
    due        timestamptz,     -- the next try, or the end of the lease; null if only a notice or a person can help
    holder     bigint NOT NULL, -- the stamp of whoever has the lease, or 0
    lane       integer NOT NULL,
    version    integer NOT NULL,
    tries      integer NOT NULL, -- failures in a row
    account    text COLLATE "C" NOT NULL,
    provider   text COLLATE "C" NOT NULL,
    queue      text COLLATE "C" NOT NULL,
    reason     text COLLATE "C" NOT NULL,
    last_error text,
    CONSTRAINT one_row_per_lane PRIMARY KEY (account, payment, lane)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
CREATE INDEX work_by_due ON payonce.work (provider, queue, due);

-- What providers have reported, as parsed fields.
CREATE TABLE payonce.inbox (
    id          uuid CONSTRAINT one_row_per_fact PRIMARY KEY, -- hash of the provider and the notice
    received_at timestamptz NOT NULL,
    due         timestamptz, -- null once it needs nothing more
    provider    text COLLATE "C" NOT NULL,
    notice      json NOT NULL
);
CREATE INDEX inbox_by_due ON payonce.inbox (provider, due) WHERE due IS NOT NULL;
CREATE INDEX inbox_by_age ON payonce.inbox (received_at) WHERE due IS NULL;

-- Evidence that contradicts the books, waiting for a person.
CREATE TABLE payonce.reviews (
    account    text COLLATE "C" NOT NULL,
    id         uuid NOT NULL, -- hash of the finding, so that it is stored once
    payment_id uuid,
    provider   text COLLATE "C" NOT NULL,
    reason     text COLLATE "C" NOT NULL,
    detail     text NOT NULL,
    notice     json,
    opened_at  timestamptz NOT NULL,
    closed_at  timestamptz,
    CONSTRAINT one_review_per_finding PRIMARY KEY (account, id)
);
CREATE INDEX reviews_open ON payonce.reviews (payment_id) WHERE closed_at IS NULL;

CREATE TABLE payonce.consumers (
    name          text COLLATE "C" CONSTRAINT one_consumer_per_name PRIMARY KEY,
    registered_at timestamptz NOT NULL,
    caught_up     boolean NOT NULL DEFAULT false -- whether events from before it registered are in the outbox
);

-- The journal rows that a consumer has yet to hear of. One row per payment
-- keeps that payment's events in order.
CREATE TABLE payonce.outbox (
    payment       bigint NOT NULL,
    payment_id    uuid NOT NULL,
    opened_at     timestamptz NOT NULL,
    due           timestamptz NOT NULL,
    first_version integer NOT NULL,
    last_version  integer NOT NULL,
    tries         integer NOT NULL DEFAULT 0,
    account       text COLLATE "C" NOT NULL,
    consumer      text COLLATE "C" NOT NULL,
    last_error    text,
    CONSTRAINT one_row_per_consumer PRIMARY KEY (account, payment, consumer)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
CREATE INDEX outbox_by_due ON payonce.outbox (consumer, due);

-- Providers, by name, whose payments recovery leaves alone for now.
CREATE TABLE payonce.pauses (
    provider  text COLLATE "C" CONSTRAINT one_pause_per_provider PRIMARY KEY,
    paused_at timestamptz NOT NULL,
    who       text NOT NULL,
    why       text NOT NULL
);

-- What operators did, and why. Append only.
CREATE TABLE payonce.audit (
    at         timestamptz NOT NULL,
    payment_id uuid,
    action     text COLLATE "C" NOT NULL,
    who        text NOT NULL,
    why        text NOT NULL
);
CREATE INDEX audit_by_payment ON payonce.audit (payment_id, at);
