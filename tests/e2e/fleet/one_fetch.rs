//! However many clients ask however many nodes, the origin is asked once.

use std::time::{Duration, Instant};

use futures::future::join_all;
use levee_shared::Lock;
use levee_tests::redis::{Kind, TestRedis};
use levee_tests::{Cpu, Gate, Gateway, eventually};

use super::site::{PATIENT, Site};

/// Sends 300 requests, and lets the origin answer only when all are with the gateways.
async fn stampede(gateways: &[Gateway], gate: &Gate, target: &str) -> Vec<String> {
    gate.close();
    let mut clients = Vec::new();
    for gateway in gateways.iter().cycle().take(300) {
        let mut client = gateway.raw().await;
        client.send(format!("GET {target} HTTP/1.1\r\nHost: levee.test\r\n\r\n")).await;
        clients.push(client);
    }
    for gateway in gateways {
        gateway.get("/sent-later").await;
    }
    gate.open();
    join_all(clients.iter_mut().map(async |client| client.read(false).await.unwrap().text().to_owned())).await
}

async fn a_cold_key_and_its_expiry_each_cost_one_fetch(kind: Kind) {
    const LIFETIME: Duration = Duration::from_secs(2);
    Cpu::HalfCore.reserve().await;
    let gate = Gate::new();
    let held = gate.clone();
    let site = Site::with(move |request, page| match (request.path(), request.nth) {
        ("/hot", 1) => page.cache_control(format!("max-age={}", LIFETIME.as_secs())),
        ("/hot" | "/cold", _) => page.after(&held),
        _ => page.cache_control("no-store"),
    })
    .await;
    let redis = TestRedis::start(kind).await;
    let gateways: [_; 3] = site.gateways(&(redis.toml() + PATIENT)).await;

    assert_eq!(stampede(&gateways, &gate, "/cold").await, ["v1"; 300]);
    assert_eq!(site.origin.count("/cold"), 1);

    assert_eq!(gateways[0].get("/hot").await.text(), "v1");
    site.write();
    let busy = gateways.iter().cycle().take(12).map(async |gateway| {
        eventually("the entry is replaced", async || gateway.get("/hot").await.text() == "v2").await;
    });
    gate.close();
    let (_, pages) = tokio::join!(join_all(busy), async {
        site.origin.wait_for("/hot", 2).await;
        // Every node's copy has run out by now, whatever share was taken off its lifetime.
        tokio::time::sleep(LIFETIME / 2).await;
        stampede(&gateways, &gate, "/hot").await
    });
    assert_eq!(pages, ["v2"; 300]);
    assert_eq!(site.origin.count("/hot"), 2);
}

#[tokio::test]
async fn on_a_single_server_a_cold_key_and_its_expiry_each_cost_one_fetch() {
    a_cold_key_and_its_expiry_each_cost_one_fetch(Kind::Plain).await;
}

#[tokio::test]
async fn on_sentinel_a_cold_key_and_its_expiry_each_cost_one_fetch() {
    a_cold_key_and_its_expiry_each_cost_one_fetch(Kind::Sentinel).await;
}

#[tokio::test]
async fn on_a_cluster_a_cold_key_and_its_expiry_each_cost_one_fetch() {
    a_cold_key_and_its_expiry_each_cost_one_fetch(Kind::Cluster).await;
}

#[tokio::test]
async fn another_node_fetches_when_the_holder_of_the_lock_is_killed() {
    let never = Gate::new();
    let site = Site::with(move |request, page| if request.nth == 1 { page.after(&never) } else { page }).await;
    let redis = TestRedis::plain().await;
    let [doomed, heir] = site.gateways(&(redis.toml() + PATIENT)).await;
    let _unanswered = tokio::spawn(doomed.get("/a").attempt());
    site.origin.wait_for("/a", 1).await;

    let waiting = heir.get("/a").spawn();
    tokio::time::sleep(Lock::EXPIRY + Duration::from_millis(500)).await;
    assert_eq!(site.origin.count("/a"), 1, "a living holder keeps its lock");

    doomed.process.kill();
    let killed = Instant::now();
    assert_eq!(waiting.await.text(), "v1");
    assert!(killed.elapsed() < 3 * Lock::EXPIRY);
}
