//! One gateway before one scripted origin, reached in each of the ways that a request can come in.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::join_all;
use levee_tests::{Connection, Gateway, Launch, Origin, Received, Reply};

pub trait Script: Fn(&Received) -> Reply + Send + Sync + 'static {}
impl<F: Fn(&Received) -> Reply + Send + Sync + 'static> Script for F {}

/// The code in the gateway that reads a request and writes its response.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// HTTP/1 with `hit_lane = true`, the default.
    HitLane,
    /// HTTP/1 with `hit_lane = false`, so that a Pingora session reads every request.
    Http1Session,
    /// HTTP/2 over TLS.
    Http2,
}

/// Runs a test three times at once: through the hit lane, through HTTP/1 sessions and over HTTP/2.
pub async fn every_way(test: impl AsyncFn(Way)) {
    run_ways(&[Way::HitLane, Way::Http1Session, Way::Http2], test).await;
}

/// Runs a test of HTTP/1 itself twice at once, with the hit lane on and off.
pub async fn both_ways(test: impl AsyncFn(Way)) {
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

    pub async fn plain(self, script: impl Script) -> (Origin, Gateway) {
        self.route("", script).await
    }

    /// With these keys on the only route. Whole tables may follow them.
    pub async fn route(self, keys: &str, script: impl Script) -> (Origin, Gateway) {
        self.config(&route("/{*rest}", keys), script).await
    }

    pub async fn config(self, toml: &str, script: impl Script) -> (Origin, Gateway) {
        let origin = Origin::start(script).await;
        let gateway = self.launch(toml, &origin).start().await;
        (origin, gateway)
    }

    pub fn launch(self, toml: &str, origin: &Origin) -> Launch {
        let hit_lane = self != Self::Http1Session;
        let launch = Launch::config(&format!("hit_lane = {hit_lane}\nthreads = 2\n{toml}\n{}", origin.upstream()));
        if self == Self::Http2 { launch.http2() } else { launch }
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
    // Requests that arrived before this one have been looked at by the time that it is refused.
    assert_eq!(gateway.connect().await.ask(head("GET", &"/".repeat(9000), "")).await.status, 414);
    clients
}

/// A body that tells the origin's answers to one target apart: `v1`, `v2`, …
pub fn version(request: &Received) -> String {
    format!("v{}", request.nth)
}
