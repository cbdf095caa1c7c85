//! How streams and connections end: in a shutdown, at a timeout, and after a reset.

use std::time::{Duration, Instant};

use levee_tests::{Barrier, MockResponse, Origin, Signal};
use tokio::time::sleep;

use super::frames::{
    DATA, END_HEADERS, FrameConnection, HEADERS, PING, RST_STREAM, SETTINGS, WINDOW_UPDATE, cancellation, frame,
    header_block, request,
};
use super::site::{Site, Transport};

on_both_transports!(
    a_shutdown_lets_a_slow_client_read_its_whole_download,
    a_small_body_is_sent_for_as_long_as_the_client_keeps_opening_its_window,
    a_client_that_never_opens_its_window_is_closed_at_the_send_timeout,
    a_stream_that_was_reset_gets_no_interim_response,
    a_refused_upload_is_reset_only_after_a_pause,
);

/// Asks for a cached body of this length, with this initial window for the stream.
async fn ask(transport: Transport, client: &str, length: usize, window: u32) -> (Site, FrameConnection) {
    const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
    let origin = Origin::start(move |_| MockResponse::cacheable(vec![b'a'; length])).await;
    let site = Site::start(&format!("[client]\n{client}\n{}", origin.upstream())).await;
    assert_eq!(site.client(transport).await.get("/").await.content.body.len(), length);
    let mut connection = FrameConnection::open(&site, transport).await;
    connection.send(&frame(SETTINGS, 0, 0, &[&INITIAL_WINDOW_SIZE[..], &window.to_be_bytes()].concat())).await;
    connection.send(&frame(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes())).await;
    connection.send(&request(0, &header_block(transport, "GET", "/"))).await;
    connection.read_until(HEADERS).await.expect("the response begins");
    (site, connection)
}

async fn a_shutdown_lets_a_slow_client_read_its_whole_download(transport: Transport) {
    // It fits in the kernel's buffers, so the gateway has nothing left to send.
    const LENGTH: usize = 512 << 10;
    let (site, mut connection) = ask(transport, "", LENGTH, 1 << 30).await;
    site.gateway.process.signal(Signal::SIGTERM);
    for _ in 0..15 {
        sleep(Duration::from_millis(200)).await;
        connection.send(&frame(WINDOW_UPDATE, 0, 0, &1_u32.to_be_bytes())).await;
    }

    let mut received = 0;
    while let Some(data) = connection.read_until(DATA).await {
        received += data.len();
    }
    assert_eq!(received, LENGTH);
    drop(connection);
    assert!(site.gateway.process.exit().await.success());
}

async fn a_small_body_is_sent_for_as_long_as_the_client_keeps_opening_its_window(transport: Transport) {
    let (_site, mut connection) = ask(transport, "idle_timeout = '1s'\nsend_timeout = '3s'", 30, 0).await;
    for _ in 0..30 {
        sleep(Duration::from_millis(200)).await;
        connection.send(&frame(WINDOW_UPDATE, 0, 1, &1_u32.to_be_bytes())).await;
        assert_eq!(connection.read_until(DATA).await.as_deref(), Some(&b"a"[..]));
    }
}

async fn a_client_that_never_opens_its_window_is_closed_at_the_send_timeout(transport: Transport) {
    let (_site, mut connection) = ask(transport, "idle_timeout = '10m'\nsend_timeout = '1s'", 30, 0).await;
    assert_eq!(connection.read_until(DATA).await, None);
}

async fn a_stream_that_was_reset_gets_no_interim_response(transport: Transport) {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let response = "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n";
    let origin = Origin::start(move |_| MockResponse::raw(response).after(&held)).await;
    let site = Site::start(&origin.upstream()).await;
    let mut connection = FrameConnection::open(&site, transport).await;
    connection.send(&request(0, &header_block(transport, "DELETE", "/"))).await;
    origin.wait_for("/", 1).await;
    connection.send(&[cancellation(0), frame(PING, 0, 0, &[0; 8])].concat()).await;
    connection.read_until(PING).await.expect("the gateway has read the reset");

    barrier.open();
    levee_tests::eventually("the request has ended", async || {
        site.gateway.metric("levee_responses_total", &["class=\"2xx\""]).await == 1.0
    })
    .await;
    site.gateway.process.signal(Signal::SIGTERM);
    assert_eq!(connection.read_until(HEADERS).await, None);
}

/// Some clients lose a response that is followed at once by a reset.
async fn a_refused_upload_is_reset_only_after_a_pause(transport: Transport) {
    let origin = Origin::start(|_| MockResponse::ok("")).await;
    let site = Site::start(&format!("max_body_size = '1KiB'\n{}", origin.upstream())).await;
    let mut connection = FrameConnection::open(&site, transport).await;
    let block = [&header_block(transport, "POST", "/")[..], b"\0\x0econtent-length\x0599999"].concat();
    let began = Instant::now();
    connection.send(&frame(HEADERS, END_HEADERS, 1, &block)).await;
    assert!(connection.read_until(DATA).await.is_some() && connection.read_until(RST_STREAM).await.is_some());
    assert!(began.elapsed() > Duration::from_millis(500) && origin.total() == 0);
}
