//! The statistics that upstream servers report at their `stats` path, and whether idle servers are alive. Both are
//! polled only while `/stats` is being requested.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use http::HeaderValue;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;

use super::traffic::{Counter, WINDOW};
use crate::app::proxy::Node;
use crate::app::upstream::Lifeless;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The JSON that one server returns.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerStats {
    cache: Option<Lookups>,
    figures: Vec<Figure>,
    tables: Vec<Table>,
    warnings: Vec<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Lookups {
    hits: u64,
    misses: u64,
    entries: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Figure {
    label: String,
    value: Value,
}

#[derive(Clone, Serialize, Deserialize)]
struct Table {
    title: String,
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
}

/// One upstream's statistics. The cache counters are summed over its servers. `figures` and `tables` each come from the
/// first server that has any.
#[derive(Clone, Default, Serialize)]
pub(crate) struct UpstreamStats {
    pub upstream: String,
    cache: Option<Cache>,
    figures: Vec<Figure>,
    tables: Vec<Table>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Default, Serialize)]
struct Cache {
    hits: Counter,
    misses: Counter,
    entries: u64,
    /// A rate takes two polls of a server.
    lacks_rates: bool,
}

/// Each server's cache counters at one moment, keyed by upstream and address.
type CounterSnapshot = BTreeMap<(String, String), Lookups>;

/// What one round of polls has found.
#[derive(Clone, Default)]
pub(crate) struct Polled {
    pub stats: Vec<UpstreamStats>,
    /// By upstream and address.
    pub lifeless: BTreeMap<(String, String), Lifeless>,
}

#[derive(Default)]
pub(crate) struct UpstreamStatsPoller {
    requested: Notify,
    latest: Mutex<Option<(Instant, Polled)>>,
}

impl UpstreamStatsPoller {
    /// Returns the latest results, and triggers the next poll. Old results are discarded, so the first call after an
    /// idle period returns nothing.
    pub(crate) fn latest(&self) -> Option<Polled> {
        self.requested.notify_one();
        let latest = self.latest.lock();
        latest.as_ref().filter(|(at, _)| at.elapsed() < WINDOW).map(|(_, polled)| polled.clone())
    }

    pub(crate) async fn poll(self: Arc<Self>, node: Arc<Node>) {
        let authorization = node.token().and_then(|token| HeaderValue::try_from(token.header_value()).ok());
        let mut snapshots = VecDeque::<(Instant, CounterSnapshot)>::new();
        loop {
            self.requested.notified().await;
            let upstreams = node.upstreams();
            let (responses, found) = tokio::join!(
                join_all(upstreams.iter().map(|upstream| upstream.fetch_stats(authorization.as_ref()))),
                join_all(upstreams.iter().map(|upstream| upstream.find_lifeless())),
            );
            let lifeless = upstreams.iter().zip(found).flat_map(|(upstream, found)| {
                found.into_iter().map(|(address, why)| ((upstream.name().to_owned(), address), why))
            });
            let lifeless = lifeless.collect();
            let (now, mut snapshot, mut all_stats) = (Instant::now(), CounterSnapshot::new(), Vec::new());
            snapshots.retain(|(at, _)| now - *at < WINDOW + POLL_INTERVAL / 2);
            for (upstream, responses) in upstreams.iter().zip(responses).filter(|(_, responses)| !responses.is_empty())
            {
                let mut stats = UpstreamStats { upstream: upstream.name().to_owned(), ..UpstreamStats::default() };
                for (server, body) in responses {
                    match body.and_then(|body| {
                        serde_json::from_slice::<ServerStats>(&body).map_err(|error| error.to_string())
                    }) {
                        Ok(server_stats) => {
                            let key = (stats.upstream.clone(), server);
                            let earlier = snapshots.iter().find_map(|(at, then)| Some((now - *at, *then.get(&key)?)));
                            snapshot.extend(server_stats.cache.map(|lookups| (key, lookups)));
                            stats.add(server_stats, earlier.unwrap_or_default());
                        }
                        Err(cause) => stats.warnings.push(format!("The figures of {server} cannot be read: {cause}.")),
                    }
                }
                all_stats.push(stats);
            }
            snapshots.push_back((now, snapshot));
            *self.latest.lock() = Some((now, Polled { stats: all_stats, lifeless }));
            // Release the upstreams before sleeping, because the tasks of one that a reload removed end only when it is
            // dropped.
            drop(upstreams);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

impl UpstreamStats {
    fn add(&mut self, server_stats: ServerStats, (elapsed, earlier): (Duration, Lookups)) {
        if let Some(lookups) = server_stats.cache {
            let cache = self.cache.get_or_insert_default();
            cache.lacks_rates |= elapsed.is_zero();
            cache.hits += Counter::new(lookups.hits, earlier.hits, elapsed);
            cache.misses += Counter::new(lookups.misses, earlier.misses, elapsed);
            cache.entries = cache.entries.saturating_add(lookups.entries);
        }
        if self.figures.is_empty() {
            self.figures = server_stats.figures;
        }
        if self.tables.is_empty() {
            self.tables = server_stats.tables;
        }
        self.warnings.extend(server_stats.warnings);
    }
}
