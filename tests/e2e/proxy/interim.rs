//! Interim responses: `103 Early Hints` from the origin, and `100 Continue` for a client that asks before it uploads.

use std::time::{Duration, Instant};

use levee_tests::{HOST, MockResponse, ReceivedRequest};

use crate::site::{both_http1_ways, every_way, head, version};

/// Larger than a body that the gateway asks for by itself.
const LARGE: usize = 100_000;

/// Sends as many hints as `X-Hints` says, and then a cacheable page.
fn hints(request: &ReceivedRequest) -> MockResponse {
    let count: usize = request.header("x-hints").map_or(0, |count| count.parse().unwrap());
    let hints: String = (0..count).map(|n| format!("HTTP/1.1 103 Early Hints\r\nLink: </{n}.css>\r\n\r\n")).collect();
    let head = "HTTP/1.1 200 OK\r\nCache-Control: max-age=3600\r\nContent-Length: 2\r\n\r\n";
    MockResponse::raw_keep_alive(hints + head + &version(request))
}

fn length(request: &ReceivedRequest) -> MockResponse {
    MockResponse::ok(request.body_length.to_string())
}

#[tokio::test]
async fn twelve_early_hints_and_then_the_answer_reach_the_client() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(hints).await;

        for (method, target, lines) in [("GET", "/fill", ""), ("GET", "/bypass", "If-Match: *\r\n"), ("POST", "/", "")]
        {
            let mut client = gateway.client.begin(&head(method, target, &format!("X-Hints: 12\r\n{lines}"))).await;
            for n in 0..12 {
                let hint = client.read().await;
                assert_eq!((hint.status, hint.header("link")), (103, Some(&*format!("</{n}.css>"))), "{target}");
                assert_eq!(hint.header("cache-control"), None, "{target}");
            }
            let answer = client.read().await;
            assert_eq!((answer.text(), answer.header("cache-control")), ("v1", Some("max-age=3600")), "{target}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_write_purges_its_url_after_any_number_of_hints_and_too_many_give_a_logged_502() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(hints).await;

        for (count, status) in [(12, 200), (100, 200), (101, 502)] {
            let target = format!("/{count}");
            assert_eq!(gateway.get(&target).await.text(), "v1");
            let mut write = gateway.client.begin(&head("POST", &target, &format!("X-Hints: {count}\r\n"))).await;
            let mut response = write.read().await;
            while response.status == 103 {
                response = write.read().await;
            }
            assert_eq!((response.status, gateway.get(&target).await.text()), (status, "v3"), "{count} hints");
        }
        gateway.process.wait_for_log("request failed").await;
    })
    .await;
}

#[tokio::test]
async fn an_upload_of_any_size_gets_one_100_even_if_the_origin_sends_none() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(length).await;

        for origin_line in ["", "X-Ignore-Expect: 1\r\n"] {
            for (size, is_chunked) in [(4, false), (LARGE, false), (4, true), (LARGE, true)] {
                let framing =
                    if is_chunked { "Transfer-Encoding: chunked".into() } else { format!("Content-Length: {size}") };
                let lines = format!("Expect: 100-continue\r\n{framing}\r\n{origin_line}");
                let mut client = gateway.client.begin(&head("PUT", "/", &lines)).await;
                assert_eq!(client.read().await.status, 100, "{lines:?}");
                client.send(vec![7; size]);
                if is_chunked {
                    client.finish(&[]);
                }
                assert_eq!(client.read().await.text(), size.to_string(), "{lines:?}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn the_origins_refusal_of_a_large_upload_comes_in_place_of_the_100() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(|_: &ReceivedRequest| MockResponse::status(401).body("log in")).await;
        let lines = format!("Expect: 100-continue\r\nContent-Length: {LARGE}\r\nX-Ignore-Body: 1\r\n");

        let began = Instant::now();
        let mut client = gateway.client.begin(&head("PUT", "/", &lines)).await;
        let mut response = client.read().await;
        // On a starved machine the origin can be silent for so long that the gateway rightly sends its own 100.
        if response.status == 100 && began.elapsed() >= Duration::from_millis(500) {
            response = client.read().await;
        }

        assert_eq!((response.status, response.text()), (401, "log in"));
        assert_eq!(origin.last().header("expect"), Some("100-continue"));
    })
    .await;
}

/// HTTP/1.0 has no interim responses, so its client would take one for the answer (RFC 9110, 15.2).
#[tokio::test]
async fn an_http_1_0_client_gets_no_interim_response() {
    both_http1_ways(async |way| {
        let (_origin, gateway) = way.plain(hints).await;

        for (method, lines, size) in [
            ("PUT", "Expect: 100-continue", 4),
            ("PUT", "Expect: 100-continue", LARGE),
            ("PUT", "X-Hints: 2", 4),
            ("GET", "X-Hints: 2", 0),
        ] {
            let head = format!("{method} / HTTP/1.0\r\nHost: {HOST}\r\n{lines}\r\nContent-Length: {size}\r\n\r\n");
            let mut client = gateway.client.begin(&head).await;
            client.send(vec![7; size]);
            assert_eq!(client.read().await.status, 200, "{head:?}");
        }
    })
    .await;
}
