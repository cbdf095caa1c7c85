//! Request coalescing: one origin request for each key, even when clients hang up or the origin fails.

use bytes::Bytes;
use futures::{StreamExt, stream};
use levee_tests::{Barrier, MockResponse, ReceivedRequest};

use crate::site::{every_way, head, send_each};

#[tokio::test]
async fn two_hundred_requests_make_one_fetch_though_the_first_client_hangs_up() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let (origin, gateway) =
            way.plain(move |_: &ReceivedRequest| MockResponse::cacheable(vec![7; 20_000]).after(&held)).await;

        let first = send_each(&gateway, [head("GET", "/cold", "")]).await;
        origin.wait_for("/cold", 1).await;
        drop(first);
        let waiters = send_each(&gateway, (0..200).map(|_| head("GET", "/cold", ""))).await;
        barrier.open();

        let mut collapsed = 0;
        for mut waiter in waiters {
            let response = waiter.read(false).await.unwrap();
            assert!(response.status == 200 && response.body == vec![7; 20_000]);
            collapsed += usize::from(response.cache_parameter("collapsed").is_some());
        }
        assert_eq!(origin.total(), 1);
        assert!(collapsed > 0, "no request was coalesced");
    })
    .await;
}

#[tokio::test]
async fn waiters_get_the_whole_body_though_the_first_client_hangs_up_in_the_middle_of_it() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |_: &ReceivedRequest| {
            let held = held.clone();
            let rest =
                stream::once(async move { held.wait().await }).flat_map(|()| stream::repeat(Bytes::from("b")).take(50));
            MockResponse::cacheable("").body_stream(stream::iter([Bytes::from("a")]).chain(rest))
        };
        let (origin, gateway) = way.plain(handler).await;

        let first = send_each(&gateway, [head("GET", "/", "")]).await;
        origin.wait_for("/", 1).await;
        let waiters = send_each(&gateway, (0..5).map(|_| head("GET", "/", ""))).await;
        drop(first);
        barrier.open();

        for mut waiter in waiters {
            assert_eq!(waiter.read(false).await.unwrap().text(), format!("a{}", "b".repeat(50)));
        }
        assert_eq!(origin.total(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_body_that_the_origin_cuts_short_is_not_stored_and_every_client_can_tell() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            let half =
                MockResponse::cacheable("").body_stream(stream::iter([Bytes::from("half")])).truncated().after(&held);
            match (request.header("x-mended"), request.path()) {
                (Some(_), _) => MockResponse::cacheable("whole body"),
                (None, "/counted") => half.header("Content-Length", "10"),
                (None, _) => half,
            }
        };
        let (_origin, gateway) = way.plain(handler).await;

        for path in ["/counted", "/chunked"] {
            barrier.close();
            let clients = send_each(&gateway, (0..4).map(|_| head("GET", path, ""))).await;
            barrier.open();
            for mut client in clients {
                if let Ok(response) = client.read(false).await {
                    assert_eq!(response.status, 502, "{path}: {response:?}");
                }
            }
            assert_eq!(gateway.get(path).header("x-mended", "1").await.text(), "whole body");
        }
    })
    .await;
}

#[tokio::test]
async fn after_an_uncacheable_response_requests_are_not_coalesced_until_one_is_stored() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| match request.nth {
            1 => MockResponse::ok("mine").cache_control("no-store"),
            2..=4 => MockResponse::ok("mine").cache_control("no-store").after(&held),
            _ => MockResponse::cacheable("everybody's"),
        };
        let (origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        let calls = [(); 3].map(|()| gateway.get("/").spawn());
        origin.wait_for("/", 4).await;
        barrier.open();
        futures::future::join_all(calls).await;

        assert_eq!(gateway.get("/").await.text(), "everybody's");
        assert_eq!(gateway.get("/").await.source(), "memory");
    })
    .await;
}

#[tokio::test]
async fn a_slow_fetch_holds_up_no_other_key() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.path() {
            "/slow" => MockResponse::cacheable("slow").after(&Barrier::new()),
            _ => MockResponse::cacheable("quick"),
        };
        let (origin, gateway) = way.plain(handler).await;
        let _waiting = send_each(&gateway, (0..4).map(|_| head("GET", "/slow", ""))).await;
        origin.wait_for("/slow", 1).await;

        assert_eq!(gateway.get("/quick").await.text(), "quick");
    })
    .await;
}
