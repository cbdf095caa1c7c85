//! Purges that race with a fetch, with a node that is away, or with a Redis that loses data.

use levee_tests::redis::{Link, Server, TestRedis, Topology};
use levee_tests::{Barrier, MockResponse, Signal, eventually};

use super::site::{NO_STALE_READS, Site, assert_all_serve, entry_keys, purge_url, strict, wait_for_entries, warm};

#[tokio::test]
async fn nobody_who_comes_after_a_purge_gets_the_fetch_that_began_before_it() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let site = Site::with(
        move |request, page| if (request.path(), request.nth) == ("/a", 1) { page.after(&held) } else { page },
    )
    .await;
    let redis = TestRedis::plain().await;
    let [a, b] = site.strict_gateways(&redis).await;
    let early = a.get("/a").spawn();
    site.origin.wait_for("/a", 1).await;

    site.write();
    purge_url(&b, "/a").await;
    let mut joiners = [a.raw().await, b.raw().await];
    for joiner in &mut joiners {
        joiner.send("GET /a HTTP/1.1\r\nHost: levee.test\r\n\r\n").await;
    }
    // These are sent later, so once they are answered the gateways have read the joiners' requests too.
    assert_all_serve([&a, &b], "/other", "v2").await;
    barrier.open();

    assert_eq!(early.await.status, 200);
    for joiner in &mut joiners {
        assert_eq!(joiner.read(false).await.unwrap().text(), "v2");
    }
    assert_all_serve([&a, &b], "/a", "v2").await;
}

#[tokio::test]
async fn a_304_that_comes_after_a_purge_does_not_revive_the_body() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let site = Site::with(move |request, page| match (request.nth, request.header("if-none-match")) {
        (1, _) => page.cache_control("max-age=1").header("etag", "\"1\""),
        (_, Some("\"1\"")) => {
            MockResponse::status(304).cache_control("max-age=3600").header("etag", "\"1\"").after(&held)
        }
        _ => page,
    })
    .await;
    let redis = TestRedis::plain().await;
    let [a, b] = site.strict_gateways(&redis).await;
    a.get("/a").await;
    let mut asked = Vec::new();
    eventually("a revalidation is under way", async || {
        asked.push(a.get("/a").spawn());
        site.origin.count("/a") > 1
    })
    .await;
    assert_eq!(site.origin.last().header("if-none-match"), Some("\"1\""));

    site.write();
    purge_url(&b, "/a").await;
    barrier.open();
    futures::future::join_all(asked).await;
    assert_all_serve([&a, &b], "/a", "v2").await;
}

#[tokio::test]
async fn a_node_that_was_frozen_during_a_purge_does_not_answer_from_before_it() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let [awake, frozen] = site.strict_gateways(&redis).await;
    warm(&frozen, "/a").await;
    let mut client = frozen.raw().await;

    frozen.process.signal(Signal::SIGSTOP);
    site.write();
    purge_url(&awake, "/a").await;
    // The request is waiting when the node wakes, and with Redis dead the node cannot learn of the purge.
    client.send("GET /a HTTP/1.1\r\nHost: levee.test\r\n\r\n").await;
    redis.kill();
    frozen.process.signal(Signal::SIGCONT);
    assert_eq!(client.read(false).await.unwrap().text(), "v2");
}

#[tokio::test]
async fn a_node_that_was_disconnected_during_a_purge_catches_up_and_keeps_the_rest() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let link = Link::to(redis.address()).await;
    let (near, far) = (site.gateway(&strict(&redis)).await, site.gateway(&(link.toml() + NO_STALE_READS)).await);
    warm(&far, "/purged").await;
    warm(&far, "/kept").await;

    link.cut();
    site.write();
    purge_url(&near, "/purged").await;
    assert_eq!(far.get("/purged").await.text(), "v2");

    link.restore();
    assert_eq!(warm(&far, "/purged").await, "v2");
    assert_eq!(warm(&far, "/kept").await, "v1");
}

#[tokio::test]
async fn a_write_that_could_not_purge_does_so_when_redis_is_back() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let link = Link::to(redis.address()).await;
    let (reader, writer) = (site.gateway(&strict(&redis)).await, site.gateway(&link.toml()).await);
    warm(&reader, "/a").await;
    link.cut();
    // Once the breaker is open nothing is sent, so only a retry can deliver the purge.
    writer.process.wait_for_log("Redis did not answer").await;

    site.write();
    let written = writer.post("/a").await;
    assert_eq!((written.status, written.cache_parameter("detail")), (200, Some("purge-pending")));
    assert_eq!(warm(&reader, "/a").await, "v1");

    link.restore();
    eventually("the purge arrives", async || reader.get("/a").await.text() == "v2").await;
}

#[tokio::test]
async fn a_purge_straight_after_a_flush_holds_on_a_node_that_has_not_noticed() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let link = Link::to(redis.address()).await;
    let (near, far) = (site.gateway(&strict(&redis)).await, site.gateway(&(link.toml() + NO_STALE_READS)).await);
    warm(&far, "/a").await;

    link.cut();
    redis.flush().await;
    site.write();
    purge_url(&near, "/a").await;
    assert_all_serve([&far, &near], "/a", "v2").await;
}

#[tokio::test]
async fn a_failover_that_loses_an_acknowledged_purge_brings_nothing_back() {
    let (site, redis) = (Site::start().await, TestRedis::start(Topology::Sentinel).await);
    let [primary, replica] = &redis.servers[..] else { unreachable!() };
    let [first] = site.strict_gateways(&redis).await;
    warm(&first, "/a").await;
    wait_for_entries(&redis, 1).await;
    redis.wait_until_able_to_fail_over().await;
    let entries = async |server: &Server| server.run::<Vec<Vec<u8>>>(&["KEYS", &entry_keys()]).await.len();
    eventually("the replica has the entry", async || entries(replica).await == 1).await;

    primary.run::<()>(&["ACL", "SETUSER", "default", "-psync", "-sync"]).await;
    primary.run::<()>(&["CLIENT", "KILL", "TYPE", "replica"]).await;
    site.write();
    purge_url(&first, "/a").await;
    let records = ["XLEN", "levee:{gateways}:log"];
    assert!(replica.run::<u64>(&records).await < primary.run(&records).await);
    primary.kill();
    redis.wait_for_owner("").await;

    let [second] = site.strict_gateways(&redis).await;
    assert_eq!(warm(&second, "/a").await, "v2");
    assert_eq!(warm(&first, "/a").await, "v2");
}
