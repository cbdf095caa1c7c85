//! One gateway before one scripted origin, with the hit lane on or off.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::join_all;
use levee_tests::{Gateway, Launch, Origin, Raw, Received, Reply};

pub trait Script: Fn(&Received) -> Reply + Send + Sync + 'static {}
impl<F: Fn(&Received) -> Reply + Send + Sync + 'static> Script for F {}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    On,
    Off,
}

/// Runs a story twice at once, with the lane on and off.
pub async fn both_ways(story: impl AsyncFn(Lane)) {
    let lanes = [Lane::On, Lane::Off];
    let endings = join_all(lanes.map(|lane| AssertUnwindSafe(story(lane)).catch_unwind())).await;
    let failed: Vec<Lane> =
        lanes.into_iter().zip(endings).filter(|(_, end)| end.is_err()).map(|(lane, _)| lane).collect();
    assert!(failed.is_empty(), "failed with the lane {failed:?}");
}

/// A route to the origin, with more keys.
pub fn route(path: &str, keys: &str) -> String {
    format!("[[routes]]\npath = '{path}'\nupstream = 'origin'\n{keys}\n")
}

impl Lane {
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
        Launch::config(&format!("hit_lane = {}\nthreads = 2\n{toml}\n{}", self == Self::On, origin.upstream()))
    }
}

/// The bytes of a request's head. Each of `lines` ends in CRLF.
pub fn head(method: &str, target: &str, lines: &str) -> String {
    format!("{method} {target} HTTP/1.1\r\nHost: {}\r\n{lines}\r\n", levee_tests::HOST)
}

/// Sends each request on a connection of its own, and leaves the responses to be read.
pub async fn send_each(gateway: &Gateway, requests: impl IntoIterator<Item = String>) -> Vec<Raw> {
    let mut clients = Vec::new();
    for request in requests {
        let mut client = gateway.raw().await;
        client.send(request).await;
        clients.push(client);
    }
    // Requests that arrived before this one have been looked at by the time that it is refused.
    assert_eq!(gateway.raw().await.ask("GET / HTTP/1.1\r\n\r\n").await.status, 400);
    clients
}

/// A body that tells the origin's answers to one target apart: `v1`, `v2`, …
pub fn version(request: &Received) -> String {
    format!("v{}", request.nth)
}
