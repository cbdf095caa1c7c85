//! Bodies that are passed on as they come, in constant memory.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use levee_tests::{Barrier, Cpu, Gateway, MockResponse, ReceivedRequest, with_timeout};

use crate::site::{Way, both_http1_ways, every_way, head};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

fn mebibytes(count: usize) -> impl futures::Stream<Item = Bytes> {
    stream::repeat(Bytes::from(vec![7; MIB as usize])).take(count)
}

/// How far the gateway's resident memory rose during the work.
async fn growth(gateway: &Gateway, work: impl Future<Output = ()>) -> u64 {
    let before = gateway.process.resident_bytes();
    let mut most = before;
    let watch = async {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            most = most.max(gateway.process.resident_bytes());
        }
    };
    tokio::select! { () = work => {}, () = watch => {} }
    most.max(gateway.process.resident_bytes()) - before
}

/// Reads the body after a pause. A client that is slow to start must hold the origin back, not fill a buffer.
async fn length_read_late(mut response: reqwest::Response) -> u64 {
    tokio::time::sleep(Duration::from_millis(500)).await;
    let mut received = 0;
    while let Some(part) = response.chunk().await.unwrap() {
        received += part.len() as u64;
    }
    received
}

#[tokio::test]
async fn a_gibibyte_download_adds_under_32_mib_and_is_not_stored() {
    Cpu::Core.reserve().await;
    both_http1_ways(async |way| {
        let handler = |request: &ReceivedRequest| match request.path() {
            "/counted" => {
                MockResponse::cacheable("").header("Content-Length", GIB.to_string()).body_stream(mebibytes(1024))
            }
            _ => MockResponse::cacheable("").body_stream(mebibytes(128)),
        };
        let (_origin, gateway) = way.plain(handler).await;

        for (path, size) in [("/counted", GIB), ("/chunked", 128 * MIB)] {
            let download =
                async { assert_eq!(length_read_late(gateway.get(path).send_streaming().await.unwrap()).await, size) };
            let grown = growth(&gateway, download).await;
            assert!(grown < 32 * MIB, "{path} took {} MiB", grown / MIB);
            assert_eq!(gateway.request("HEAD", path).await.source(), "origin");
        }
    })
    .await;
}

