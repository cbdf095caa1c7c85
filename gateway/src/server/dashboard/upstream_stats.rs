//! The figures that upstreams offer at their `stats` path. They are fetched only while somebody is looking.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use http::HeaderValue;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;

use super::traffic::{Tally, WINDOW};
use crate::app::proxy::Node;

const PAUSE: Duration = Duration::from_secs(2);

/// What one server answers.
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

/// One upstream's figures. Its servers' caches are added up; figures and tables are those of the first that has any.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Offer {
    pub upstream: String,
    cache: Option<Cache>,
    figures: Vec<Figure>,
    tables: Vec<Table>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Default, Serialize)]
struct Cache {
    hits: Tally,
    misses: Tally,
    entries: u64,
}

/// Each server's lookups at one moment, by upstream and address.
type Reading = BTreeMap<(String, String), Lookups>;

#[derive(Default)]
pub(crate) struct Offers {
    wanted: Notify,
    latest: Mutex<Option<(Instant, Vec<Offer>)>>,
}

impl Offers {
    /// Also asks for newer ones. After a pause in looking, the first call finds none.
    pub(crate) fn latest(&self) -> Vec<Offer> {
        self.wanted.notify_one();
        let latest = self.latest.lock();
        latest.iter().filter(|(at, _)| at.elapsed() < WINDOW).flat_map(|(_, offers)| offers.clone()).collect()
    }

    pub(crate) async fn poll(self: Arc<Self>, node: Arc<Node>) {
        let authorization = node.token().and_then(|token| HeaderValue::try_from(token.header_value()).ok());
        let mut readings = VecDeque::<(Instant, Reading)>::new();
        loop {
            self.wanted.notified().await;
            let upstreams = node.upstreams();
            let answers = join_all(upstreams.iter().map(|upstream| upstream.fetch_stats(authorization.as_ref()))).await;
            let (now, mut reading, mut offers) = (Instant::now(), Reading::new(), Vec::new());
            readings.retain(|(at, _)| now - *at < WINDOW + PAUSE / 2);
            for (upstream, answers) in upstreams.iter().zip(answers).filter(|(_, answers)| !answers.is_empty()) {
                let mut offer = Offer { upstream: upstream.name().to_owned(), ..Offer::default() };
                for (server, body) in answers {
                    match body.and_then(|body| {
                        serde_json::from_slice::<ServerStats>(&body).map_err(|error| error.to_string())
                    }) {
                        Ok(answer) => {
                            let key = (offer.upstream.clone(), server);
                            let earlier = readings.iter().find_map(|(at, then)| Some((now - *at, *then.get(&key)?)));
                            reading.extend(answer.cache.map(|lookups| (key, lookups)));
                            offer.add(answer, earlier.unwrap_or_default());
                        }
                        Err(cause) => offer.warnings.push(format!("The figures of {server} cannot be read: {cause}.")),
                    }
                }
                offers.push(offer);
            }
            readings.push_back((now, reading));
            *self.latest.lock() = Some((now, offers));
            // A removed upstream's tasks end only when it is dropped.
            drop(upstreams);
            tokio::time::sleep(PAUSE).await;
        }
    }
}

impl Offer {
    fn add(&mut self, answer: ServerStats, (between, earlier): (Duration, Lookups)) {
        if let Some(lookups) = answer.cache {
            let cache = self.cache.get_or_insert_default();
            cache.hits += Tally::new(lookups.hits, earlier.hits, between);
            cache.misses += Tally::new(lookups.misses, earlier.misses, between);
            cache.entries = cache.entries.saturating_add(lookups.entries);
        }
        if self.figures.is_empty() {
            self.figures = answer.figures;
        }
        if self.tables.is_empty() {
            self.tables = answer.tables;
        }
        self.warnings.extend(answer.warnings);
    }
}
