//! A plain listener speaks HTTP/2 to a client that opens with its preface, and HTTP/1 to every other.

use std::time::Duration;

use futures::future::join_all;
use http::Request;
use levee_tests::{Barrier, MockResponse, Origin};

use super::frames::{FrameConnection, HEADERS, PREFACE, SETTINGS, frame, header_block, request};
use super::message::Content;
use super::site::Transport::{Cleartext, Tls};
use super::site::{Http2Client, Site};
use crate::site::{head, version};

/// Lets the gateway read what was sent so far on its own. If it is too busy for that, the test is only weaker.
async fn pause() {
    tokio::time::sleep(Duration::from_millis(50)).await;
}

#[tokio::test]
async fn both_protocols_share_a_listener_and_its_entries() {
    let origin = Origin::start(|request| MockResponse::cacheable(version(request))).await;
    let site = Site::start(&origin.upstream()).await;
    let client = site.client(Cleartext).await;

    assert_eq!(client.get("/a").await.content.body, "v1");
    assert_eq!(site.gateway.get("/a").await.source(), "memory");
    assert_eq!(site.gateway.get("/b").await.source(), "origin");
    assert_eq!(client.get("/b").await.content.body, "v1");
    assert_eq!(origin.total(), 2);
}

#[tokio::test]
async fn a_client_cannot_claim_https_without_tls() {
    let origin =
        Origin::start(|request| MockResponse::cacheable(request.header("x-forwarded-proto").unwrap().to_owned())).await;
    let site = Site::start(&origin.upstream()).await;
    let claiming = Http2Client::handshake(site.connect(Cleartext).await, "https").await;

    assert_eq!(claiming.get("/").await.content.body, "http");
    assert_eq!(site.client(Tls).await.get("/").await.content.body, "https");
}

#[tokio::test]
async fn uploads_on_one_connection_run_side_by_side() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |request| MockResponse::ok(request.body.clone()).after(&held)).await;
    let site = Site::start(&origin.upstream()).await;
    let client = site.client(Cleartext).await;

    let uploads = (0..10).map(async |byte| {
        let upload = Content::body(vec![byte; 300_000]);
        assert!(client.send(Request::post("/"), upload.clone()).await.content == upload);
    });
    tokio::join!(join_all(uploads), async {
        origin.wait_for("/", 10).await;
        barrier.open();
    });
}

#[tokio::test]
async fn a_preface_may_arrive_in_pieces() {
    let origin = Origin::start(|_| MockResponse::ok("")).await;
    let site = Site::start(&origin.upstream()).await;
    let mut connection = FrameConnection { stream: site.connect(Cleartext).await };
    // The third piece ends with an empty line, as a whole HTTP/1 head would.
    for piece in [&PREFACE[..1], &PREFACE[1..4], &PREFACE[4..18], &PREFACE[18..]] {
        connection.send(piece).await;
        pause().await;
    }
    connection.send(&[frame(SETTINGS, 0, 0, &[]), request(0, &header_block(Cleartext, "GET", "/"))].concat()).await;

    assert!(connection.read_until(HEADERS).await.is_some());
    assert_eq!(origin.count("/"), 1);
}

#[tokio::test]
async fn a_request_that_only_begins_like_the_preface_is_http1() {
    let origin = Origin::start(|request| MockResponse::ok(request.method.clone())).await;
    let site = Site::start(&origin.upstream()).await;
    let mut connection = site.gateway.raw().await;
    connection.send("PR").await;
    pause().await;

    assert_eq!(connection.round_trip(&head("PROPFIND", "/", "")[2..]).await.text(), "PROPFIND");
}

#[tokio::test]
async fn an_unfinished_preface_is_closed_at_the_heads_timeout() {
    let origin = Origin::start(|_| MockResponse::ok("")).await;
    let timeouts = "[client]\nheader_timeout = '300ms'\nidle_timeout = '10m'";
    let site = Site::start(&format!("{timeouts}\n{}", origin.upstream())).await;
    for length in [10, 20, PREFACE.len()] {
        let mut connection = site.gateway.raw().await;
        connection.send(&PREFACE[..length]).await;
        connection.read_until_closed().await;
    }
    assert_eq!(origin.total(), 0);
}
