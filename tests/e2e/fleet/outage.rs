//! Reads go on when Redis is dead, hung, full or set up wrongly.

use std::time::{Duration, Instant};

use futures::future::join_all;
use levee_tests::redis::TestRedis;
use levee_tests::{Cpu, GatewayBuilder, eventually};
use serde_json::json;

use super::site::{NO_STALE_READS, Site, assert_all_serve, entry_keys, purge_url, wait_for_entries, warm};

async fn reads_go_on(redis: &TestRedis, fail: impl Fn(), recover: impl AsyncFn()) {
    Cpu::HalfCore.reserve().await;
    let site = Site::start().await;
    let gateways: [_; 2] = site.gateways(&redis.toml()).await;
    let hammer = async |time| {
        let began = Instant::now();
        join_all(gateways.iter().cycle().take(8).map(async |gateway| {
            while began.elapsed() < time {
                assert_eq!(gateway.get("/hot").await.status, 200);
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        }))
        .await;
    };
    tokio::join!(hammer(Duration::from_secs(2)), async {
        warm(&gateways[0], "/hot").await;
        fail();
    });

    let (before, began) = (site.origin.count("/hot"), Instant::now());
    hammer(Duration::from_secs(3)).await;
    let each_second = (site.origin.count("/hot") - before) as f64 / began.elapsed().as_secs_f64() / 2.0;
    assert!((0.3..2.0).contains(&each_second), "each node fetched {each_second} times a second");

    // Had each waited for Redis, these would take ten seconds.
    let began = Instant::now();
    for page in 0..20 {
        assert_eq!(gateways[0].get(&format!("/cold/{page}")).await.status, 200);
    }
    assert!(began.elapsed() < Duration::from_secs(5));

    let purge = || gateways[0].admin.post("/purge").json(&json!({ "all": true }));
    let refused = purge().await;
    assert!(refused.status == 503 && refused.text().contains("Redis"), "{refused:?}");

    recover().await;
    eventually("purges work again", async || purge().await.status == 200).await;
    site.write();
    eventually("the second node is back too", async || {
        gateways[1].admin.post("/purge").json(&json!({ "all": true })).await.status == 200
    })
    .await;
    assert_eq!(warm(&gateways[1], "/hot").await, "v2");
}

#[tokio::test]
async fn reads_go_on_while_redis_is_dead() {
    let redis = TestRedis::plain().await;
    reads_go_on(&redis, || redis.kill(), async || redis.restart().await).await;
}

#[tokio::test]
async fn reads_go_on_while_redis_is_hung() {
    let redis = TestRedis::plain().await;
    reads_go_on(&redis, || redis.pause(), async || redis.resume()).await;
}

#[tokio::test]
async fn a_gateway_starts_without_redis_and_joins_when_it_comes() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    redis.kill();
    let [gateway] = site.gateways(&redis.toml()).await;
    assert_eq!(gateway.get("/a").await.text(), "v1");

    redis.restart().await;
    let mut pages = 0..;
    eventually("entries reach Redis", async || {
        gateway.get(&format!("/{}", pages.next().unwrap())).await;
        !redis.keys(&entry_keys()).await.is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_full_redis_stores_no_entry_and_still_purges() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let [a, b] = site.strict_gateways(&redis).await;
    warm(&a, "/a").await;
    wait_for_entries(&redis, 1).await;
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;

    site.write();
    purge_url(&a, "/a").await;
    assert_all_serve([&a, &b], "/a", "v2").await;
    assert_eq!(warm(&b, "/a").await, "v2");
}

#[tokio::test]
async fn a_gateway_says_that_its_password_is_wrong_without_saying_the_password() {
    let site = Site::start().await;
    let redis = TestRedis::with(&["--requirepass", "right-secret"]).await;
    let builder = |password| GatewayBuilder::config(&site.config(&redis.toml())).env("LEVEE_REDIS_PASSWORD", password);

    let refused = builder("mistyped-secret").spawn();
    refused.process.wait_for_log("wrong password").await;
    assert!(!refused.process.logs().contains("secret"));

    builder("right-secret").start().await.purge(json!({ "all": true })).await;
}

#[tokio::test]
async fn with_redis_and_the_origin_both_away_a_page_is_served_only_under_stale_if_cut_off() {
    let site = Site::with(|_, page| page.cache_control("max-age=1, stale-if-error=3600")).await;
    let redis = TestRedis::plain().await;
    let start = async |keys| site.gateway(&format!("{}{NO_STALE_READS}{keys}", redis.toml())).await;
    let gateways = [start("").await, start("stale_if_cut_off = '1ms'").await, start("stale_if_cut_off = '1h'").await];
    for gateway in &gateways {
        warm(gateway, "/kept").await;
        warm(gateway, "/purged").await;
    }
    purge_url(&gateways[2], "/purged").await;
    redis.kill();
    site.origin.stop().await;

    for (gateway, status) in gateways.iter().zip([502, 502, 200]) {
        eventually("its lease ends", async || gateway.metric("levee_purge_log_leased", &[]).await == 0.0).await;
        assert_eq!((gateway.get("/kept").await.status, gateway.get("/purged").await.status), (status, 502));
    }
}
