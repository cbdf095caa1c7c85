//! Large bodies that are read often, which Linux sends from memory files.

use std::fs;

use bytes::Bytes;
use levee_tests::{Gateway, MockResponse, ReceivedRequest, eventually};
use serde_json::json;

use crate::site::{Way, head};

/// The pattern repeats every 251 bytes, so a wrong offset shows.
fn pattern(length: usize) -> Bytes {
    (0..length).map(|at| (at % 251) as u8).collect()
}

fn sized(request: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable(pattern(request.path()[1..].parse().unwrap()))
}

fn files(gateway: &Gateway) -> usize {
    let open = fs::read_dir(format!("/proc/{}/fd", gateway.process.pid())).unwrap().flatten();
    open.filter_map(|fd| fs::read_link(fd.path()).ok()).filter(|to| to.to_string_lossy().contains("levee-body")).count()
}

async fn read_until_in_a_file(gateway: &Gateway, path: &str) {
    let mut client = gateway.raw().await;
    eventually("the body is in a file", async || {
        client.round_trip(head("GET", path, "")).await;
        files(gateway) == 1
    })
    .await;
}

#[tokio::test]
async fn a_body_in_a_file_arrives_whole_in_part_and_to_a_client_that_reads_late() {
    // The second is more than a socket takes at once.
    for length in [64 << 10, 7 << 20] {
        let (origin, gateway) = Way::HitLane.plain(sized).await;
        let (path, body) = (format!("/{length}"), pattern(length));
        read_until_in_a_file(&gateway, &path).await;

        let mut client = gateway.raw().await;
        let part = head("GET", &path, "Range: bytes=1000-50000\r\n");
        client.send([head("GET", &path, ""), head("HEAD", &path, ""), part, head("GET", &path, "")].concat()).await;
        for (is_head, expected) in [(false, &body[..]), (true, &[]), (false, &body[1000..=50000]), (false, &body)] {
            let response = client.read(is_head).await.unwrap();
            assert!(response.source() == "memory" && response.body == expected, "{} bytes differ", expected.len());
        }
        assert_eq!(origin.total(), 1);
    }
}

#[tokio::test]
async fn a_purged_body_is_not_served_from_its_file_and_the_next_entry_closes_that_file() {
    let (origin, gateway) = Way::HitLane.plain(sized).await;
    read_until_in_a_file(&gateway, "/40000").await;

    gateway.purge(json!({ "all": true })).await;
    gateway.raw().await.round_trip(head("GET", "/40000", "")).await;

    assert_eq!(origin.total(), 2);
    eventually("the file is closed", async || {
        gateway.metric("levee_memory_entries", &[]).await == 1.0 && files(&gateway) == 0
    })
    .await;
}
