//! The stated limits on what a client sends and how long it takes.

use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use levee_tests::{Gateway, MockResponse, ReceivedRequest, free_address, with_timeout};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use crate::site::{both_http1_ways, head, route};

fn page(_: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable("page")
}

#[tokio::test]
async fn a_head_at_the_limits_is_served_and_one_past_them_is_refused() {
    both_http1_ways(async |way| {
        let (origin, gateway) = way.plain(page).await;
        gateway.get("/").await;
        let with_url = |size: usize| head("GET", &format!("/{}", "u".repeat(size - 1)), "");
        let padded = |padding: usize| head("GET", "/", &format!("Cookie: {}\r\n", "c".repeat(padding)));
        let with_size = |size: usize| padded(size - padded(0).len());

        for (request, status) in [
            (with_url(8 * 1024), 200),
            (with_url(8 * 1024 + 1), 414),
            (with_url(100_000), 414),
            (with_size(32 * 1024), 200),
            (with_size(32 * 1024 + 1), 431),
            (with_size(2_000_000), 431),
            (head("GET", "/", &"A: b\r\n".repeat(90)), 200),
            (head("GET", "/", &"A: b\r\n".repeat(2000)), 431),
        ] {
            assert_eq!(
                gateway.raw().await.round_trip(&request).await.status,
                status,
                "a head of {} bytes",
                request.len()
            );
        }
        assert_eq!(origin.total(), 2);
    })
    .await;
}

#[tokio::test]
async fn a_body_past_the_limit_gets_413_whether_counted_or_chunked() {
    both_http1_ways(async |way| {
        let config =
            route("/{*rest}", "") + &route("/upload", "max_body_size = '2KiB'\n[client]\nmax_body_size = '1KiB'");
        let (origin, gateway) = way.config(&config, page).await;
        let counted =
            |path, size: usize| head("POST", path, &format!("Content-Length: {size}\r\n")) + &"b".repeat(size);
        let chunked = |path, size: usize| {
            head("POST", path, "Transfer-Encoding: chunked\r\n") + &"1\r\nb\r\n".repeat(size) + "0\r\n\r\n"
        };

        for (path, size, status) in [("/", 1024, 200), ("/", 1025, 413), ("/upload", 2048, 200), ("/upload", 2049, 413)]
        {
            for request in [counted(path, size), chunked(path, size)] {
                assert_eq!(gateway.raw().await.round_trip(request).await.status, status, "{size} bytes to {path}");
            }
        }
        // A client that asks first is spared the upload, and one that does not still gets to read the refusal.
        let asking = head("POST", "/", "Expect: 100-continue\r\nContent-Length: 1000000\r\n");
        assert_eq!(gateway.raw().await.round_trip(asking).await.status, 413);
        assert_eq!(gateway.post("/").body(vec![0; 4 << 20]).await.status, 413);
        assert_eq!(origin.total(), 4);
    })
    .await;
}

#[tokio::test]
async fn a_head_that_trickles_is_cut_off_however_often_a_line_comes() {
    both_http1_ways(async |way| {
        let (_origin, gateway) = way.route("[client]\nheader_timeout = '1s'\nidle_timeout = '1h'", page).await;
        let (mut silent, mut trickling) = (gateway.raw().await, gateway.raw().await);
        trickling.round_trip(head("GET", "/", "")).await;

        trickling.send("GET / HTTP/1.1\r\n").await;
        while tokio::time::timeout(Duration::from_millis(200), trickling.stream.fill_buf()).await.is_err() {
            trickling.send("X-Slow: 1\r\n").await;
        }
        assert_eq!(trickling.read(false).await.unwrap().status, 408);

        let said = silent.read_until_closed().await;
        assert!(said.is_empty() || said.starts_with(b"HTTP/1.1 408"), "{}", said.escape_ascii());
    })
    .await;
}

#[tokio::test]
async fn an_idle_connection_is_closed_at_its_own_timeout_and_not_at_the_heads() {
    both_http1_ways(async |way| {
        let (_origin, gateway) = way.route("[client]\nheader_timeout = '2s'\nidle_timeout = '6s'", page).await;
        let mut client = gateway.raw().await;
        client.round_trip(head("GET", "/", "")).await;
        client.round_trip(head("GET", "/", "")).await;

        assert!(
            tokio::time::timeout(Duration::from_secs(3), client.stream.fill_buf()).await.is_err(),
            "closed too soon"
        );
        assert_eq!(client.read_until_closed().await, b"");
    })
    .await;
}

#[tokio::test]
async fn an_upload_that_stalls_gets_408_and_never_reaches_the_origin_whole() {
    both_http1_ways(async |way| {
        let (origin, gateway) = way.route("[client]\nbody_timeout = '1s'", page).await;
        let mut client = gateway.raw().await;

        assert_eq!(client.round_trip(head("POST", "/", "Content-Length: 10\r\n") + "half").await.status, 408);
        assert_eq!((client.read_until_closed().await, origin.total()), (Vec::new(), 0));
    })
    .await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_dropped_from_a_hit_and_from_a_stream() {
    both_http1_ways(async |way| {
        let handler = |request: &ReceivedRequest| match request.path() {
            "/stored" => MockResponse::cacheable(vec![7; 4 << 20]),
            _ => MockResponse::ok("").body_stream(stream::repeat(Bytes::from(vec![7; 1 << 16]))),
        };
        let (_origin, gateway) = way.route("[client]\nsend_timeout = '2s'", handler).await;
        gateway.get("/stored").await;

        for requests in [head("GET", "/stored", "").repeat(20), head("GET", "/endless", "")] {
            let mut client = gateway.raw().await;
            client.send(requests).await;
            // Only a write can find out that the other side has closed, without reading what it sent.
            let probing = async {
                while client.stream.write_all(b"\r\n").await.is_ok() {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            };
            with_timeout("the gateway hangs up", probing).await;
        }
    })
    .await;
}

#[tokio::test]
async fn an_upload_that_the_origin_answers_early_is_still_cut_off_at_the_limit() {
    let origin = tokio::net::TcpListener::bind(free_address()).await.unwrap();
    let upstream = format!("[upstreams.origin]\nservers = ['{}']\n", origin.local_addr().unwrap());
    let gateway = Gateway::start(&(route("/{*rest}", "max_body_size = '1KiB'") + &upstream)).await;
    let mut client = gateway.raw().await;

    client.send(head("POST", "/", "Transfer-Encoding: chunked\r\n") + "1\r\nb\r\n").await;
    let (mut at_origin, _) = with_timeout("the origin is asked", origin.accept()).await.unwrap();
    at_origin.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\ngo\r\n").await.unwrap();
    assert_eq!(client.read(true).await.unwrap().status, 200);
    client.send(format!("800\r\n{}\r\n", "Z".repeat(0x800))).await;

    let mut received = Vec::new();
    with_timeout("the gateway hangs up", at_origin.read_to_end(&mut received)).await.ok();
    assert!(received.iter().filter(|&&byte| byte == b'Z').count() <= 1024);
}
