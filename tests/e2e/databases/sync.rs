//! A write through a route with `sync_databases` is never followed by a stale read.

use futures::future::join_all;
use levee_tests::logged_database::Dialect;
use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, GatewayBuilder, eventually};

use super::shop::{PRODUCT, Shop, recover, sync, warm};
use crate::fleet::site::strict;

on_both!(every_node_reads_a_write_that_any_node_passed_on, a_write_says_purge_pending_while_the_database_is_away);

pub async fn fleet<const N: usize>(shop: &Shop, redis: &TestRedis) -> [Gateway; N] {
    let config = shop.config(&format!("{PRODUCT}{}", strict(redis)));
    let gateways: [Gateway; N] = join_all((0..N).map(|_| Gateway::start(&config))).await.try_into().ok().unwrap();
    recover(&gateways[0]).await;
    gateways
}

async fn every_node_reads_a_write_that_any_node_passed_on(dialect: Dialect) {
    let (shop, redis) = (Shop::start(dialect).await, TestRedis::plain().await);
    let gateways: [_; 3] = fleet(&shop, &redis).await;
    // Such a commit is not even in the log's files when it returns.
    let unflushed = if dialect == Dialect::Postgres { "SET synchronous_commit = off; " } else { "" };
    let write_and_read = async |id: usize| {
        for version in 0..15 {
            let update = format!("{unflushed}UPDATE product SET name = 'v{version}' WHERE id = {id}");
            let written = gateways[version % 3].post("/write").body(update).await;
            assert_eq!((written.text(), written.cache_parameter("detail")), ("done", None));
            for gateway in &gateways {
                assert_eq!(gateway.get(&format!("/p/{id}")).await.text(), format!("v{version}"));
            }
        }
    };
    join_all([1, 2, 3].map(write_and_read)).await;
    let leaders = join_all(gateways.iter().map(|gateway| gateway.metric("levee_database_leader", &[]))).await;
    assert_eq!(leaders.iter().sum::<f64>(), 1.0);
}

async fn a_write_says_purge_pending_while_the_database_is_away(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway = shop.gateway(PRODUCT).await;
    shop.database.stop().await;
    let written = gateway.post("/write").await;
    assert_eq!((written.text(), written.cache_parameter("detail")), ("done", Some("purge-pending")));
    let refused = gateway.admin.post("/databases/shop/sync").await;
    assert!(refused.status == 503 && refused.text().contains("database shop"), "{}", refused.text());
    eventually("the lag grows", async || gateway.metric("levee_database_lag_seconds", &[]).await > 1.0).await;
    assert_eq!(gateway.metric("levee_database_following", &[]).await, 0.0);
    let warnings = async || gateway.admin.get("/stats").await.json()["warnings"].to_string();
    eventually("the dashboard warns", async || warnings().await.contains("may not be purged")).await;

    let late = Gateway::start(&shop.config(PRODUCT)).await;
    assert_eq!(late.get("/about").await.status, 200);
    drop(late);
    shop.database.restart().await;
    recover(&gateway).await;
    eventually("the lag is gone", async || gateway.metric("levee_database_lag_seconds", &[]).await == 0.0).await;
    assert_eq!(gateway.post("/write").await.cache_parameter("detail"), None);
}

#[tokio::test]
async fn a_write_waits_only_so_long_for_a_follower_that_is_away() {
    let (shop, redis) = (Shop::start(Dialect::Postgres).await, TestRedis::plain().await);
    // As if a leader held the lock and made no progress.
    redis.run::<()>(&["SET", "levee:database:shop:leader", "another"]).await;
    let config = shop.config(&format!("{PRODUCT}{}", strict(&redis))).replace("'30s'", "'300ms'");
    let gateway = GatewayBuilder::config(&config).token("0123456789abcdef0123456789abcdef").spawn();
    gateway.process.wait_for_port(gateway.admin_address).await;
    assert_eq!(gateway.admin.get("/readyz").await.status, 503);
    assert_eq!(gateway.post("/write").await.cache_parameter("detail"), Some("purge-pending"));
    assert_eq!(gateway.admin.post("/databases/shop/sync").await.status, 503);
    assert_eq!(gateway.admin.post("/databases/other/sync").await.status, 404);
    assert_eq!(levee_tests::Client::new(gateway.admin_address).post("/databases/shop/sync").await.status, 401);
}

#[tokio::test]
async fn an_open_transaction_does_not_delay_a_sync() {
    let shop = Shop::start(Dialect::Postgres).await;
    let gateway = Gateway::start(&shop.config(PRODUCT).replace("'30s'", "'8s'")).await;
    warm(&gateway, &["/p/1"]).await;
    let mut session = shop.database.connector().session().await;
    session.execute("BEGIN").await;
    // Each leaves log that the server would flush only within 15 seconds.
    for version in 0..5 {
        session.execute(&format!("UPDATE product SET name = 'v{version}' WHERE id = 1")).await;
        sync(&gateway).await;
    }
    assert_eq!(gateway.get("/p/1").await.source(), "memory");
}

#[tokio::test]
async fn the_manual_s_example_works() {
    let page = include_str!("../../../docs/databases.md");
    let sql = |nth: usize| page.split("```sql\n").nth(nth).unwrap().split("```").next().unwrap();
    let shop = Shop::start(Dialect::Postgres).await;
    shop.database.execute(&format!("DROP TABLE product; {}", sql(1))).await;
    shop.database.execute(sql(2)).await;
    let config = crate::docs::recipe(page, "## An example")
        .replace("127.0.0.1:5432", &shop.database.address.to_string())
        .replace("127.0.0.1:3000", &shop.origin.address.to_string());
    let builder = GatewayBuilder::config(&config);
    let checked = super::set_up::check(&builder).await;
    assert_eq!((checked.code, &*checked.stderr), (Some(0), ""));
    let gateway = builder.start().await;
    let read = async || gateway.get("/p/1").header("host", "shop.test").await;
    assert_eq!((read().await.text(), read().await.source()), ("Teapot", "memory"));

    shop.database.execute(sql(3)).await;
    sync(&gateway).await;
    assert_eq!(read().await.text(), "Kettle");
    gateway.post("/edit").body("UPDATE product SET name = 'Urn'").await;
    assert_eq!(read().await.text(), "Urn");
}

#[tokio::test]
async fn a_node_cannot_sync_through_a_leader_that_follows_another_database() {
    let (shop, redis) = (Shop::start(Dialect::Mariadb).await, TestRedis::plain().await);
    shop.database.execute("CREATE DATABASE copy; CREATE TABLE copy.product LIKE product").await;
    let [_leader] = fleet(&shop, &redis).await;
    let config =
        shop.config_for(&shop.database.url().replace("/shop", "/copy"), &format!("{PRODUCT}{}", strict(&redis)));
    let other = Gateway::start(&config.replace("'30s'", "'1s'")).await;
    assert_eq!(other.admin.post("/databases/shop/sync").await.status, 503);
}
