-- What Levee adds to a sale. Whoever changes a sale's stock or orders locks this row first.
CREATE TABLE IF NOT EXISTS levee_sale (
    voucher_id BIGINT UNSIGNED NOT NULL PRIMARY KEY,
    captcha BIGINT NOT NULL DEFAULT 0,
    -- Only orders admitted in this generation may be written.
    generation BIGINT NOT NULL DEFAULT 0,
    -- The running total of restocked units.
    restocked BIGINT NOT NULL DEFAULT 0,
    -- An order failed in this generation, so the sale has to be rebuilt.
    spoiled BIGINT NOT NULL DEFAULT 0,
    -- The sale may have keys in Redis.
    live BIGINT NOT NULL DEFAULT 0,
    KEY levee_sale_live (live)
) ENGINE = InnoDB;

-- One order per buyer and voucher. The key cannot go on tb_voucher_order, which may already hold duplicates.
CREATE TABLE IF NOT EXISTS levee_buyer (
    voucher_id BIGINT UNSIGNED NOT NULL,
    user_id BIGINT UNSIGNED NOT NULL,
    order_id BIGINT NOT NULL,
    PRIMARY KEY (voucher_id, user_id)
) ENGINE = InnoDB;

-- Orders that failed, and messages that were no order at all.
CREATE TABLE IF NOT EXISTS levee_dead_letter (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    message VARCHAR(190) NOT NULL UNIQUE,
    reason VARCHAR(32) NOT NULL,
    order_id BIGINT,
    user_id BIGINT UNSIGNED,
    voucher_id BIGINT UNSIGNED,
    create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    KEY levee_dead_letter_order (order_id),
    KEY levee_dead_letter_user (user_id),
    KEY levee_dead_letter_voucher (voucher_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS levee_order_counter (
    id BIGINT NOT NULL PRIMARY KEY,
    reserved BIGINT NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO levee_order_counter (id, reserved)
SELECT 1, COALESCE(MAX(id & 4294967295), 0) + 1 FROM tb_voucher_order;

INSERT IGNORE INTO levee_buyer (voucher_id, user_id, order_id)
SELECT voucher_id, user_id, MIN(id) FROM tb_voucher_order GROUP BY voucher_id, user_id;

ALTER TABLE tb_voucher_order ADD KEY levee_order_user (user_id), ADD KEY levee_order_voucher (voucher_id);
