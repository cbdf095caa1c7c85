//! Coalescing across the fleet: many clients on many nodes cause one origin request.

use std::time::{Duration, Instant};

use futures::future::join_all;
use levee_shared::Lock;
use levee_tests::redis::{TestRedis, Topology};
use levee_tests::{Barrier, Cpu, Gateway, eventually};

use super::site::{LONG_TIMEOUT, Site};

/// Sends 300 requests, and holds the origin's response until the gateways have read them all.
async fn stampede(gateways: &[Gateway], barrier: &Barrier, target: &str) -> Vec<String> {
    barrier.close();
    let mut clients = Vec::new();
    for gateway in gateways.iter().cycle().take(300) {
        let mut client = gateway.raw().await;
        client.send(format!("GET {target} HTTP/1.1\r\nHost: levee.test\r\n\r\n")).await;
        clients.push(client);
    }
    for gateway in gateways {
        gateway.get("/sent-later").await;
    }
    barrier.open();
    join_all(clients.iter_mut().map(async |client| client.read(false).await.unwrap().text().to_owned())).await
}

async fn a_cold_key_and_its_expiry_each_cost_one_fetch(kind: Topology) {
    const LIFETIME: Duration = Duration::from_secs(2);
    Cpu::HalfCore.reserve().await;
    let barrier = Barrier::new();
    let held = barrier.clone();
    let site = Site::with(move |request, page| match (request.path(), request.nth) {
        ("/hot", 1) => page.cache_control(format!("max-age={}", LIFETIME.as_secs())),
        ("/hot" | "/cold", _) => page.after(&held),
        _ => page.cache_control("no-store"),
    })
    .await;
    let redis = TestRedis::start(kind).await;
    let gateways: [_; 3] = site.gateways(&(redis.toml() + LONG_TIMEOUT)).await;

    assert_eq!(stampede(&gateways, &barrier, "/cold").await, ["v1"; 300]);
    assert_eq!(site.origin.count("/cold"), 1);

    assert_eq!(gateways[0].get("/hot").await.text(), "v1");
    site.write();
    let busy = gateways.iter().cycle().take(12).map(async |gateway| {
        eventually("the entry is replaced", async || gateway.get("/hot").await.text() == "v2").await;
    });
    barrier.close();
    let (_, pages) = tokio::join!(join_all(busy), async {
        site.origin.wait_for("/hot", 2).await;
        // Every node's copy has expired by now, whatever jitter its lifetime got.
        tokio::time::sleep(LIFETIME / 2).await;
        stampede(&gateways, &barrier, "/hot").await
    });
    assert_eq!(pages, ["v2"; 300]);
    assert_eq!(site.origin.count("/hot"), 2);
}

#[tokio::test]
async fn on_a_single_server_a_cold_key_and_its_expiry_each_cost_one_fetch() {
    a_cold_key_and_its_expiry_each_cost_one_fetch(Topology::Plain).await;
}

#[tokio::test]
async fn on_sentinel_a_cold_key_and_its_expiry_each_cost_one_fetch() {
    a_cold_key_and_its_expiry_each_cost_one_fetch(Topology::Sentinel).await;
}

#[tokio::test]
async fn on_a_cluster_a_cold_key_and_its_expiry_each_cost_one_fetch() {
    a_cold_key_and_its_expiry_each_cost_one_fetch(Topology::Cluster).await;
}

#[tokio::test]
async fn another_node_fetches_when_the_holder_of_the_lock_is_killed() {
    let never = Barrier::new();
    let site = Site::with(move |request, page| if request.nth == 1 { page.after(&never) } else { page }).await;
    let redis = TestRedis::plain().await;
    let [doomed, heir] = site.gateways(&(redis.toml() + LONG_TIMEOUT)).await;
    let _unanswered = tokio::spawn(doomed.get("/a").try_send());
    site.origin.wait_for("/a", 1).await;

    let waiting = heir.get("/a").spawn();
    tokio::time::sleep(Lock::EXPIRY + Duration::from_millis(500)).await;
    assert_eq!(site.origin.count("/a"), 1, "a living holder keeps its lock");

    doomed.process.kill();
    let killed = Instant::now();
    assert_eq!(waiting.await.text(), "v1");
    assert!(killed.elapsed() < 3 * Lock::EXPIRY);
}
