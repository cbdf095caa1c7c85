//! The bound on memory holds for bodies outside the tier too: fills, and evicted entries that slow clients still read.

use bytes::Bytes;
use futures::{StreamExt, stream};
use levee_tests::{Cpu, MockResponse, ReceivedRequest, eventually};

use crate::site::{every_way, head};

const MIB: u64 = 1 << 20;
const TIER: u64 = 32 * MIB;
const BODY: u64 = 6 * MIB;
const CLIENTS: u64 = 10 * TIER / BODY;
const PER_RESPONSE: u64 = 256 << 10;

fn large(request: &ReceivedRequest) -> MockResponse {
    let parts = stream::repeat(Bytes::from(vec![7; 1 << 16])).take((BODY >> 16) as usize);
    let response = MockResponse::cacheable("").body_stream(parts);
    if request.header("x-chunked").is_some() { response } else { response.header("Content-Length", BODY.to_string()) }
}

/// Each client asks for a body of its own and reads nothing. With `are_hits`, a HEAD has filled the cache for it.
async fn stalled_clients_stay_within_the_bound(are_hits: bool) {
    Cpu::Core.reserve().await;
    every_way(async |way| {
        let (origin, gateway) = way.route(&format!("[memory]\nsize = '{TIER}'"), large).await;
        // As in the test of the tier itself, the idle process is left out, because a debug build's code is large.
        let idle = gateway.process.resident_bytes();
        let grown = || gateway.process.resident_bytes().saturating_sub(idle);

        let mut clients = Vec::new();
        for n in 0..CLIENTS {
            let target = format!("/{n}");
            if are_hits {
                gateway.request("HEAD", &target).await;
            }
            let lines = if n % 2 == 0 { "" } else { "X-Chunked: 1\r\n" };
            clients.push(gateway.client.begin(&head("GET", &target, lines)).await);
            origin.wait_for(&target, 1).await;
        }
        let in_flight = async || gateway.metric("levee_upstream_in_flight_requests", &[]).await;
        eventually("every response waits for its client", async || in_flight().await == 0.0).await;

        let held = grown();
        assert!(held <= TIER * 13 / 10 + 40 * MIB + CLIENTS * PER_RESPONSE, "it grew by {} MiB", held / MIB);
        let last = clients.last_mut().unwrap().read().await;
        assert_eq!((last.status, last.body.len() as u64), (200, BODY));

        drop(clients);
        eventually("the memory is given back", async || grown() <= TIER * 13 / 10 + 20 * MIB).await;
        let is_stored = async || gateway.get("/afterwards").await.source() == "memory";
        eventually("there is room to store a response again", is_stored).await;
    })
    .await;
}

#[tokio::test]
async fn stalled_clients_of_misses_for_ten_times_the_tiers_size_stay_within_the_bound() {
    stalled_clients_stay_within_the_bound(false).await;
}

#[tokio::test]
async fn stalled_clients_of_hits_for_ten_times_the_tiers_size_stay_within_the_bound() {
    stalled_clients_stay_within_the_bound(true).await;
}
