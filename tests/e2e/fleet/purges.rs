//! Every way to purge reaches every node and both tiers.

use futures::{StreamExt, stream};
use levee_tests::redis::TestRedis;
use levee_tests::{Cpu, Gateway, MockResponse, eventually};
use serde_json::json;

use super::site::{Site, assert_all_serve, purge_url, strict, wait_for_entries, warm};

const LOG: &str = "levee:{gateways}:log";

#[tokio::test]
async fn a_group_is_purged_whichever_header_named_it_and_nothing_else_is() {
    let site = Site::with(|request, page| match request.path() {
        "/standard" => page.header("cache-groups", "\"other\", \"news\""),
        "/fastly" => page.header("surrogate-key", "other news"),
        "/cloudflare" => page.header("cache-tag", "other,news"),
        _ => page.header("cache-groups", "\"other\""),
    })
    .await;
    let redis = TestRedis::plain().await;
    let [a, b] = site.strict_gateways(&redis).await;
    for target in ["/standard", "/fastly", "/cloudflare", "/unrelated"] {
        warm(&a, target).await;
        warm(&b, target).await;
    }

    site.write();
    a.purge(json!({ "groups": ["news"] })).await;
    for target in ["/standard", "/fastly", "/cloudflare"] {
        assert_all_serve([&b, &a], target, "v2").await;
    }
    assert_all_serve([&b, &a], "/unrelated", "v1").await;

    a.purge(json!({ "all": true })).await;
    assert_all_serve([&b, &a], "/unrelated", "v2").await;
}

#[tokio::test]
async fn a_write_through_one_node_purges_its_url_and_its_groups_on_all() {
    let site = Site::with(|request, page| match (request.method.as_str(), request.path()) {
        ("PUT", _) => MockResponse::status(204).header("cache-group-invalidation", "\"lists\""),
        (_, "/list") => page.header("cache-groups", "\"lists\""),
        _ => page,
    })
    .await;
    let redis = TestRedis::plain().await;
    let [a, b] = site.strict_gateways(&redis).await;
    warm(&b, "/item").await;
    warm(&b, "/list").await;

    site.write();
    assert_eq!(a.request("PUT", "/item").await.status, 204);
    assert_all_serve([&b], "/item", "v2").await;
    assert_all_serve([&b], "/list", "v2").await;
}

#[tokio::test]
async fn a_url_with_a_query_loses_all_its_variants_in_both_tiers() {
    let site = Site::with(|_, page| page.header("vary", "accept-language")).await;
    let redis = TestRedis::plain().await;
    let [in_memory, from_redis] = site.strict_gateways(&redis).await;
    let ask = async |gateway: &Gateway, language| gateway.get("/a?b=1").header("accept-language", language).await;
    for language in ["de", "fr"] {
        eventually("the variant is in memory", async || ask(&in_memory, language).await.source() == "memory").await;
    }
    wait_for_entries(&redis, 3).await;

    site.write();
    purge_url(&in_memory, "/a?b=1").await;
    assert_eq!(ask(&in_memory, "de").await.text(), "v2");
    assert_eq!(ask(&from_redis, "fr").await.text(), "v2");
    assert_eq!(ask(&in_memory, "fr").await.text(), "v2");
}

#[tokio::test]
async fn a_node_that_starts_after_a_purge_takes_only_valid_entries_from_redis() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let [first] = site.strict_gateways(&redis).await;
    warm(&first, "/purged").await;
    warm(&first, "/kept").await;
    wait_for_entries(&redis, 2).await;
    site.write();
    purge_url(&first, "/purged").await;

    let [late] = site.strict_gateways(&redis).await;
    assert_eq!(late.get("/purged").await.text(), "v2");
    let kept = late.get("/kept").await;
    assert_eq!((kept.text(), kept.source()), ("v1", "redis"));
}

#[tokio::test]
async fn a_purged_entry_is_not_served_stale_even_on_error() {
    let site = Site::with(|request, page| match request.nth {
        1 => page.cache_control("max-age=1, stale-while-revalidate=3600, stale-if-error=3600"),
        _ => MockResponse::status(500),
    })
    .await;
    let redis = TestRedis::plain().await;
    let [a, b] = site.strict_gateways(&redis).await;
    assert_eq!(a.get("/a").await.text(), "v1");
    eventually("the stale entry is served while its refresh fails", async || {
        b.get("/a").await.text() == "v1" && site.origin.count("/a") > 1
    })
    .await;

    purge_url(&a, "/a").await;
    assert_eq!((a.get("/a").await.status, b.get("/a").await.status), (500, 500));
}

#[tokio::test]
async fn a_hot_entry_outlives_the_trimming_of_the_log() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let gateway = site.gateway(&format!("{}log_length = 100\n", strict(&redis))).await;
    warm(&gateway, "/hot").await;
    site.write();
    for round in 0..100 {
        let groups: Vec<_> = (0..100).map(|group| format!("{round}-{group}")).collect();
        gateway.purge(json!({ "groups": groups })).await;
        assert_eq!(warm(&gateway, "/hot").await, "v1");
    }
    assert!(redis.run::<usize>(&["XLEN", LOG]).await < 200);
}

#[tokio::test]
async fn a_large_group_is_purged_by_one_record_that_touches_no_entry() {
    const MEMBERS: usize = 1000;
    Cpu::Core.reserve().await;
    let site = Site::with(|_, page| page.header("cache-groups", "\"large\"")).await;
    let redis = TestRedis::plain().await;
    let [gateway] = site.strict_gateways(&redis).await;
    let read_all = async |page| {
        let gateway = &gateway;
        let read = |member| async move { assert_all_serve([gateway], &format!("/{member}"), page).await };
        stream::iter(0..MEMBERS).for_each_concurrent(16, read).await;
    };
    read_all("v1").await;
    wait_for_entries(&redis, MEMBERS).await;
    let records: usize = redis.run(&["XLEN", LOG]).await;

    site.write();
    gateway.purge(json!({ "groups": ["large"] })).await;
    assert_eq!(redis.run::<usize>(&["XLEN", LOG]).await, records + 1);
    wait_for_entries(&redis, MEMBERS).await;
    read_all("v2").await;
}

#[tokio::test]
async fn two_prefixes_on_one_redis_share_neither_entries_nor_purges() {
    let (ours, theirs, redis) = (Site::start().await, Site::start().await, TestRedis::plain().await);
    let our_gateway = ours.gateway(&format!("{}prefix = \"ours:\"\n", strict(&redis))).await;
    let their_gateway = theirs.gateway(&format!("{}prefix = \"theirs:\"\n", strict(&redis))).await;
    warm(&our_gateway, "/a").await;
    wait_for_entries(&redis, 1).await;

    ours.write();
    theirs.write();
    assert_eq!(warm(&their_gateway, "/a").await, "v2");
    their_gateway.purge(json!({ "all": true })).await;
    assert_eq!(warm(&our_gateway, "/a").await, "v1");
    let keys = redis.keys("*").await;
    assert!(keys.iter().all(|key| key.starts_with("ours:") || key.starts_with("theirs:")), "{keys:?}");
}
