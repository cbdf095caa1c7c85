-- The MySQL migration of the same name explains these tables.
CREATE TABLE levee_sale (
    voucher_id INTEGER PRIMARY KEY,
    captcha INTEGER NOT NULL DEFAULT 0,
    generation INTEGER NOT NULL DEFAULT 0,
    restocked INTEGER NOT NULL DEFAULT 0,
    spoiled INTEGER NOT NULL DEFAULT 0,
    live INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX levee_sale_live ON levee_sale (live);

CREATE TABLE levee_buyer (
    voucher_id INTEGER NOT NULL,
    user_id INTEGER NOT NULL,
    order_id INTEGER NOT NULL,
    PRIMARY KEY (voucher_id, user_id)
) WITHOUT ROWID;

CREATE TABLE levee_dead_letter (
    id INTEGER PRIMARY KEY,
    message TEXT NOT NULL UNIQUE,
    reason TEXT NOT NULL,
    order_id INTEGER,
    user_id INTEGER,
    voucher_id INTEGER,
    create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX levee_dead_letter_order ON levee_dead_letter (order_id);
CREATE INDEX levee_dead_letter_user ON levee_dead_letter (user_id);
CREATE INDEX levee_dead_letter_voucher ON levee_dead_letter (voucher_id);

CREATE TABLE levee_order_counter (
    id INTEGER PRIMARY KEY,
    reserved INTEGER NOT NULL
);

INSERT INTO levee_order_counter (id, reserved)
SELECT 1, COALESCE(MAX(id & 4294967295), 0) + 1 FROM tb_voucher_order;

INSERT INTO levee_buyer (voucher_id, user_id, order_id)
SELECT voucher_id, user_id, MIN(id) FROM tb_voucher_order GROUP BY voucher_id, user_id;

CREATE INDEX levee_order_user ON tb_voucher_order (user_id);
CREATE INDEX levee_order_voucher ON tb_voucher_order (voucher_id);
