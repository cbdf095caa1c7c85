//! An origin whose pages carry a version, and gateways in front of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use futures::future::join_all;
use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, HOST, MockResponse, Origin, ReceivedRequest, eventually};
use serde_json::json;

/// A Redis timeout so long that a busy machine does not open the circuit breaker.
pub const LONG_TIMEOUT: &str = "timeout = \"10s\"\n";
/// A node that loses its lease on a busy machine then serves nothing old, so every stale answer is a fault.
pub const NO_STALE_READS: &str = "cut_off_ttl = \"0s\"\n";

pub struct Site {
    pub origin: Origin,
    version: Arc<AtomicU64>,
}

impl Site {
    pub async fn start() -> Self {
        Self::with(|_, page| page).await
    }

    /// The handler gets a response whose body is the current version. Unless it sets a lifetime, the route's applies.
    pub async fn with(
        handler: impl Fn(&ReceivedRequest, MockResponse) -> MockResponse + Send + Sync + 'static,
    ) -> Self {
        let version = Arc::new(AtomicU64::new(1));
        let read = version.clone();
        let page = move || MockResponse::ok(format!("v{}", read.load(SeqCst)));
        Self { origin: Origin::start(move |request| handler(request, page())).await, version }
    }

    /// Changes every page, and purges nothing.
    pub fn write(&self) {
        self.version.fetch_add(1, SeqCst);
    }

    /// `redis` is the `[redis]` table.
    pub fn config(&self, redis: &str) -> String {
        format!(
            "threads = 2\n{}[[routes]]\npath = \"/{{*rest}}\"\nupstream = \"origin\"\nttl = \"1h\"\n{redis}",
            self.origin.upstream()
        )
    }

    pub async fn gateway(&self, redis: &str) -> Gateway {
        Gateway::start(&self.config(redis)).await
    }

    pub async fn gateways<const N: usize>(&self, redis: &str) -> [Gateway; N] {
        join_all((0..N).map(|_| self.gateway(redis))).await.try_into().ok().unwrap()
    }

    pub async fn strict_gateways<const N: usize>(&self, redis: &TestRedis) -> [Gateway; N] {
        self.gateways(&strict(redis)).await
    }
}

pub fn strict(redis: &TestRedis) -> String {
    format!("{}{LONG_TIMEOUT}{NO_STALE_READS}", redis.toml())
}

/// Requests the page until it is a memory hit, and returns its body.
pub async fn warm(gateway: &Gateway, target: &str) -> String {
    let mut page = String::new();
    eventually(&format!("{target} is in memory"), async || {
        let response = gateway.get(target).await;
        page = response.text().to_owned();
        response.source() == "memory"
    })
    .await;
    page
}

pub async fn purge_url(gateway: &Gateway, target: &str) {
    gateway.purge(json!({ "urls": [format!("http://{HOST}{target}")] })).await;
}

pub async fn assert_all_serve(gateways: impl IntoIterator<Item = &Gateway>, target: &str, page: &str) {
    for gateway in gateways {
        let response = gateway.get(target).await;
        assert_eq!(response.text(), page, "{target} at {}: {}", gateway.address, response.cache_status());
    }
}

/// Matches the keys of entries, which end in a hash, and not the keys of their locks or size accounting.
pub fn entry_keys() -> String {
    format!("*:entry:*}}:{}", "?".repeat(64))
}

pub async fn wait_for_entries(redis: &TestRedis, count: usize) {
    eventually("the entries are in Redis", async || redis.keys(&entry_keys()).await.len() >= count).await;
}
