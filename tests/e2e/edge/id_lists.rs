//! How a guard downloads its ids.

use bytes::Bytes;
use futures::stream;
use levee_tests::{Barrier, Cpu, MockResponse, eventually};

use super::builder;
use super::guards::{guarded, is_refused, origin_with};

#[tokio::test]
async fn a_guard_lets_everything_through_until_it_is_loaded() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = origin_with(move |_| MockResponse::ok("1\n").after(&held)).await;
    let gateway = builder(true, &origin, &guarded(&origin, "timeout = '5m'")).spawn();
    origin.wait_for("/ids", 1).await;
    gateway.process.wait_for_port(gateway.address).await;
    gateway.process.wait_for_port(gateway.admin_address).await;
    assert!(!is_refused(&gateway, 2).await);
    assert_eq!(gateway.admin.get("/readyz").await.status, 503);

    barrier.open();
    gateway.wait_until_ready().await;
    assert!(is_refused(&gateway, 2).await);
}

#[tokio::test]
async fn a_source_that_is_silent_at_start_neither_blocks_the_node_nor_is_given_up() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = origin_with(move |_| MockResponse::ok("1\n").after(&held)).await;
    let gateway = builder(true, &origin, &guarded(&origin, "timeout = '500ms'")).start().await;
    assert!(!is_refused(&gateway, 2).await);
    barrier.open();
    eventually("the guard is in force", async || is_refused(&gateway, 2).await).await;
}

#[tokio::test]
async fn a_bad_download_is_reported_and_never_replaces_a_good_filter() {
    type Handler = fn() -> MockResponse;
    const BAD: [(Handler, &str); 10] = [
        (|| MockResponse::ok(""), "the list is suddenly empty"),
        (|| MockResponse::status(500).body("2\n"), "the source answered 500"),
        (
            || MockResponse::status(200).body_stream(stream::iter([Bytes::from("2\n")])).truncated(),
            "the list was cut short",
        ),
        (|| MockResponse::status(302).header("location", "/elsewhere"), "the source answered 302"),
        (|| MockResponse::raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n2\n"), "the list was cut short"),
        (|| MockResponse::raw("HTTP/1.0 200 OK\r\n\r\n2\n"), "neither Content-Length nor chunks"),
        (|| MockResponse::raw(""), "the source did not answer"),
        (|| MockResponse::ok("2\n").header("content-type", "text/html"), "it has to send text/plain"),
        (|| MockResponse::ok("2\nFatal error\n"), "line 2 is \"Fatal error\", not an integer"),
        (|| MockResponse::ok("2\n3\n4\n"), "raise max_ids"),
    ];
    let origin = origin_with(|nth| match nth {
        1 => MockResponse::ok("1\n"),
        _ => BAD[(nth - 2) % BAD.len()].0(),
    })
    .await;
    let gateway = builder(true, &origin, &guarded(&origin, "rebuild_every = '100ms'\nmax_ids = 2")).start().await;
    origin.wait_for("/ids", BAD.len() + 2).await;
    assert!(!is_refused(&gateway, 1).await && is_refused(&gateway, 2).await);
    for (_, message) in BAD {
        gateway.process.wait_for_log(message).await;
    }
    assert_eq!(origin.count("/elsewhere"), 0);
}

#[tokio::test]
async fn a_list_is_read_as_people_save_it() {
    let origin = origin_with(|_| MockResponse::ok("\u{feff}First\r\n\r\n  padded \t\r\n\"quoted\"\n茶 馆\rlast")).await;
    let gateway = builder(true, &origin, &guarded(&origin, "").replace("integer", "text")).start().await;
    for id in ["First", "first", "padded", "quoted", "%E8%8C%B6%20%E9%A6%86", "last"] {
        assert!(!is_refused(&gateway, id).await, "{id}");
    }
    assert!(is_refused(&gateway, "other").await);
}

#[tokio::test]
async fn the_admin_token_goes_to_a_source_only_when_asked() {
    let origin = origin_with(|_| MockResponse::ok("1\n")).await;
    for (keys, expected) in [("", None), ("send_admin_token = true", Some("Bearer hush-hush"))] {
        let gateway = builder(true, &origin, &guarded(&origin, keys)).token("hush-hush").start().await;
        assert_eq!(origin.last().header("authorization"), expected);
        assert!(!gateway.process.logs().contains("hush-hush"));
    }
}

#[tokio::test]
async fn a_million_ids_take_about_two_bytes_each() {
    Cpu::Core.reserve().await;
    let part = |part: u64| (part * 10_000..(part + 1) * 10_000).map(|id| format!("{id}\n")).collect::<String>().into();
    let origin = origin_with(move |_| MockResponse::status(200).body_stream(stream::iter((0..100).map(part)))).await;
    let gateway = builder(true, &origin, &guarded(&origin, "timeout = '5m'")).start().await;
    assert_eq!(gateway.metric("levee_guard_ids", &[]).await, 1e6);
    let bytes = gateway.metric("levee_guard_bytes", &[]).await;
    assert!((1.7e6..2e6).contains(&bytes), "{bytes} bytes");
    for id in (0..1_000_000).step_by(9_999).chain([999_999]) {
        assert!(!is_refused(&gateway, id).await, "{id}");
    }
}
