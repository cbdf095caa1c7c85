//! Revalidation, and when an expired entry may still be served.
//!
//! The origin's `Age` makes an entry expire the moment that it is stored, so nothing here sleeps.

use futures::future::join_all;
use levee_tests::{Gate, Received, Reply, eventually};

use crate::site::{every_way, head, send_each};

fn expired(directives: &str) -> Reply {
    Reply::ok("old").cache_control(format!("max-age=100, {directives}")).header("Age", "110").header("ETag", "\"a\"")
}

#[tokio::test]
async fn a_304_renews_the_entry_and_updates_its_headers() {
    every_way(async |way| {
        let script = |request: &Received| match request.header("if-none-match") {
            Some("\"a\"") => Reply::status(304).cache_control("max-age=3600").header("X-Changed", "2"),
            _ => expired("public").header("X-Changed", "1").header("X-Kept", "1"),
        };
        let (origin, gateway) = way.plain(script).await;
        gateway.get("/").await;

        let (renewed, hit) = (gateway.get("/").header("if-none-match", "\"other\"").await, gateway.get("/").await);

        assert_eq!(
            (renewed.cache_parameter("fwd"), renewed.cache_parameter("fwd-status")),
            (Some("stale"), Some("304"))
        );
        assert_eq!((hit.source(), origin.total()), ("memory", 2));
        for answer in [renewed, hit] {
            assert_eq!((answer.status, answer.text()), (200, "old"));
            assert_eq!((answer.header("x-changed"), answer.header("x-kept")), (Some("2"), Some("1")));
        }
    })
    .await;
}

#[tokio::test]
async fn a_304_that_turns_private_ends_the_sharing() {
    every_way(async |way| {
        let script = |request: &Received| match request.nth {
            1 => expired("public"),
            2 => Reply::status(304).cache_control("private, max-age=3600"),
            _ => Reply::ok("new"),
        };
        let (_origin, gateway) = way.plain(script).await;
        gateway.get("/").await;

        assert_eq!(gateway.get("/").await.text(), "old");
        assert_eq!(gateway.get("/").await.text(), "new");
    })
    .await;
}

#[tokio::test]
async fn nobody_waits_while_one_request_refreshes_a_hot_entry() {
    every_way(async |way| {
        let gate = Gate::new();
        let held = gate.clone();
        let script = move |request: &Received| match request.nth {
            1 => expired("stale-while-revalidate=3600"),
            _ => Reply::cacheable("new").after(&held),
        };
        let (origin, gateway) = way.plain(script).await;
        gateway.get("/").await;

        for answer in join_all((0..50).map(|_| gateway.get("/").spawn())).await {
            assert_eq!((answer.text(), answer.source()), ("old", "memory"));
            assert!(answer.cache_parameter("ttl").unwrap().starts_with('-'));
        }
        gate.open();

        eventually("the entry is refreshed", async || gateway.get("/").await.text() == "new").await;
        assert_eq!(origin.total(), 2);
    })
    .await;
}

#[tokio::test]
async fn past_its_window_an_entry_is_waited_for_and_fetched_once() {
    every_way(async |way| {
        let gate = Gate::new();
        let held = gate.clone();
        let script = move |request: &Received| match request.nth {
            1 => expired("stale-while-revalidate=5"),
            _ => Reply::cacheable("new").after(&held),
        };
        let (origin, gateway) = way.plain(script).await;
        gateway.get("/").await;

        let clients = send_each(&gateway, (0..20).map(|_| head("GET", "/", ""))).await;
        gate.open();

        for mut client in clients {
            assert_eq!(client.read(false).await.unwrap().text(), "new");
        }
        assert_eq!(origin.total(), 2);
    })
    .await;
}

#[tokio::test]
async fn an_error_is_covered_by_a_stale_entry_only_as_far_as_the_origin_allowed() {
    every_way(async |way| {
        let script = |request: &Received| match request.header("x-directives") {
            Some(directives) => expired(directives),
            None => Reply::status(503),
        };
        let (origin, gateway) = way.plain(script).await;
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
        let script = |request: &Received| if request.nth == 1 { expired("public") } else { Reply::cacheable("new") };
        let (_origin, gateway) = way.plain(script).await;
        gateway.get("/").await;

        assert_eq!(gateway.get("/").header("cache-control", "max-stale=3600").await.text(), "old");
        assert_eq!(gateway.get("/").header("cache-control", "max-stale=5").await.text(), "new");
    })
    .await;
}
