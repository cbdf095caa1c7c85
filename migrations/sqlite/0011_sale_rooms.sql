-- The MySQL migration of the same name explains this table.
CREATE TABLE levee_sale_room (
    voucher_id INTEGER PRIMARY KEY,
    rate INTEGER NOT NULL
);
