//! A fill that is read while it grows: by its leader, by later arrivals and by ranges.

mod sharing;

use futures::future::join_all;
use levee_tests::{Barrier, MockResponse, ReceivedRequest};

use crate::proxy::site::{pattern, read_first};
use crate::site::{every_way, head, send_each};

/// `first ` at once and `rest` later. The body is chunked unless the path is `/counted`.
fn in_two_pieces(request: &ReceivedRequest, barrier: &Barrier) -> MockResponse {
    let response = MockResponse::cacheable("").body_held("first ", barrier, "rest");
    if request.path() == "/counted" { response.header("Content-Length", "10") } else { response }
}

#[tokio::test]
async fn a_client_that_joins_a_fill_reads_it_as_it_comes_though_the_leader_hangs_up() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let (origin, gateway) = way.plain(move |request: &ReceivedRequest| in_two_pieces(request, &held)).await;

        for path in ["/counted", "/chunked"] {
            barrier.close();
            let leader = read_first(gateway.get(path), "first ").await;
            let joiner = read_first(gateway.get(path), "first ").await;
            drop(leader);
            barrier.open();

            assert_eq!(joiner.text().await.unwrap(), "rest");
            let hit = gateway.get(path).await;
            assert_eq!((hit.text(), hit.source(), origin.count(path)), ("first rest", "memory", 1), "{path}");
        }
    })
    .await;
}

#[tokio::test]
async fn ranges_are_cut_from_a_fill_as_it_comes() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let (origin, gateway) = way.plain(move |request: &ReceivedRequest| in_two_pieces(request, &held)).await;
        let range = |range: &str| gateway.get("/counted").header("range", format!("bytes={range}"));

        let leader = read_first(range("0-"), "first ").await;
        assert_eq!(
            (leader.status().as_u16(), &leader.headers()["content-range"]),
            (206, &"bytes 0-9/10".parse().unwrap())
        );
        let arrived = range("1-3").await;
        assert_eq!((arrived.status, arrived.text()), (206, "irs"));
        let straddling = read_first(range("3-7"), "st ").await;
        let ahead = ["-3", "10-"].map(|range| head("GET", "/counted", &format!("Range: bytes={range}\r\n")));
        let mut ahead = send_each(&gateway, ahead).await;
        barrier.open();

        assert_eq!([leader.text().await.unwrap(), straddling.text().await.unwrap()], ["rest", "re"]);
        assert_eq!(ahead[0].read(false).await.unwrap().text(), "est");
        assert_eq!(ahead[1].read(false).await.unwrap().status, 416);
        assert_eq!((gateway.get("/counted").await.text(), origin.total()), ("first rest", 1));
    })
    .await;
}

#[tokio::test]
async fn a_fill_that_breaks_is_cut_short_for_all_its_readers_and_is_not_stored() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| match request.nth {
            1 => in_two_pieces(request, &held).body_held("first ", &held, "re").truncated(),
            _ => MockResponse::cacheable("mended"),
        };
        let (_origin, gateway) = way.plain(handler).await;

        for path in ["/counted", "/chunked"] {
            barrier.close();
            let mut readers = vec![read_first(gateway.get(path), "first ").await];
            readers.push(read_first(gateway.get(path), "first ").await);
            if path == "/counted" {
                readers.push(read_first(gateway.get(path).header("range", "bytes=2-"), "rst ").await);
            }
            barrier.open();

            for reader in readers {
                let rest = reader.text().await;
                assert!(rest.as_ref().is_err_and(|error| !error.is_timeout()), "{path}: {rest:?}");
            }
            assert_eq!(gateway.get(path).await.text(), "mended");
        }
    })
    .await;
}

#[tokio::test]
async fn a_fill_that_outgrows_the_object_limit_reaches_all_its_readers_whole() {
    every_way(async |way| {
        let (barrier, rest) = (Barrier::new(), pattern(1 << 20));
        let (held, sent) = (barrier.clone(), rest.clone());
        let handler = move |_: &ReceivedRequest| MockResponse::cacheable("").body_held("first ", &held, sent.clone());
        let (origin, gateway) = way.route("[memory]\nmax_object_size = '64KiB'", handler).await;

        let mut readers = join_all([(); 4].map(|()| read_first(gateway.get("/"), "first "))).await;
        // One that has left must not hold the others back.
        readers.remove(0);
        barrier.open();

        for body in join_all(readers.into_iter().map(reqwest::Response::bytes)).await {
            assert!(body.unwrap() == rest);
        }
        assert_eq!(origin.total(), 1);
        assert_eq!(gateway.get("/").await.source(), "origin");
    })
    .await;
}
