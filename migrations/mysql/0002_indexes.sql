-- The nearby search reads one band of latitudes from this index alone.
CREATE INDEX levee_shop_by_place ON tb_shop (type_id, y, x);
CREATE INDEX levee_voucher_by_shop ON tb_voucher (shop_id);
