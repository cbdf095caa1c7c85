//! HTTP/2 origins that go away, refuse or reset streams, or do not speak HTTP/2.

use std::net::SocketAddr;

use h2::Reason;
use levee_tests::{Barrier, MockResponse, Origin, eventually, free_address};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};

use super::frames::{ACK, FrameConnection, GOAWAY, HEADERS, PREFACE, SETTINGS, frame};
use super::message::Content;
use super::mock_origin::{Action, Http2Origin};
use super::site::{Site, Transport};

on_both_transports!(
    after_goaway_open_streams_finish_and_new_ones_use_another_connection,
    a_refused_stream_is_sent_again,
    an_origin_that_refuses_every_stream_gives_502,
    a_write_that_the_origin_resets_is_not_repeated,
    a_response_that_is_reset_midway_is_cut_short_and_not_stored,
);

fn page() -> Action {
    Action::ok(Content::body("page"))
}

async fn after_goaway_open_streams_finish_and_new_ones_use_another_connection(transport: Transport) {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Http2Origin::start(transport, move |request| match request.head.uri.path() {
        "/held" => page().after(&held),
        _ => page(),
    })
    .await;
    let site = Site::start(&origin.upstream()).await;
    let open = site.gateway.post("/held").body("once").spawn();
    origin.wait_for(1).await;

    origin.go_away();
    eventually("requests use a new connection", async || {
        assert_eq!(site.gateway.get("/").await.text(), "page");
        origin.last().connection > 1
    })
    .await;
    barrier.open();
    assert_eq!(open.await.text(), "page");
    assert_eq!(origin.received().iter().filter(|request| request.head.method == "POST").count(), 1);
}

/// Answers the first request of its first connection with a GOAWAY that says that no stream was processed. Later
/// connections are passed on to `origin`.
async fn going_away_once(origin: SocketAddr) -> SocketAddr {
    let address = free_address();
    let listener = TcpListener::bind(address).await.unwrap();
    tokio::spawn(async move {
        let mut first = FrameConnection { stream: Box::new(listener.accept().await.unwrap().0) };
        first.stream.read_exact(&mut [0; PREFACE.len()]).await.unwrap();
        first.send(&[frame(SETTINGS, 0, 0, &[]), frame(SETTINGS, ACK, 0, &[])].concat()).await;
        first.read_until(HEADERS).await.expect("a request arrives");
        first.send(&frame(GOAWAY, 0, 0, &[0; 8])).await;
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut stream, &mut TcpStream::connect(origin).await?).await
            });
        }
    });
    address
}

#[tokio::test]
async fn a_request_that_goaway_leaves_unprocessed_is_sent_again() {
    let origin = Http2Origin::start(Transport::Cleartext, |_| page()).await;
    let site = Site::start(&Transport::Cleartext.upstream(going_away_once(origin.address).await)).await;

    assert_eq!(site.gateway.get("/").await.text(), "page");
    assert_eq!(origin.received().len(), 1);
}

/// The origin has not processed a refused stream (RFC 9113, 8.7).
async fn a_refused_stream_is_sent_again(transport: Transport) {
    let refuse_once = |nth| if nth == 1 { Action::Reset(Reason::REFUSED_STREAM) } else { page() };
    let origin = Http2Origin::start(transport, move |request| refuse_once(request.nth)).await;
    let site = Site::start(&origin.upstream()).await;

    assert_eq!(site.gateway.get("/").await.text(), "page");
    assert_eq!(origin.received().len(), 2);
}

async fn an_origin_that_refuses_every_stream_gives_502(transport: Transport) {
    let origin = Http2Origin::start(transport, |_| Action::Reset(Reason::REFUSED_STREAM)).await;
    let site = Site::start(&origin.upstream()).await;

    assert_eq!(site.gateway.get("/").await.status, 502);
    assert!((1..10).contains(&origin.received().len()), "asked {} times", origin.received().len());
}

async fn a_write_that_the_origin_resets_is_not_repeated(transport: Transport) {
    let fail_once = |nth| if nth == 1 { Action::Reset(Reason::INTERNAL_ERROR) } else { page() };
    let origin = Http2Origin::start(transport, move |request| fail_once(request.nth)).await;
    let site = Site::start(&origin.upstream()).await;

    assert_eq!(site.gateway.post("/").body("order").await.status, 502);
    assert_eq!(origin.received().len(), 1);
    assert_eq!(site.gateway.post("/").body("order").await.text(), "page");
}

async fn a_response_that_is_reset_midway_is_cut_short_and_not_stored(transport: Transport) {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let break_once = move |nth| if nth == 1 { Action::BreakOff(held.clone()) } else { page() };
    let origin = Http2Origin::start(transport, move |request| break_once(request.nth)).await;
    let site = Site::start(&origin.upstream()).await;

    let begun = site.gateway.get("/").send_streaming().await.unwrap();
    assert_eq!(begun.status(), 200);
    barrier.open();
    assert!(begun.bytes().await.is_err());
    assert_eq!(site.gateway.get("/").await.text(), "page");
}

#[tokio::test]
async fn an_origin_that_speaks_only_http1_gives_502() {
    let origin = Origin::start(|_| MockResponse::ok("page")).await;
    let site = Site::start(&Transport::Cleartext.upstream(origin.address)).await;

    assert_eq!(site.gateway.get("/").await.status, 502);
}
