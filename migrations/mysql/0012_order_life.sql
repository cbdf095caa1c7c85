-- docs/tables.md explains these tables. A time in a BIGINT is in Unix milliseconds, by the database's clock.

ALTER TABLE levee_sale
    ADD COLUMN paused BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN price BIGINT,
    ADD COLUMN price_generation BIGINT,
    ADD COLUMN supplied BIGINT;

CREATE TABLE IF NOT EXISTS levee_terms (
    voucher_id BIGINT UNSIGNED NOT NULL PRIMARY KEY,
    currency CHAR(3) NOT NULL,
    pay_within BIGINT,
    pay_url VARCHAR(1024)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS levee_order (
    order_id BIGINT NOT NULL PRIMARY KEY,
    voucher_id BIGINT UNSIGNED NOT NULL,
    price BIGINT,
    currency CHAR(3) NOT NULL,
    pay_by BIGINT,
    due_at BIGINT,
    code VARCHAR(16) UNIQUE,
    payment_reference VARCHAR(128),
    cancelled_by VARCHAR(16),
    KEY levee_order_due (due_at, voucher_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS levee_order_event (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    seq BIGINT,
    order_id BIGINT NOT NULL,
    status TINYINT NOT NULL,
    create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    KEY levee_order_event_seq (seq)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS levee_event_counter (
    id BIGINT NOT NULL PRIMARY KEY,
    last_seq BIGINT NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO levee_event_counter (id, last_seq) VALUES (1, 0);

CREATE TABLE IF NOT EXISTS levee_webhook (
    name VARCHAR(64) NOT NULL PRIMARY KEY,
    last_seq BIGINT NOT NULL,
    after_event BIGINT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS levee_identity (
    identity VARBINARY(600) NOT NULL PRIMARY KEY,
    user_id BIGINT UNSIGNED NOT NULL UNIQUE
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS levee_ban (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    user_id BIGINT UNSIGNED NOT NULL UNIQUE,
    create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS levee_idempotency (
    key_hash CHAR(64) NOT NULL PRIMARY KEY,
    request_hash CHAR(64) NOT NULL,
    response MEDIUMTEXT NOT NULL,
    created BIGINT NOT NULL,
    KEY levee_idempotency_created (created)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;
