//! No change is missed when a part fails, and nothing else is purged where the position is kept.

use std::time::Duration;

use levee_tests::logged_database::{Dialect, is_real_mysql};
use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, Signal, eventually};

use super::shop::{PAGES, PRODUCT, Shop, recover, uncached, warm};
use super::sync::fleet;

on_both!(
    another_node_resumes_where_a_killed_or_frozen_leader_stopped,
    one_node_without_redis_resumes_after_a_rotation_a_restart_and_a_crash,
    a_change_while_no_node_runs_is_purged_from_redis,
    a_flush_of_redis_misses_no_change,
    a_lost_position_purges_everything,
);

const UPDATE: &str = "UPDATE product SET name = CONCAT(name, '!') WHERE id = 3";

async fn leader(gateways: &[Gateway]) -> usize {
    let mut found = None;
    eventually("a node leads", async || {
        for (index, gateway) in gateways.iter().enumerate() {
            found = found.or((gateway.metric("levee_database_leader", &[]).await == 1.0).then_some(index));
        }
        found.is_some()
    })
    .await;
    found.unwrap()
}

async fn another_node_resumes_where_a_killed_or_frozen_leader_stopped(dialect: Dialect) {
    let (shop, redis) = (Shop::start(dialect).await, TestRedis::plain().await);
    let (mut gateways, mut gone) = (Vec::from(fleet::<3>(&shop, &redis).await), Vec::new());
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let old = gateways.remove(leader(&gateways).await);
        warm(&gateways[0], &PAGES).await;
        old.process.signal(signal);
        shop.database.rotate().await;
        assert_eq!(shop.purged_by(&gateways[0], UPDATE, &PAGES).await, ["/p/3"], "{signal}");
        gone.push(old);
    }
    gone[1].process.signal(Signal::SIGCONT);
    eventually("it steps down", async || gone[1].metric("levee_database_leader", &[]).await == 0.0).await;
    assert_eq!(shop.purged_by(&gone[1], UPDATE, &PAGES).await, ["/p/3"]);
}

async fn one_node_without_redis_resumes_after_a_rotation_a_restart_and_a_crash(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway = shop.gateway(PRODUCT).await;
    shop.database.rotate().await;
    assert_eq!(shop.purged_by(&gateway, UPDATE, &PAGES).await, ["/p/3"]);
    for is_crash in [false, true] {
        warm(&gateway, &PAGES).await;
        if !is_crash {
            shop.database.stop().await;
        }
        // So that the change is made before the follower is back.
        gateway.process.signal(Signal::SIGSTOP);
        shop.database.restart().await;
        shop.database.execute(UPDATE).await;
        gateway.process.signal(Signal::SIGCONT);
        recover(&gateway).await;
        assert_eq!(uncached(&gateway, &PAGES).await, ["/p/3"], "after a crash: {is_crash}");
    }
}

async fn a_change_while_no_node_runs_is_purged_from_redis(dialect: Dialect) {
    let (shop, redis) = (Shop::start(dialect).await, TestRedis::plain().await);
    let [gateway] = fleet(&shop, &redis).await;
    warm(&gateway, &PAGES).await;
    gateway.process.stop().await;
    shop.database.execute(UPDATE).await;
    let gateway = gateway.restart().await;
    recover(&gateway).await;
    assert_eq!(uncached(&gateway, &PAGES).await, ["/p/3"]);
}

async fn a_flush_of_redis_misses_no_change(dialect: Dialect) {
    let (shop, redis) = (Shop::start(dialect).await, TestRedis::plain().await);
    let gateways: [_; 2] = fleet(&shop, &redis).await;
    for version in 0..3 {
        let epoch = redis.epoch().await;
        redis.flush().await;
        eventually("a new epoch begins", async || redis.epoch().await.is_some_and(|new| Some(new) != epoch)).await;
        warm(&gateways[0], &PAGES).await;
        shop.database.execute(&format!("UPDATE product SET name = 'v{version}' WHERE id = 1")).await;
        recover(&gateways[1]).await;
        assert_eq!(gateways[0].get("/p/1").await.text(), format!("v{version}"));
    }
}

async fn a_lost_position_purges_everything(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway = shop.gateway(PRODUCT).await;
    let reset = if is_real_mysql() { "RESET BINARY LOGS AND GTIDS" } else { "RESET MASTER" };
    let losses = match dialect {
        Dialect::Postgres => [
            "SELECT pg_drop_replication_slot('levee_shop')",
            "SELECT pg_replication_slot_advance('levee_shop', pg_current_wal_lsn())",
            "DROP PUBLICATION levee_shop; DELETE FROM product WHERE id = 2",
        ],
        Dialect::Mariadb => ["FLUSH BINARY LOGS; DO SLEEP(1); PURGE BINARY LOGS BEFORE '2037-01-01'", reset, reset],
    };
    for loss in losses {
        shop.purged_by(&gateway, UPDATE, &PAGES).await;
        warm(&gateway, &PAGES).await;
        gateway.process.signal(Signal::SIGSTOP);
        shop.database.restart().await;
        shop.database.execute(UPDATE).await;
        shop.database.execute(loss).await;
        gateway.process.signal(Signal::SIGCONT);
        recover(&gateway).await;
        assert_eq!(uncached(&gateway, &PAGES).await, PAGES, "{loss}");
    }
}

#[tokio::test]
async fn the_slot_follows_the_log_past_changes_to_other_tables() {
    let shop = Shop::start(Dialect::Postgres).await;
    let _gateway = shop.gateway(PRODUCT).await;
    shop.database.execute("INSERT INTO other SELECT generate_series(1, 1000)").await;
    let written = shop.database.text("SELECT pg_current_wal_lsn()").await.unwrap();
    let is_confirmed = format!("SELECT confirmed_flush_lsn >= '{written}' FROM pg_replication_slots");
    eventually("the slot has moved on", async || shop.database.text(&is_confirmed).await.unwrap() == "t").await;
}

#[tokio::test]
async fn postgres_can_shut_down_while_redis_is_down() {
    let (shop, redis) = (Shop::start(Dialect::Postgres).await, TestRedis::plain().await);
    let [_gateway] = fleet(&shop, &redis).await;
    redis.kill();
    shop.database.execute(UPDATE).await;
    let stopped = tokio::time::timeout(Duration::from_secs(30), shop.database.stop()).await;
    assert!(stopped.is_ok(), "the server waits for Levee to confirm a change that it cannot purge");
}
