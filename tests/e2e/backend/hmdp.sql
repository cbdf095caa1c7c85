-- The tables as an installation of hmdp has them in MySQL: unsigned, zero-filled, and with zero dates as defaults.
SET sql_mode = '';

CREATE TABLE tb_shop (
    id bigint unsigned AUTO_INCREMENT PRIMARY KEY, name varchar(128) NOT NULL, type_id bigint unsigned NOT NULL,
    images varchar(1024) NOT NULL, area varchar(128), address varchar(255) NOT NULL, x double unsigned NOT NULL,
    y double unsigned NOT NULL, avg_price bigint unsigned, sold int(10) unsigned zerofill NOT NULL,
    comments int(10) unsigned zerofill NOT NULL, score int(2) unsigned zerofill NOT NULL, open_hours varchar(32),
    create_time timestamp NULL DEFAULT NOW(), update_time timestamp NULL DEFAULT NOW() ON UPDATE NOW(), KEY (type_id)
) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE tb_shop_type (
    id bigint unsigned AUTO_INCREMENT PRIMARY KEY, name varchar(32), icon varchar(255), sort int unsigned,
    create_time timestamp NULL DEFAULT NOW(), update_time timestamp NULL DEFAULT NOW() ON UPDATE NOW()
) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE tb_user (
    id bigint unsigned AUTO_INCREMENT PRIMARY KEY, phone varchar(11) NOT NULL UNIQUE, password varchar(128),
    nick_name varchar(32), icon varchar(255),
    create_time timestamp NOT NULL DEFAULT NOW(), update_time timestamp NOT NULL DEFAULT NOW() ON UPDATE NOW()
) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE tb_user_info (
    user_id bigint unsigned PRIMARY KEY, city varchar(64), introduce varchar(128), fans int unsigned,
    followee int unsigned, gender tinyint(1) unsigned, birthday date, credits int unsigned, level tinyint(1) unsigned,
    create_time timestamp NOT NULL DEFAULT NOW(), update_time timestamp NOT NULL DEFAULT NOW() ON UPDATE NOW()
) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE tb_voucher (
    id bigint unsigned AUTO_INCREMENT PRIMARY KEY, shop_id bigint unsigned, title varchar(255) NOT NULL,
    sub_title varchar(255), rules varchar(1024), pay_value bigint unsigned NOT NULL, actual_value bigint NOT NULL,
    type tinyint(1) unsigned NOT NULL DEFAULT 0, status tinyint(1) unsigned NOT NULL DEFAULT 1,
    create_time timestamp NOT NULL DEFAULT NOW(), update_time timestamp NOT NULL DEFAULT NOW() ON UPDATE NOW()
) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE tb_seckill_voucher (
    voucher_id bigint unsigned PRIMARY KEY, stock int NOT NULL,
    begin_time timestamp NOT NULL DEFAULT '0000-00-00 00:00:00', end_time timestamp NOT NULL DEFAULT '0000-00-00 00:00:00',
    create_time timestamp NOT NULL DEFAULT NOW(), update_time timestamp NOT NULL DEFAULT NOW() ON UPDATE NOW()
) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE tb_voucher_order (
    id bigint PRIMARY KEY, user_id bigint unsigned NOT NULL, voucher_id bigint unsigned NOT NULL,
    pay_type tinyint(1) unsigned NOT NULL DEFAULT 1, status tinyint(1) unsigned NOT NULL DEFAULT 1,
    pay_time timestamp NULL, use_time timestamp NULL, refund_time timestamp NULL,
    create_time timestamp NOT NULL DEFAULT NOW(), update_time timestamp NOT NULL DEFAULT NOW() ON UPDATE NOW()
) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;

INSERT INTO tb_seckill_voucher (voucher_id, stock) VALUES (8, 5);