#[tokio::test]
async fn a_chunked_body_arrives_unchanged_and_is_stored_only_within_the_object_limit() {
    every_way(async |way| {
        let body = |size: u64| Bytes::from_iter((0..size).map(|at| (at % 251) as u8));
        let handler = move |request: &ReceivedRequest| {
            let body = body(request.path()[1..].parse().unwrap());
            MockResponse::cacheable("")
                .body_stream(stream::iter(Vec::from_iter(body.chunks(50_000).map(Bytes::copy_from_slice))))
        };
        let (_origin, gateway) = way.route("[memory]\nmax_object_size = '1MiB'", handler).await;

        for (size, second_source) in [(MIB, "memory"), (MIB + 1, "origin")] {
            for source in ["origin", second_source] {
                let response = gateway.get(&format!("/{size}")).await;
                assert!(
                    response.source() == source && response.body == body(size),
                    "{size}: {}",
                    response.cache_status()
                );
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_gibibyte_upload_adds_under_32_mib() {
    Cpu::Core.reserve().await;
    both_http1_ways(async |way| {
        let handler = |request: &ReceivedRequest| MockResponse::ok(request.body_length.to_string());
        let (_origin, gateway) = way.plain(handler).await;

        let upload = async {
            let mut client = gateway.raw().await;
            client.send(head("PUT", "/", &format!("X-Discard-Body: 1\r\nContent-Length: {GIB}\r\n"))).await;
            let mut parts = mebibytes(1024);
            while let Some(part) = parts.next().await {
                client.send(part).await;
            }
            assert_eq!(client.read(false).await.unwrap().text(), GIB.to_string());

            let chunked = reqwest::Body::wrap_stream(mebibytes(64).map(Ok::<_, Infallible>));
            assert_eq!(
                gateway.post("/").header("x-discard-body", "1").body(chunked).await.text(),
                (64 * MIB).to_string()
            );
        };
        let grown = growth(&gateway, upload).await;
        assert!(grown < 32 * MIB, "it took {} MiB", grown / MIB);
    })
    .await;
}

/// HTTP/2 gets smaller bodies than HTTP/1, since a gibibyte through TLS in a debug build takes too long.
#[tokio::test]
async fn over_http2_an_upload_and_a_download_of_128_mib_add_under_32_mib() {
    Cpu::Core.reserve().await;
    let handler = |request: &ReceivedRequest| {
        MockResponse::ok("").header("X-Received", request.body_length.to_string()).body_stream(mebibytes(128))
    };
    let (_origin, gateway) = Way::Http2.plain(handler).await;

    let exchange = async {
        let body = reqwest::Body::wrap_stream(mebibytes(128).map(Ok::<_, Infallible>));
        let response = gateway.post("/").header("x-discard-body", "1").body(body).send_streaming().await.unwrap();
        assert_eq!(response.headers()["x-received"], (128 * MIB).to_string());
        assert_eq!(length_read_late(response).await, 128 * MIB);
    };
    let grown = growth(&gateway, exchange).await;
    assert!(grown < 32 * MIB, "it took {} MiB", grown / MIB);
}

#[tokio::test]
async fn server_sent_events_reach_each_listener_one_by_one() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            let held = held.clone();
            let first = stream::iter([Bytes::from(format!("data: {}\n\n", request.nth))]);
            let second = stream::once(async move { held.wait().await }).map(|()| Bytes::from("data: later\n\n"));
            MockResponse::ok("")
                .header("Content-Type", "text/event-stream")
                .body_stream(first.chain(second).chain(stream::pending()))
        };
        let (_origin, gateway) = way.route("ttl = '1h'\ncompress = true", handler).await;

        let mut listeners = Vec::new();
        for n in 1..=2 {
            let mut listener = gateway.get("/events").header("accept-encoding", "gzip").send_streaming().await.unwrap();
            assert_eq!(listener.chunk().await.unwrap().unwrap(), format!("data: {n}\n\n"));
            listeners.push(listener);
        }
        barrier.open();
        for mut listener in listeners {
            assert_eq!(listener.chunk().await.unwrap().unwrap(), "data: later\n\n");
        }
    })
    .await;
}

#[tokio::test]
async fn an_endless_response_that_claims_to_be_cacheable_holds_nobody_up() {
    every_way(async |way| {
        let handler = |_: &ReceivedRequest| {
            MockResponse::cacheable("").body_stream(stream::iter([Bytes::from("start")]).chain(stream::pending()))
        };
        let (_origin, gateway) = way.plain(handler).await;

        let mut first = gateway.get("/feed").send_streaming().await.unwrap();
        assert_eq!(first.chunk().await.unwrap().unwrap(), "start");
        let mut second = gateway.get("/feed").send_streaming().await.unwrap();
        assert_eq!(second.chunk().await.unwrap().unwrap(), "start");
    })
    .await;
}

#[tokio::test]
async fn a_listener_that_hangs_up_frees_its_connection_to_the_origin() {
    every_way(async |way| {
        let ended = Barrier::new();
        let signal = ended.clone();
        let handler = move |_: &ReceivedRequest| {
            let guard = OpensOnDrop(signal.clone());
            let ticks = stream::unfold(guard, async |guard| {
                tokio::time::sleep(Duration::from_millis(20)).await;
                Some((Bytes::from(":\n"), guard))
            });
            MockResponse::ok("").header("Content-Type", "text/event-stream").body_stream(ticks)
        };
        let (_origin, gateway) = way.plain(handler).await;

        drop(gateway.get("/events").send_streaming().await.unwrap());

        with_timeout("the origin's stream is dropped", ended.wait()).await;
    })
    .await;
}

struct OpensOnDrop(Barrier);

impl Drop for OpensOnDrop {
    fn drop(&mut self) {
        self.0.open();
    }
}
