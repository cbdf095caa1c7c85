//! The purge log and the cache entry that a released gateway left in Redis.

use levee_tests::redis::TestRedis;

use super::load_redis;
use super::site::{PAGES, Site};

const LOG_STATE: &str = "levee:{gateways}:leases";

/// Starts a site that continues the purge log in this fixture.
async fn resume(fixture: &str) -> (TestRedis, Site) {
    let redis = TestRedis::plain().await;
    load_redis(&redis, fixture);
    // The log names the Redis that it was written on. On any other a node starts a new epoch, which ends every entry.
    let info: String = redis.run(&["INFO", "replication"]).await;
    let replid = info.lines().find_map(|line| line.strip_prefix("master_replid:")).unwrap();
    redis.run::<()>(&["HSET", LOG_STATE, "replid", replid]).await;

    let epoch = async || redis.run::<u64>(&["HGET", LOG_STATE, "epoch"]).await;
    let released_epoch = epoch().await;
    let site = Site::start(&redis).await;
    assert_eq!(epoch().await, released_epoch, "the gateway has discarded the released log");
    (redis, site)
}

/// A record that a node cannot decode ends every entry and drops the guard's filter. The pages that stay cached rule
/// that out, and for the purge of everything the guard does.
#[tokio::test]
async fn released_purge_records_end_exactly_what_they_name() {
    let (redis, mut site) = resume("gateway/log.redis").await;
    site.refetched_pages().await;

    for (record, pages, knows_shop_3) in [
        ("purge-1-url", &["/shop/1?page=2"][..], false),
        ("purge-2-group", &["/shop/1", "/shop/1?page=2"], false),
        ("purge-3-write", &["/shop", "/shop/2", "/shop/of/type"], false),
        ("purge-4-guard-ids", &["/shop/1", "/shop/1?page=2"], true),
        ("purge-5-all", &PAGES.map(|(page, _)| page), true),
    ] {
        load_redis(&redis, &format!("gateway/{record}.redis"));
        site.assert_purged(pages).await;
        site.assert_guard_knows_shop_3(knows_shop_3).await;
    }
}

/// The release could store one client's private page for all, so its entries must not be served. The entry is fresh
/// and its stamp is valid: the released gateway fails this test with a hit.
#[tokio::test]
async fn a_released_entry_is_a_miss_and_is_fetched_again() {
    let (_redis, site) = resume("gateway/entry.redis").await;

    let first = site.gateway.get("/shop/1").await;
    assert_eq!((first.status, first.source(), first.text()), (200, "origin", "v1"));
    assert_eq!(first.cache_parameter("fwd"), Some("uri-miss"));

    let second = site.gateway.get("/shop/1").await;
    assert_eq!((second.text(), site.origin.count("/shop/1")), ("v1", 1));
}
