//! Requests that an HTTP/1 client sends before the one in front has been answered.

use std::time::Duration;

use levee_tests::{Barrier, MockResponse, ReceivedRequest};

use super::site::start;
use crate::site::{both_http1_ways, head, send_each, version};

fn post(target: &str, body: &str) -> String {
    head("POST", target, &format!("Content-Length: {}\r\n", body.len())) + body
}

fn handler(request: &ReceivedRequest) -> MockResponse {
    if request.method == "GET" {
        MockResponse::cacheable(version(request))
    } else {
        MockResponse::ok(request.body.clone())
    }
}

#[tokio::test]
async fn pipelined_posts_keep_their_own_bodies_and_each_purges_before_the_next_read() {
    both_http1_ways(async |way| {
        let (origin, gateway) = way.plain(handler).await;
        let sized = [0, 1, 4096, 16_384, 65_535, 65_536, 65_537, 2].map(|size| "b".repeat(size));
        let bodies = [&[head("GET", "/inner", ""), "\r\n".into(), "0\r\n\r\n".into()][..], &sized].concat();

        let mut client = gateway.raw().await;
        client
            .send(bodies.iter().map(|body| post("/", body) + &head("GET", "/", "").repeat(2)).collect::<String>())
            .await;

        for (n, body) in bodies.iter().enumerate() {
            assert!(client.read(false).await.unwrap().text() == body, "a body of {} bytes", body.len());
            for source in ["origin", "memory"] {
                let page = client.read(false).await.unwrap();
                assert_eq!((page.text(), page.source()), (&*format!("v{}", 2 * n + 2), source));
            }
        }
        assert_eq!(origin.total(), 2 * bodies.len());
    })
    .await;
}

#[tokio::test]
async fn a_small_post_may_arrive_in_two_pieces_that_are_split_anywhere() {
    both_http1_ways(async |way| {
        let (_origin, gateway) = way.plain(handler).await;
        let chunked = head("POST", "/", "Transfer-Encoding: chunked\r\n") + "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
        let mut client = gateway.raw().await;

        for request in [post("/", "abc"), chunked] {
            for at in request.find("\r\n\r\n").unwrap()..request.len() {
                // Once the request in front is answered, the gateway has read the first piece too.
                assert_eq!(client.round_trip(post("/", "front") + &request[..at]).await.text(), "front");
                assert_eq!(client.round_trip(&request[at..]).await.text(), "abc", "after {:?}", &request[..at]);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_request_that_arrives_during_a_slow_read_is_neither_lost_nor_taken_for_a_hang_up() {
    both_http1_ways(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let (origin, gateway) = start(way, "", move |request: &ReceivedRequest| handler(request).after(&held)).await;
        let mut client = send_each(&gateway, [head("GET", "/pass/slow", "")]).await.remove(0);
        origin.wait_for("/pass/slow", 1).await;

        client.send(post("/", "second")).await;
        // Longer than the gateway takes to notice a hang-up.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        barrier.open();

        assert_eq!(client.read(false).await.unwrap().text(), "v1");
        assert_eq!(client.read(false).await.unwrap().text(), "second");
    })
    .await;
}
