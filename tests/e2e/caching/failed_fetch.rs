//! The requests that waited for a fetch do not all go to the origin when that fetch gets a server error.

use futures::future::join_all;
use levee_tests::{Barrier, Gateway, MockResponse, ReceivedRequest, Response};

use crate::site::{every_way, head, send_each};

const CLIENTS: usize = 30;

/// Holds the origin's response until the gateway has read every request.
async fn stampede(gateway: &Gateway, barrier: &Barrier, target: &str) -> Vec<Response> {
    barrier.close();
    let mut clients = send_each(gateway, (0..CLIENTS).map(|_| head("GET", target, ""))).await;
    // This connection goes to the gateway's other thread, which has then read its requests too.
    send_each(gateway, []).await;
    barrier.open();
    join_all(clients.iter_mut().map(async |client| client.read(false).await.unwrap())).await
}

#[tokio::test]
async fn an_origin_that_keeps_failing_gets_a_few_fetches_from_each_stampede() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            MockResponse::status(request.path()[1..].parse().unwrap()).header("Set-Cookie", "session=a").after(&held)
        };
        let (origin, gateway) = way.plain(handler).await;

        // The second round for a URL shows that an error does not turn coalescing off.
        for status in [503, 503, 500] {
            let before = origin.total();
            let responses = stampede(&gateway, &barrier, &format!("/{status}")).await;

            let fetches = origin.total() - before;
            // The waiters try twice more. Those of the gateway's two threads may do so one after the other.
            assert!(fetches <= 5, "{fetches} fetches for a {status}");
            assert!(responses.iter().all(|response| response.status == status));
            assert_eq!(responses.iter().filter(|response| response.header("set-cookie").is_some()).count(), fetches);
        }
    })
    .await;
}

#[tokio::test]
async fn after_one_503_the_waiters_share_the_next_fetch() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| match request.nth {
            1 => MockResponse::status(503).after(&held),
            _ => MockResponse::cacheable("page"),
        };
        let (origin, gateway) = way.plain(handler).await;

        let responses = stampede(&gateway, &barrier, "/").await;

        let served = responses.iter().filter(|response| response.text() == "page").count();
        assert_eq!((served, origin.total()), (CLIENTS - 1, 2));
    })
    .await;
}
