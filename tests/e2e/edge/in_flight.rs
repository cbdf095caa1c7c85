//! What counts against `max_in_flight`, and what moves from there to `max_streams`.

use bytes::Bytes;
use futures::future::join_all;
use futures::stream;
use levee_tests::{Barrier, Gateway, MockResponse, Origin, ReceivedRequest, eventually};

use crate::proxy::site::{config, queued, read_first, start};
use crate::site::{both_http1_ways, every_way, head};

const WEBSOCKET: &str =
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a2V5\r\n";

/// Requires that a further request waits in the queue, and that it is answered once the barrier is open.
async fn assert_is_full(gateway: &Gateway, origin: &Origin, barrier: &Barrier, what: &str) {
    let before = origin.total();
    let further = gateway.get("/pass/further").spawn();
    eventually("the request is queued or sent", async || queued(gateway).await == 1 || origin.total() > before).await;
    assert_eq!(origin.total(), before, "the cap was passed {what}");
    barrier.open();
    assert_eq!(further.await.status, 200);
}

/// Responses that do not end, except that to `/live`.
fn endless(request: &ReceivedRequest) -> MockResponse {
    let silent = MockResponse::ok("").body_held("first", &Barrier::new(), "never");
    match request.path() {
        "/live" => MockResponse::ok("live"),
        "/events" => silent.header("Content-Type", "text/event-stream"),
        "/socket" => MockResponse::echo("websocket"),
        "/download" => MockResponse::ok("")
            .header("Content-Length", (1_u64 << 40).to_string())
            .body_stream(stream::repeat(Bytes::from(vec![7; 1 << 16]))),
        _ => silent,
    }
}

#[tokio::test]
async fn a_request_counts_until_the_origin_has_sent_its_whole_body() {
    const FIRST: usize = 100_000;
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            let response = MockResponse::ok("").body_held(vec![7; FIRST], &held, "rest");
            let response =
                response.cache_control(if request.path().contains("fill") { "max-age=60" } else { "private" });
            if request.path().ends_with("counted") {
                response.header("Content-Length", (FIRST + 4).to_string())
            } else {
                response
            }
        };
        let (origin, gateway) = start(way, "max_in_flight = 2", handler).await;

        for (method, folder) in [("GET", "/pass"), ("GET", "/private"), ("GET", "/fill"), ("POST", "/write")] {
            barrier.close();
            let begin = |framing| read_first(gateway.request(method, &format!("{folder}/{framing}")), vec![7; FIRST]);
            let readers = join_all(["counted", "chunked"].map(begin)).await;

            assert_is_full(&gateway, &origin, &barrier, &format!("under {folder}")).await;
            for reader in readers {
                assert_eq!(reader.text().await.unwrap(), "rest");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn requests_from_before_a_reload_still_count() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |_: &ReceivedRequest| MockResponse::ok("page").after(&held);
        let (origin, gateway) = start(way, "max_in_flight = 2", handler).await;

        let mut early = Vec::new();
        // The first reload changes nothing, and the second changes the upstream.
        for (n, keys) in [(1, "max_in_flight = 2"), (2, "max_in_flight = 2\nretries = 1")] {
            early.push(gateway.get("/pass/early").spawn());
            origin.wait_for("/pass/early", n).await;
            gateway.reload(&config(way, &origin, keys));
            let reloads = || gateway.process.logs().matches("configuration reloaded").count();
            eventually("the gateway reloads", async || reloads() == n).await;
        }

        assert_is_full(&gateway, &origin, &barrier, "after two reloads").await;
        assert!(join_all(early).await.iter().all(|response| response.status == 200));
    })
    .await;
}

#[tokio::test]
async fn an_event_stream_a_slow_client_and_a_long_body_of_unknown_length_give_up_their_place() {
    every_way(async |way| {
        let (origin, gateway) = start(way, "max_in_flight = 1", endless).await;

        let mut clients = Vec::new();
        for path in ["/events", "/download", "/feed"] {
            clients.push(gateway.client.begin(&head("GET", path, "")).await);
            origin.wait_for(path, 1).await;
            assert_eq!(gateway.get("/live").await.text(), "live");
        }
        assert_eq!(origin.hang_ups(), 0);
    })
    .await;
}

#[tokio::test]
async fn past_max_streams_a_stream_is_cut_off_until_another_has_ended() {
    every_way(async |way| {
        let (origin, gateway) = start(way, "max_in_flight = 1\nmax_streams = 1", endless).await;
        let listener = read_first(gateway.get("/events"), "first").await;

        for (n, path) in [(1, "/events"), (2, "/download")] {
            let _client = gateway.client.begin(&head("GET", path, "")).await;
            eventually(&format!("{path} is cut off"), async || origin.hang_ups() == n).await;
        }
        assert_eq!(gateway.get("/live").await.text(), "live");

        drop(listener);
        eventually("the first stream ends", async || origin.hang_ups() == 3).await;
        assert_eq!(gateway.get("/live").await.text(), "live");
        let _listener = read_first(gateway.get("/events"), "first").await;
        assert_eq!((gateway.get("/live").await.text(), origin.hang_ups()), ("live", 3));
    })
    .await;
}

#[tokio::test]
async fn a_websocket_counts_against_max_streams_and_not_against_max_in_flight() {
    both_http1_ways(async |way| {
        let (origin, gateway) = start(way, "max_in_flight = 1\nmax_streams = 1", endless).await;
        let mut socket = gateway.raw().await;
        assert_eq!(socket.round_trip(head("GET", "/socket", WEBSOCKET)).await.status, 101);

        assert_eq!(gateway.get("/live").await.text(), "live");
        let _listener = gateway.client.begin(&head("GET", "/events", "")).await;
        eventually("the event stream is cut off", async || origin.hang_ups() == 1).await;
    })
    .await;
}
