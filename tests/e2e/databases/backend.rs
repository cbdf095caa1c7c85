//! The backend's `follow_binlog`, behind the shipped gateway configuration.

use levee_tests::backend::{ADMIN_TOKEN, BackendBuilder};
use levee_tests::logged_database::{Dialect, LoggedDatabase};
use levee_tests::redis::TestRedis;
use levee_tests::sale::{Sale, log_in};
use levee_tests::{Cpu, GatewayBuilder, eventually, run};
use serde_json::Value;

#[tokio::test]
async fn a_change_in_sql_shows_through_every_level_on_mariadb() {
    Cpu::HalfCore.reserve().await;
    let (database, redis) = (LoggedDatabase::start(Dialect::Mariadb).await, TestRedis::plain().await);
    let builder = || BackendBuilder::new(&database.url(), &redis.toml()).config("follow_binlog = true").demo();
    let (leader, backend) = (builder().start().await, builder().start().await);
    let shipped = include_str!("../../../config/levee.toml").replace("127.0.0.1:8081", &backend.address.to_string());
    let gateway = GatewayBuilder::config(&shipped).args(&["--redis", &redis.url()]).token(ADMIN_TOKEN).start().await;
    database.execute("INSERT INTO tb_user (id, phone, nick_name) VALUES (77, '13800000077', 'before')").await;
    let token = log_in(&redis.client(), 77..78).await.remove(0);
    let sale = Sale::create(&backend.admin, "", &Sale::fields(1, 5)).await;
    let read = async |path: &str| gateway.get(&format!("/api{path}")).header("authorization", &token.token).await;
    let sync = async || backend.admin.post("/internal/sync").await.data();

    let new_shop = "INSERT INTO tb_shop (id, name, type_id, images, address, x, y, sold, comments, score)
                    VALUES (9000, 'by SQL 7', 1, '', '', 1, 1, 0, 0, 0)";
    let times = format!(
        "UPDATE tb_seckill_voucher SET stock = stock + 1, end_time = '2037-01-02 03:04:05' WHERE voucher_id = {}",
        sale.id
    );
    for (sql, path, expected) in [
        ("UPDATE tb_shop SET name = 'by SQL 1' WHERE id = 1", "/shop/1", "by SQL 1"),
        ("UPDATE tb_shop SET name = 'by SQL 2' WHERE id = 2", "/shop/of/name?name=SQL", "by SQL 2"),
        ("UPDATE tb_shop_type SET name = 'by SQL 3' WHERE id = 1", "/shop-type/list", "by SQL 3"),
        ("UPDATE tb_voucher SET title = 'by SQL 4' WHERE shop_id = 1", "/voucher/list/1", "by SQL 4"),
        ("UPDATE tb_user SET nick_name = 'by SQL 5' WHERE id = 77", "/user/77", "by SQL 5"),
        ("UPDATE tb_user SET nick_name = 'by SQL 6' WHERE id = 77", "/user/me", "by SQL 6"),
        (new_shop, "/shop/9000", "by SQL 7"),
        ("INSERT INTO tb_user_info (user_id, city) VALUES (77, 'by SQL 8')", "/user/info/77", "by SQL 8"),
        (&times, "/voucher/list/1", "2037-01-02T03:04:05"),
        ("TRUNCATE tb_shop_type", "/shop-type/list", "\"data\":[]"),
    ] {
        assert_eq!(sync().await, Value::Null);
        eventually("the guard is in force", async || gateway.metric("levee_guard_in_force", &[]).await == 2.0).await;
        assert!(!read(path).await.text().contains(expected));
        database.execute(sql).await;
        sync().await;
        let text = read(path).await.text().to_owned();
        assert!(text.contains(expected), "{path} after {sql}: {text}");
    }

    leader.kill();
    database.execute("UPDATE tb_shop SET name = 'after the kill' WHERE id = 1").await;
    eventually("the other backend takes over", async || read("/shop/1").await.text().contains("after the kill")).await;
    assert_eq!(backend.client.post("/internal/sync").await.status, 401);
}

#[tokio::test]
async fn follow_binlog_is_refused_on_sqlite() {
    let refused = run(BackendBuilder::new("sqlite://levee.db", "").config("follow_binlog = true").command()).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("needs MySQL or MariaDB"), "{refused:?}");
}
