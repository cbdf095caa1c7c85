//! How a request's body reaches the origin, and that a stalled one holds up nothing else.

use std::time::Duration;

use bytes::Bytes;
use levee_tests::{Barrier, Exchange, Gateway, MockResponse, Origin, ReceivedRequest, eventually};

use super::site::start;
use crate::site::{Way, every_way, head};

const CHUNKED: &str = "Transfer-Encoding: chunked\r\n";
/// More than the sockets between the client and the origin can hold.
const HUGE: usize = 30_000_000;

fn echo(request: &ReceivedRequest) -> MockResponse {
    MockResponse::ok(request.body.clone())
}

/// Begins a huge upload that the origin does not read.
async fn stalled_upload(gateway: &Gateway, origin: &Origin, target: &str, framing: &str) -> Exchange {
    let mut upload = gateway.client.begin(&head("PUT", target, &format!("X-Ignore-Body: 1\r\n{framing}"))).await;
    let part = Bytes::from(vec![7; HUGE / 100]);
    (0..100).for_each(|_| upload.send(part.clone()));
    origin.wait_for(target, 1).await;
    // Nothing shows when the buffers are full. If this is too short, the test is only easier to pass.
    tokio::time::sleep(Duration::from_secs(1)).await;
    upload
}

#[tokio::test]
async fn a_413_reaches_the_client_though_the_origin_has_stopped_reading_the_upload() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| match request.path() {
            "/next" => MockResponse::ok("next"),
            _ => MockResponse::status(413).body("too large").after(&held),
        };
        let (origin, gateway) = start(way, "", handler).await;
        let counted = format!("Content-Length: {HUGE}\r\n");

        let uploads = tokio::join!(
            stalled_upload(&gateway, &origin, "/counted", &counted),
            stalled_upload(&gateway, &origin, "/chunked", CHUNKED)
        );
        barrier.open();

        for mut upload in [uploads.0, uploads.1] {
            let response = upload.read().await;
            assert_eq!((response.status, response.text()), (413, "too large"));
        }
        // The origin would never answer on a connection whose upload is unfinished.
        assert_eq!(gateway.get("/next").await.text(), "next");
    })
    .await;
}

#[tokio::test]
async fn a_connection_whose_upload_was_answered_before_its_end_is_not_reused() {
    every_way(async |way| {
        let (origin, gateway) = start(way, "", |_: &ReceivedRequest| MockResponse::ok("early")).await;
        let mut upload =
            gateway.client.begin(&head("PUT", "/", "X-Ignore-Body: 1\r\nContent-Length: 200000\r\n")).await;
        upload.send(vec![7; 100_000]);
        assert_eq!(upload.read().await.text(), "early");

        // Each of the gateway's two threads takes one of these.
        for _ in 0..2 {
            assert_eq!(gateway.client.separate().get("/").await.status, 200);
            assert_ne!(origin.last().connection, 1);
        }
    })
    .await;
}

#[tokio::test]
async fn a_stalled_upload_does_not_hold_up_a_post_on_the_same_http2_connection() {
    let handler = |request: &ReceivedRequest| match request.path() {
        "/stalled" => MockResponse::ok("").after(&Barrier::new()),
        _ => echo(request),
    };
    let (origin, gateway) = start(Way::Http2, "", handler).await;
    let upload = stalled_upload(&gateway, &origin, "/stalled", CHUNKED).await;

    for size in [5, 300_000] {
        let mut post = upload.beside(&head("POST", "/", &format!("Content-Length: {size}\r\n")));
        post.send(vec![7; size]);
        assert_eq!(post.read().await.body.len(), size);
    }
}

#[tokio::test]
async fn http2_uploads_may_each_send_256_kib_in_one_round_trip() {
    const WINDOW: usize = 256 << 10;
    let (_origin, gateway) = Way::Http2.plain(echo).await;
    let mut first = gateway.client.begin(&head("PUT", "/", CHUNKED)).await;
    let mut second = first.beside(&head("PUT", "/", CHUNKED));

    eventually("both windows are open", async || {
        [first.send_window(WINDOW), second.send_window(WINDOW)] == [WINDOW; 2]
    })
    .await;
}

/// WSGI and FastCGI applications read no body unless it has a length.
#[tokio::test]
async fn a_small_body_of_unknown_length_reaches_the_origin_with_its_length() {
    every_way(async |way| {
        let (origin, gateway) = start(way, "", echo).await;
        let large = "b".repeat(30_000);

        for (method, target) in [("POST", "/"), ("PUT", "/pass/"), ("PATCH", "/"), ("DELETE", "/")] {
            for parts in [&["a=1", "&b=2"][..], &[&*large, &*large]] {
                let mut client = gateway.client.begin(&head(method, target, CHUNKED)).await;
                parts.iter().for_each(|&part| client.send(part.to_owned()));
                client.finish(&[]);

                assert!(client.read().await.text() == parts.concat());
                let (received, length) = (origin.last(), parts.concat().len().to_string());
                let framing = (received.header("content-length"), received.header("transfer-encoding"));
                assert_eq!(framing, (Some(&*length), None), "{method}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn an_empty_write_reaches_the_origin_with_a_length_of_zero() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(echo).await;
        // Over HTTP/2 a request can also end with its head, and then states no length.
        let framings = if way == Way::Http2 { &["", CHUNKED][..] } else { &[CHUNKED] };

        for method in ["POST", "PUT", "PATCH"] {
            for &framing in framings {
                let mut client = gateway.client.begin(&head(method, "/", framing)).await;
                if framing == CHUNKED {
                    client.finish(&[]);
                }
                assert_eq!(client.read().await.status, 200);
                let received = origin.last();
                let sent = (received.header("content-length"), received.header("transfer-encoding"));
                assert_eq!(sent, (Some("0"), None), "{method} {framing:?}");
            }
        }
    })
    .await;
}
