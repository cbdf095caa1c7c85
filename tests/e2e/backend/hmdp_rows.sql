-- What years of use leave behind: user 1 bought voucher 1 twice, and sale 9 has lost its voucher.
INSERT INTO tb_shop_type (id, name, icon, sort) VALUES (1, '茶饮', '/types/tea.png', 1);
INSERT INTO tb_shop (id, name, type_id, images, address, x, y, avg_price, sold, comments, score, create_time)
VALUES (1, '白鹭茶舍', 1, '/a.jpg,/b.jpg', '柳湾 27 号', 120.15, 30.33, 80, 4215, 3035, 37, '2022-01-13 10:00:00');

-- The hash is of "old secret".
INSERT INTO tb_user (id, phone, password, nick_name, icon) VALUES
    (1, '13800000001', 'salty@1c011ed595d470345b785cdc76d652b5', 'user_one', ''),
    (2, '13800000002', '', 'user_two', ''),
    (3, '13800000003', NULL, NULL, NULL);
INSERT INTO tb_user_info (user_id, gender, level) VALUES (2, 1, 4);

INSERT INTO tb_voucher (id, shop_id, title, pay_value, actual_value, type) VALUES (1, 1, '茶券', 8000, 10000, 1);
INSERT INTO tb_seckill_voucher (voucher_id, stock, begin_time, end_time) VALUES
    (1, 3, '2022-10-09 10:00:00', '2037-10-09 10:00:00'),
    (9, 3, '2022-10-09 10:00:00', '2037-10-09 10:00:00');
INSERT INTO tb_voucher_order (id, user_id, voucher_id) VALUES (104857600000000001, 1, 1), (104857600000000002, 1, 1);
