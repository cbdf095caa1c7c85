//! What becomes of a request whose client has gone before the origin answers.

use levee_tests::{Barrier, MockResponse, ReceivedRequest, RequestBuilder, eventually};
use tokio::task::JoinSet;

use super::site::{queued, start};
use crate::site::{every_way, head, send_each, version};

/// Sends the requests. Dropping the result closes their HTTP/1 connections, or resets their HTTP/2 streams.
fn send(requests: impl IntoIterator<Item = RequestBuilder>) -> JoinSet<()> {
    requests.into_iter().map(async |request| drop(request.try_send().await)).collect()
}

#[tokio::test]
async fn uncached_reads_are_cancelled_in_the_queue_and_at_the_origin() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match (request.path(), request.nth) {
            ("/live", _) | ("/private", 1) => MockResponse::ok("live").cache_control("private"),
            _ => MockResponse::ok("never").after(&Barrier::new()),
        };
        let (origin, gateway) = start(way, "max_in_flight = 3\nqueue = 3", handler).await;
        gateway.get("/private").await;
        // Two bypass the cache, and the last is hit-for-miss.
        let reads = || [gateway.get("/pass/a"), gateway.request("HEAD", "/pass/b"), gateway.get("/private")];

        let at_origin = send(reads());
        eventually("three are at the origin", async || origin.total() == 4).await;
        let in_queue = send(reads());
        eventually("three are in the queue", async || queued(&gateway).await == 3).await;

        drop(in_queue);
        eventually("the queue is empty", async || queued(&gateway).await == 0).await;
        drop(at_origin);
        eventually("the origin's connections are closed", async || origin.hang_ups() == 3).await;
        assert_eq!((gateway.get("/live").await.text(), origin.total()), ("live", 5));
    })
    .await;
}

#[tokio::test]
async fn a_read_is_cancelled_when_its_connection_closes_while_the_body_is_silent() {
    every_way(async |way| {
        let handler = |_: &ReceivedRequest| MockResponse::ok("").body_held("first", &Barrier::new(), "never");
        let (origin, gateway) = start(way, "", handler).await;
        let client = gateway.client.begin(&head("GET", "/pass/", "")).await;
        origin.wait_for("/pass/", 1).await;

        drop(client);

        eventually("the origin's connection is closed", async || origin.hang_ups() == 1).await;
    })
    .await;
}

#[tokio::test]
async fn a_write_and_a_fill_go_on_without_their_clients() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| match (&*request.method, request.path()) {
            ("GET", "/written") => MockResponse::cacheable(version(request)),
            _ => MockResponse::cacheable(version(request)).after(&held),
        };
        let (origin, gateway) = start(way, "", handler).await;
        gateway.get("/written").await;
        let write = head("POST", "/written", "Content-Length: 2\r\n") + "{}";
        let clients = send_each(&gateway, [write, head("GET", "/filled", "")]).await;
        eventually("both are at the origin", async || origin.total() == 3).await;

        drop(clients);
        // This read hangs up later, so once it is cancelled the others would have been too.
        let read = send([gateway.get("/pass/")]);
        origin.wait_for("/pass/", 1).await;
        drop(read);
        eventually("the read is cancelled", async || origin.hang_ups() > 0).await;
        barrier.open();

        eventually("the write purges its URL", async || gateway.get("/written").await.text() == "v3").await;
        assert_eq!((gateway.get("/filled").await.text(), origin.hang_ups()), ("v1", 1));
    })
    .await;
}

#[tokio::test]
async fn misses_that_nobody_waits_for_give_their_places_to_live_clients() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.path() {
            "/live" => MockResponse::ok("live"),
            _ => MockResponse::ok("never").after(&Barrier::new()),
        };
        let (origin, gateway) = start(way, "max_in_flight = 2\nqueue = 4", handler).await;
        let misses = send((0..6).map(|n| gateway.get(&format!("/{n}"))));
        eventually("the places and the queue are full", async || origin.total() == 2 && queued(&gateway).await == 4)
            .await;

        drop(misses);

        eventually("the queue is empty", async || queued(&gateway).await == 0).await;
        assert_eq!(gateway.get("/live").await.text(), "live");
    })
    .await;
}

#[tokio::test]
async fn a_write_whose_outcome_is_unknown_purges_its_url() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match (&*request.method, request.nth) {
            ("GET", _) => MockResponse::cacheable(version(request)),
            // The change is made, and the connection ends. A retry finds nothing left to delete.
            (_, 2) => MockResponse::raw(""),
            _ => MockResponse::status(404),
        };
        let (_origin, gateway) = start(way, "", handler).await;

        for (method, target) in [("DELETE", "/a"), ("POST", "/b")] {
            gateway.get(target).await;
            assert!(matches!(gateway.request(method, target).await.status, 404 | 502));
            assert_eq!(gateway.get(target).await.source(), "origin", "{method}");
        }
    })
    .await;
}
