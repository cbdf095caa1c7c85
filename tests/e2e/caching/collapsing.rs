//! One fetch for each key, whatever becomes of the clients and the origin.

use bytes::Bytes;
use futures::{StreamExt, stream};
use levee_tests::{Gate, Received, Reply};

use crate::site::{every_way, head, send_each};

#[tokio::test]
async fn two_hundred_requests_make_one_fetch_though_the_first_client_hangs_up() {
    every_way(async |way| {
        let gate = Gate::new();
        let held = gate.clone();
        let (origin, gateway) = way.plain(move |_: &Received| Reply::cacheable(vec![7; 20_000]).after(&held)).await;

        let first = send_each(&gateway, [head("GET", "/cold", "")]).await;
        origin.wait_for("/cold", 1).await;
        drop(first);
        let waiters = send_each(&gateway, (0..200).map(|_| head("GET", "/cold", ""))).await;
        gate.open();

        let mut collapsed = 0;
        for mut waiter in waiters {
            let answer = waiter.read(false).await.unwrap();
            assert!(answer.status == 200 && answer.body == vec![7; 20_000]);
            collapsed += usize::from(answer.cache_parameter("collapsed").is_some());
        }
        assert_eq!(origin.total(), 1);
        assert!(collapsed > 0, "no request met the fetch");
    })
    .await;
}

#[tokio::test]
async fn waiters_get_the_whole_body_though_the_first_client_hangs_up_in_the_middle_of_it() {
    every_way(async |way| {
        let gate = Gate::new();
        let held = gate.clone();
        let script = move |_: &Received| {
            let held = held.clone();
            let rest =
                stream::once(async move { held.pass().await }).flat_map(|()| stream::repeat(Bytes::from("b")).take(50));
            Reply::cacheable("").parts(stream::iter([Bytes::from("a")]).chain(rest))
        };
        let (origin, gateway) = way.plain(script).await;

        let first = send_each(&gateway, [head("GET", "/", "")]).await;
        origin.wait_for("/", 1).await;
        let waiters = send_each(&gateway, (0..5).map(|_| head("GET", "/", ""))).await;
        drop(first);
        gate.open();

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
        let gate = Gate::new();
        let held = gate.clone();
        let script = move |request: &Received| {
            let half = Reply::cacheable("").parts(stream::iter([Bytes::from("half")])).cut_short().after(&held);
            match (request.header("x-mended"), request.path()) {
                (Some(_), _) => Reply::cacheable("whole body"),
                (None, "/counted") => half.header("Content-Length", "10"),
                (None, _) => half,
            }
        };
        let (_origin, gateway) = way.plain(script).await;

        for path in ["/counted", "/chunked"] {
            gate.close();
            let clients = send_each(&gateway, (0..4).map(|_| head("GET", path, ""))).await;
            gate.open();
            for mut client in clients {
                if let Ok(answer) = client.read(false).await {
                    assert_eq!(answer.status, 502, "{path}: {answer:?}");
                }
            }
            assert_eq!(gateway.get(path).header("x-mended", "1").await.text(), "whole body");
        }
    })
    .await;
}

#[tokio::test]
async fn after_a_response_that_cannot_be_stored_nobody_queues_until_one_can() {
    every_way(async |way| {
        let gate = Gate::new();
        let held = gate.clone();
        let script = move |request: &Received| match request.nth {
            1 => Reply::ok("mine").cache_control("no-store"),
            2..=4 => Reply::ok("mine").cache_control("no-store").after(&held),
            _ => Reply::cacheable("everybody's"),
        };
        let (origin, gateway) = way.plain(script).await;
        gateway.get("/").await;

        let calls = [(); 3].map(|()| gateway.get("/").spawn());
        origin.wait_for("/", 4).await;
        gate.open();
        futures::future::join_all(calls).await;

        assert_eq!(gateway.get("/").await.text(), "everybody's");
        assert_eq!(gateway.get("/").await.source(), "memory");
    })
    .await;
}

#[tokio::test]
async fn a_slow_fetch_holds_up_no_other_key() {
    every_way(async |way| {
        let script = |request: &Received| match request.path() {
            "/slow" => Reply::cacheable("slow").after(&Gate::new()),
            _ => Reply::cacheable("quick"),
        };
        let (origin, gateway) = way.plain(script).await;
        let _waiting = send_each(&gateway, (0..4).map(|_| head("GET", "/slow", ""))).await;
        origin.wait_for("/slow", 1).await;

        assert_eq!(gateway.get("/quick").await.text(), "quick");
    })
    .await;
}
