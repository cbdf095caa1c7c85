//! One gateway in front of one mock origin, reached in each of the ways that a request can come in.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::join_all;
use levee_tests::{Connection, Gateway, GatewayBuilder, MockResponse, Origin, ReceivedRequest};

pub trait Handler: Fn(&ReceivedRequest) -> MockResponse + Send + Sync + 'static {}
impl<F: Fn(&ReceivedRequest) -> MockResponse + Send + Sync + 'static> Handler for F {}

/// The code in the gateway that reads a request and writes its response.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// HTTP/1 with `hit_lane = true`, the default.
    HitLane,
    /// HTTP/1 with `hit_lane = false`, so that a Pingora session parses every request.
    Http1Session,
    /// HTTP/2 over TLS.
    Http2,
}

/// Runs a test three times at once: through the hit lane, through Pingora's parser and over HTTP/2.
pub async fn every_way(test: impl AsyncFn(Way)) {
    run_ways(&[Way::HitLane, Way::Http1Session, Way::Http2], test).await;
}

/// Runs a test of HTTP/1 itself twice at once, with the hit lane on and off.
pub async fn both_http1_ways(test: impl AsyncFn(Way)) {
    run_ways(&[Way::HitLane, Way::Http1Session], test).await;
}

async fn run_ways(ways: &[Way], test: impl AsyncFn(Way)) {
    let results = join_all(ways.iter().map(|&way| AssertUnwindSafe(test(way)).catch_unwind())).await;
    let failed: Vec<_> = ways.iter().zip(results).filter(|(_, result)| result.is_err()).map(|(way, _)| way).collect();
    assert!(failed.is_empty(), "failed on {failed:?}");
}

/// A route to the origin, with more keys.
pub fn route(path: &str, keys: &str) -> String {
    format!("[[routes]]\npath = '{path}'\nupstream = 'origin'\n{keys}\n")
}

impl Way {
    pub fn scheme(self) -> &'static str {
        if self == Self::Http2 { "https" } else { "http" }
    }

    pub async fn plain(self, handler: impl Handler) -> (Origin, Gateway) {
        self.route("", handler).await
    }

    /// With these keys on the only route. Whole tables may follow them.
    pub async fn route(self, keys: &str, handler: impl Handler) -> (Origin, Gateway) {
        self.config(&route("/{*rest}", keys), handler).await
    }

    pub async fn config(self, toml: &str, handler: impl Handler) -> (Origin, Gateway) {
        let origin = Origin::start(handler).await;
        let gateway = self.builder(toml, &origin).start().await;
        (origin, gateway)
    }

    pub fn builder(self, toml: &str, origin: &Origin) -> GatewayBuilder {
        let hit_lane = self != Self::Http1Session;
        let builder =
            GatewayBuilder::config(&format!("hit_lane = {hit_lane}\nthreads = 2\n{toml}\n{}", origin.upstream()));
        if self == Self::Http2 { builder.http2() } else { builder }
    }
}

/// The bytes of a request's head. Each of `lines` ends in CRLF.
pub fn head(method: &str, target: &str, lines: &str) -> String {
    format!("{method} {target} HTTP/1.1\r\nHost: {}\r\n{lines}\r\n", levee_tests::HOST)
}

/// Sends each request on a connection of its own, and leaves the responses to be read.
pub async fn send_each(gateway: &Gateway, requests: impl IntoIterator<Item = String>) -> Vec<Connection> {
    let mut clients = Vec::new();
    for request in requests {
        let mut client = gateway.connect().await;
        client.send(request).await;
        clients.push(client);
    }
    // The gateway refuses this URL without the origin. By then it has also read the requests that were sent earlier.
    assert_eq!(gateway.connect().await.round_trip(head("GET", &"/".repeat(9000), "")).await.status, 414);
    clients
}

/// A body that numbers the origin's responses for one target: `v1`, `v2`, …
pub fn version(request: &ReceivedRequest) -> String {
    format!("v{}", request.nth)
}
