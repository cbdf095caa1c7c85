//! Revalidation, and when an expired entry may still be served.
//!
//! The origin's `Age` makes an entry expire the moment that it is stored, so nothing here sleeps.

use futures::future::join_all;
use levee_tests::{Barrier, MockResponse, ReceivedRequest, eventually};

use crate::site::{every_way, head, send_each};

fn expired(directives: &str) -> MockResponse {
    MockResponse::ok("old")
        .cache_control(format!("max-age=100, {directives}"))
        .header("Age", "110")
        .header("ETag", "\"a\"")
}

#[tokio::test]
async fn a_304_renews_the_entry_and_updates_its_headers() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.header("if-none-match") {
            Some("\"a\"") => MockResponse::status(304).cache_control("max-age=3600").header("X-Changed", "2"),
            _ => expired("public").header("X-Changed", "1").header("X-Kept", "1"),
        };
        let (origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        let (renewed, hit) = (gateway.get("/").header("if-none-match", "\"other\"").await, gateway.get("/").await);

        assert_eq!(
            (renewed.cache_parameter("fwd"), renewed.cache_parameter("fwd-status")),
            (Some("stale"), Some("304"))
        );
        assert_eq!((hit.source(), origin.total()), ("memory", 2));
        for response in [renewed, hit] {
            assert_eq!((response.status, response.text()), (200, "old"));
            assert_eq!((response.header("x-changed"), response.header("x-kept")), (Some("2"), Some("1")));
        }
    })
    .await;
}

#[tokio::test]
async fn a_304_that_says_private_removes_the_entry() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.nth {
            1 => expired("public"),
            2 => MockResponse::status(304).cache_control("private, max-age=3600"),
            _ => MockResponse::ok("new"),
        };
        let (_origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        assert_eq!(gateway.get("/").await.text(), "old");
        assert_eq!(gateway.get("/").await.text(), "new");
    })
    .await;
}

#[tokio::test]
async fn nobody_waits_while_one_request_refreshes_a_hot_entry() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| match request.nth {
            1 => expired("stale-while-revalidate=3600"),
            _ => MockResponse::cacheable("new").after(&held),
        };
        let (origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        for response in join_all((0..50).map(|_| gateway.get("/").spawn())).await {
            assert_eq!((response.text(), response.source()), ("old", "memory"));
            assert!(response.cache_parameter("ttl").unwrap().starts_with('-'));
        }
        barrier.open();

        eventually("the entry is refreshed", async || gateway.get("/").await.text() == "new").await;
        assert_eq!(origin.total(), 2);
    })
    .await;
}

#[tokio::test]
async fn past_stale_while_revalidate_requests_wait_for_one_fetch() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| match request.nth {
            1 => expired("stale-while-revalidate=5"),
            _ => MockResponse::cacheable("new").after(&held),
        };
        let (origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        let clients = send_each(&gateway, (0..20).map(|_| head("GET", "/", ""))).await;
        barrier.open();

        for mut client in clients {
            assert_eq!(client.read(false).await.unwrap().text(), "new");
        }
        assert_eq!(origin.total(), 2);
    })
    .await;
}

#[tokio::test]
async fn a_stale_entry_is_served_on_error_only_as_far_as_the_origin_allowed() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.header("x-directives") {
            Some(directives) => expired(directives),
            None => MockResponse::status(503),
        };
        let (origin, gateway) = way.plain(handler).await;
        // The directives, and whether the entry is served when the origin answers 503, and when it is gone.
        let cases = [
            ("stale-if-error=3600", true, true),
            ("stale-if-error=5", false, false),
            ("public", false, true),
            ("must-revalidate", false, false),
            ("proxy-revalidate", false, false),
            ("s-maxage=100", false, false),
            ("no-cache", false, false),
        ];

        for (n, (directives, on_error, _)) in cases.into_iter().enumerate() {
            gateway.get(&format!("/{n}")).header("x-directives", directives).await;
            assert_eq!(gateway.get(&format!("/{n}")).await.status, if on_error { 200 } else { 503 }, "{directives}");
            gateway.get(&format!("/gone/{n}")).header("x-directives", directives).await;
        }
        origin.stop().await;
        for (n, (directives, _, when_gone)) in cases.into_iter().enumerate() {
            let status = gateway.get(&format!("/gone/{n}")).await.status;
            assert!(if when_gone { status == 200 } else { matches!(status, 502 | 504) }, "{directives}: {status}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_request_can_accept_a_stale_answer() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            if request.nth == 1 { expired("public") } else { MockResponse::cacheable("new") }
        };
        let (_origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        assert_eq!(gateway.get("/").header("cache-control", "max-stale=3600").await.text(), "old");
        assert_eq!(gateway.get("/").header("cache-control", "max-stale=5").await.text(), "new");
    })
    .await;
}
