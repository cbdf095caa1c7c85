-- docs/tables.md explains these tables.
ALTER TABLE levee_sale ADD COLUMN paused INTEGER NOT NULL DEFAULT 0;
ALTER TABLE levee_sale ADD COLUMN price INTEGER;
ALTER TABLE levee_sale ADD COLUMN price_generation INTEGER;
ALTER TABLE levee_sale ADD COLUMN supplied INTEGER;

CREATE TABLE levee_terms (
    voucher_id INTEGER PRIMARY KEY,
    currency TEXT NOT NULL,
    pay_within INTEGER,
    pay_url TEXT
);

CREATE TABLE levee_order (
    order_id INTEGER PRIMARY KEY,
    voucher_id INTEGER NOT NULL,
    price INTEGER,
    currency TEXT NOT NULL,
    pay_by INTEGER,
    due_at INTEGER,
    code TEXT,
    payment_reference TEXT,
    cancelled_by TEXT
);
CREATE INDEX levee_order_due ON levee_order (due_at, voucher_id) WHERE due_at IS NOT NULL;
CREATE UNIQUE INDEX levee_order_code ON levee_order (code) WHERE code IS NOT NULL;

CREATE TABLE levee_order_event (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    seq INTEGER,
    order_id INTEGER NOT NULL,
    status INTEGER NOT NULL,
    create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX levee_order_event_seq ON levee_order_event (seq);

CREATE TABLE levee_event_counter (
    id INTEGER PRIMARY KEY,
    last_seq INTEGER NOT NULL
);
INSERT INTO levee_event_counter (id, last_seq) VALUES (1, 0);

CREATE TABLE levee_webhook (
    name TEXT NOT NULL PRIMARY KEY,
    last_seq INTEGER NOT NULL,
    after_event INTEGER NOT NULL
);

CREATE TABLE levee_identity (
    identity TEXT NOT NULL PRIMARY KEY,
    user_id INTEGER NOT NULL UNIQUE
);

CREATE TABLE levee_ban (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    user_id INTEGER NOT NULL UNIQUE,
    create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
);

CREATE TABLE levee_idempotency (
    key_hash TEXT NOT NULL PRIMARY KEY,
    request_hash TEXT NOT NULL,
    response TEXT NOT NULL,
    created INTEGER NOT NULL
);
CREATE INDEX levee_idempotency_created ON levee_idempotency (created);
