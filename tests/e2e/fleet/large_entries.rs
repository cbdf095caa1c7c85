//! Large entries in a fleet: many clients cost one read of Redis, and what Redis cannot hold keeps no node waiting.

use std::time::Duration;

use futures::future::join_all;
use levee_tests::redis::TestRedis;
use levee_tests::{Barrier, Cpu, Gateway, MockResponse, Origin, eventually_within};

use super::site::{LONG_TIMEOUT, Site, wait_for_entries};
use crate::site::{Way, head, route, send_each};

const SIZE: usize = 256 << 10;

async fn bytes_sent(redis: &TestRedis) -> usize {
    let stats: String = redis.servers[0].run(&["INFO", "stats"]).await;
    stats.lines().find_map(|line| line.strip_prefix("total_net_output_bytes:")).unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_stampede_on_a_cold_node_reads_the_entry_from_redis_once() {
    Cpu::Core.reserve().await;
    // One after another. Otherwise one way's work could keep another's Redis paused until its node lost the lease.
    for way in [Way::HitLane, Way::Http1Session, Way::Http2] {
        let redis = TestRedis::plain().await;
        let origin = Origin::start(|request| match request.path() {
            "/" => MockResponse::cacheable(vec![7; SIZE]),
            _ => MockResponse::ok(""),
        })
        .await;
        let config = route("/{*rest}", &(redis.toml() + LONG_TIMEOUT));
        let (warm, cold) = tokio::join!(way.builder(&config, &origin).start(), way.builder(&config, &origin).start());
        warm.get("/").await;
        wait_for_entries(&redis, 1).await;
        let before = bytes_sent(&redis).await;

        // Finish every handshake first, so that the pause is far shorter than a lease.
        let mut clients = join_all((0..20).map(|_| cold.connect())).await;
        for client in &mut clients {
            client.round_trip(head("OPTIONS", "/other", "")).await;
        }
        redis.pause();
        join_all(clients.iter_mut().map(|client| client.send(head("GET", "/", "")))).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        redis.resume();

        for mut client in clients {
            assert_eq!(client.read(false).await.unwrap().body.len(), SIZE);
        }
        let reads = (bytes_sent(&redis).await - before) / SIZE;
        assert_eq!((reads, origin.count("/")), (1, 1), "reads and fetches, {way:?}");
    }
}

/// Four nodes get a request for an entry that their Redis has no room for. The first node's fetch begins with `first`,
/// and those of the others get no answer until all four have reached the origin.
async fn assert_fetched_side_by_side(first: impl Fn(MockResponse, &Barrier) -> MockResponse + Send + Sync + 'static) {
    let (all_waiting, all_fetching) = (Barrier::new(), Barrier::new());
    let (waiting, fetching) = (all_waiting.clone(), all_fetching.clone());
    let site = Site::with(move |request, page| match request.nth {
        1 => first(page, &fetching).after(&waiting),
        _ => page.body(vec![7; SIZE]).after(&fetching),
    })
    .await;
    let redis = TestRedis::plain().await;
    // An entry has to fit in one of 32 shards.
    let nodes: [Gateway; 4] = site.gateways(&format!("{}{LONG_TIMEOUT}size = '1MiB'\n", redis.toml())).await;

    let mut clients = Vec::new();
    for node in &nodes {
        clients.extend(send_each(node, [head("GET", "/", "")]).await);
    }
    all_waiting.open();

    // Less than the minute after which a node stops waiting for another's lock.
    eventually_within(Duration::from_secs(30), "all four nodes fetch", async || site.origin.total() == 4).await;
    all_fetching.open();
    for response in join_all(clients.iter_mut().map(|client| client.read(false))).await {
        assert_eq!(response.unwrap().body.len(), SIZE);
    }
}

#[tokio::test]
async fn the_other_nodes_fetch_side_by_side_as_soon_as_a_head_says_that_redis_has_no_room() {
    assert_fetched_side_by_side(|page, barrier| {
        page.header("Content-Length", SIZE.to_string()).body_held(vec![7], barrier, vec![7; SIZE - 1])
    })
    .await;
}

#[tokio::test]
async fn the_other_nodes_fetch_side_by_side_once_a_chunked_body_has_proved_too_large_for_redis() {
    assert_fetched_side_by_side(|page, _| page.body_stream(futures::stream::iter([vec![7; SIZE].into()]))).await;
}
