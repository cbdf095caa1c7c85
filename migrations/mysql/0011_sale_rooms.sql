-- The sales that have a waiting room at the gateways.
CREATE TABLE IF NOT EXISTS levee_sale_room (
    voucher_id BIGINT UNSIGNED NOT NULL PRIMARY KEY,
    -- The buyers who are let in each second.
    rate BIGINT NOT NULL
) ENGINE = InnoDB;
