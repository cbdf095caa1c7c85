//! Trailers to and from an HTTP/1.1 origin.

use bytes::Bytes;
use futures::stream;
use levee_tests::{Barrier, Gateway, HOST, MockResponse, ReceivedRequest};

use super::site::{read_first, start};
use crate::site::{both_http1_ways, every_way, head};

/// A smaller body would be sent on with a `Content-Length`, which leaves no place for trailers.
const LARGE: usize = 100_000;

fn with_trailers(_: &ReceivedRequest) -> MockResponse {
    let response = MockResponse::cacheable("").body_stream(stream::iter([Bytes::from("body")]));
    response.trailer("X-Checksum", "abc").trailer("Levee-Repeat", "30")
}

async fn upload(gateway: &Gateway, trailers: &[(&str, &str)]) {
    let mut client = gateway.client.begin(&head("PUT", "/", "Transfer-Encoding: chunked\r\n")).await;
    client.send(vec![7; LARGE]);
    client.finish(trailers);
    assert_eq!(client.read().await.status, 200);
}

#[tokio::test]
async fn a_requests_trailers_reach_the_origin() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(|_: &ReceivedRequest| MockResponse::ok("")).await;

        upload(&gateway, &[("x-checksum", "abc")]).await;

        let received = origin.last();
        assert_eq!((received.body.len(), received.header("x-checksum")), (LARGE, None));
        assert_eq!(received.trailers.get("x-checksum").expect("the trailer arrives"), "abc");
    })
    .await;
}

/// Some servers merge trailers into the headers.
#[tokio::test]
async fn a_field_that_is_removed_from_a_requests_head_is_removed_from_its_trailers() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(|_: &ReceivedRequest| MockResponse::ok("")).await;

        upload(&gateway, &[("x-checksum", "abc"), ("x-forwarded-for", "192.0.2.1"), ("levee-repeat", "30")]).await;

        assert_eq!(Vec::from_iter(origin.last().trailers.keys()), ["x-checksum"]);
    })
    .await;
}

#[tokio::test]
async fn the_request_after_a_small_body_with_trailers_is_read_from_its_start() {
    both_http1_ways(async |way| {
        let (origin, gateway) = way.plain(|request: &ReceivedRequest| MockResponse::ok(request.body.clone())).await;
        let post = head("POST", "/", "Transfer-Encoding: chunked\r\n") + "4\r\nbody\r\n0\r\nX-A: 1\r\nX-B: 2\r\n\r\n";

        let mut client = gateway.raw().await;
        client.send(post.repeat(2)).await;

        for _ in 0..2 {
            assert_eq!(client.read(false).await.unwrap().text(), "body");
        }
        assert_eq!((origin.total(), origin.last().header("x-a")), (2, None));
    })
    .await;
}

#[tokio::test]
async fn a_responses_trailers_reach_the_client_and_it_is_not_stored() {
    every_way(async |way| {
        let (origin, gateway) = start(way, "", with_trailers).await;

        for (method, target) in [("GET", "/"), ("GET", "/"), ("GET", "/pass/"), ("POST", "/write")] {
            let mut client = gateway.client.begin(&head(method, target, "TE: trailers\r\n")).await;
            assert_eq!(client.read().await.text(), "body");
            assert_eq!(Vec::from_iter(client.trailers.keys()), ["x-checksum"], "{method} {target}");
            assert_eq!(client.trailers["x-checksum"], "abc");
        }
        assert_eq!(origin.count("/"), 2);
    })
    .await;
}

#[tokio::test]
async fn a_growing_fill_that_ends_in_trailers_is_not_stored() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| with_trailers(request).body_held("first", &held, "rest");
        let (_origin, gateway) = way.plain(handler).await;

        let leader = read_first(gateway.get("/"), "first").await;
        barrier.open();

        assert_eq!(leader.text().await.unwrap(), "rest");
        assert_eq!(gateway.get("/").await.source(), "origin");
    })
    .await;
}

#[tokio::test]
async fn an_http_1_0_client_gets_the_body_without_its_trailers() {
    both_http1_ways(async |way| {
        let (_origin, gateway) = start(way, "", with_trailers).await;

        for target in ["/", "/pass/"] {
            let mut client = gateway.raw().await;
            let response = client.round_trip(format!("GET {target} HTTP/1.0\r\nHost: {HOST}\r\n\r\n")).await;
            assert_eq!((response.text(), response.header("transfer-encoding")), ("body", None));
            assert_eq!(client.read_until_closed().await, b"");
        }
    })
    .await;
}
