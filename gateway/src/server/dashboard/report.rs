//! What one node says of itself.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use levee_shared::LogStatus;
use serde::{Deserialize, Serialize};

use super::REPORT_EVERY;
use super::fleet::Member;
use super::history::History;
use super::hot_keys::{HotKey, HotKeys};
use super::traffic::{Counted, Tally, WINDOW};
use super::warnings::{self, Warning};
use crate::app::cache::MemoryStatus;
use crate::app::observe::{Counts, PurgeMetrics};
use crate::app::proxy::Node;
use crate::app::route::guard::GuardStatus;
use crate::app::upstream::UpstreamStatus;

const HOT_KEYS: usize = 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    /// New at every start.
    pub id: String,
    /// The machine's name and the first port that it serves.
    pub name: String,
    pub version: String,
    /// These two are by the node's own clock, in milliseconds since 1970.
    pub started_ms: u64,
    pub clock_ms: u64,
    pub has_left: bool,
    /// Only those that have had a request.
    pub routes: BTreeMap<String, RouteReport>,
    pub hot_keys: Vec<HotKey>,
    pub memory: MemoryStatus,
    pub evictions: Tally,
    pub guards: Vec<GuardStatus>,
    pub upstreams: Vec<UpstreamStatus>,
    pub log: LogStatus,
    pub purges: PurgeMetrics,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RouteReport {
    pub counted: Counted,
    pub not_stored: BTreeMap<String, Tally>,
}

/// The counters at one moment.
#[derive(Default)]
struct Reading {
    routes: BTreeMap<String, (Counts, BTreeMap<&'static str, u64>)>,
    evictions: u64,
}

pub(super) struct Reporter {
    node: Arc<Node>,
    id: String,
    name: String,
    started_ms: u64,
    /// Those within the window, oldest first.
    readings: VecDeque<(Instant, Reading)>,
    last: Counts,
    last_ms: u64,
    history: History,
    hot_keys: HotKeys,
}

impl Reporter {
    pub(super) fn new(node: Arc<Node>, public_port: u16) -> Self {
        let started_ms = clock_ms();
        Self {
            id: format!("{:016x}", rand::random::<u64>()),
            name: format!("{}:{}", hostname::get().unwrap_or_default().to_string_lossy(), public_port),
            started_ms,
            readings: [(Instant::now(), Reading::default())].into(),
            last: Counts::default(),
            last_ms: started_ms,
            history: History::default(),
            hot_keys: HotKeys::default(),
            node,
        }
    }

    pub(super) fn report(&mut self) -> Member {
        let (node, now, clock_ms) = (self.node.clone(), Instant::now(), clock_ms());
        let (observer, memory) = (node.observer(), node.memory());
        let routes =
            observer.routes().into_iter().map(|route| (route.name().into(), (route.counts(), route.reasons())));
        let reading = Reading { routes: routes.collect(), evictions: memory.evictions };

        let mut all = Counts::default();
        reading.routes.values().for_each(|(counts, _)| all += counts);
        // Booked where the interval began, so that a slot is complete with the first report after it.
        self.history.add(self.last_ms.min(clock_ms), &all.since(&self.last));
        (self.last, self.last_ms) = (all, clock_ms);
        self.hot_keys.add(observer.take_samples().into_iter().map(|sample| HotKey {
            hits: if sample.is_hit { sample.weight } else { 0 },
            requests: sample.weight,
            key: sample.key,
        }));

        while self.readings.len() > 1 && now - self.readings[0].0 > WINDOW + REPORT_EVERY / 2 {
            self.readings.pop_front();
        }
        let earlier = &self.readings[0].1;
        let mut report = Report {
            id: self.id.clone(),
            name: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_ms: self.started_ms,
            clock_ms,
            has_left: false,
            routes: reading.routes_since(earlier),
            hot_keys: self.hot_keys.top(HOT_KEYS),
            evictions: Tally::new(reading.evictions, earlier.evictions, WINDOW),
            memory,
            guards: node.guards().status(),
            upstreams: node.upstreams().iter().map(|upstream| upstream.status()).collect(),
            log: node.log().status(),
            purges: observer.purges(),
            warnings: Vec::new(),
        };
        report.warnings = warnings::of_node(&node, &report);
        self.readings.push_back((now, reading));
        Member { report, history: self.history.clone(), age: Duration::ZERO }
    }
}

impl Reading {
    fn routes_since(&self, earlier: &Self) -> BTreeMap<String, RouteReport> {
        let unseen = Default::default();
        let used = self.routes.iter().filter(|(_, (counts, _))| counts.requests() > 0);
        used.map(|(name, (counts, reasons))| {
            let (counts_then, reasons_then) = earlier.routes.get(name).unwrap_or(&unseen);
            let not_stored = reasons.iter().map(|(&reason, &total)| {
                (reason.to_owned(), Tally::new(total, reasons_then.get(reason).copied().unwrap_or(0), WINDOW))
            });
            let counted = Counted { total: counts.clone(), recent: counts.since(counts_then) };
            (name.clone(), RouteReport { counted, not_stored: not_stored.collect() })
        })
        .collect()
    }
}

fn clock_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
