//! A node's report of its counters and state.
//!
//! Reports are shared through Redis as JSON, also between nodes of different releases, so field names must not change.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use levee_shared::LogStatus;
use levee_shared::cdc::FollowerStatus;
use serde::{Deserialize, Serialize};

use super::REPORT_INTERVAL;
use super::history::History;
use super::hot_keys::{HotKey, HotKeys};
use super::traffic::{Counter, WINDOW, WindowedCounts};
use super::warnings::{self, Warning};
use crate::app::cache::{DiskStatus, MemoryStatus};
use crate::app::observe::{Counts, PurgeMetrics};
use crate::app::proxy::Node;
use crate::app::route::guard::GuardStatus;
use crate::app::upstream::UpstreamStatus;

const HOT_KEYS: usize = 20;
/// A node whose last report is older than this no longer counts as running.
const MAX_REPORT_AGE: Duration = Duration::from_secs(6);

/// One node's latest report, with its traffic history.
pub(crate) struct NodeSnapshot {
    pub report: Report,
    pub history: History,
    /// The time since the report was made.
    pub age: Duration,
}

impl NodeSnapshot {
    pub(crate) fn is_running(&self) -> bool {
        !self.report.has_left && self.age < MAX_REPORT_AGE
    }

    /// How many milliseconds that node's clock is behind ours, given our current time.
    pub(crate) fn clock_offset_ms(&self, clock_ms: u64) -> i64 {
        clock_ms.wrapping_sub(self.age.as_millis() as u64).wrapping_sub(self.report.clock_ms).cast_signed()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    /// A random id, which changes at every start.
    pub id: String,
    /// The machine's name and the first port that it serves.
    pub name: String,
    pub version: String,
    /// `started_ms` and `clock_ms` are Unix times in milliseconds, by the node's own clock.
    pub started_ms: u64,
    pub clock_ms: u64,
    /// Set in the last report of a node that shuts down cleanly.
    pub has_left: bool,
    /// Only the routes that have had a request.
    pub routes: BTreeMap<String, RouteReport>,
    pub hot_keys: Vec<HotKey>,
    pub memory: MemoryStatus,
    pub evictions: Counter,
    pub guards: Vec<GuardStatus>,
    pub upstreams: Vec<UpstreamStatus>,
    pub log: LogStatus,
    pub purges: PurgeMetrics,
    pub warnings: Vec<Warning>,
    #[serde(default)]
    pub databases: Vec<FollowerStatus>,
    #[serde(default)]
    pub disk: Option<DiskStatus>,
    #[serde(default)]
    pub costly_urls: Vec<HotKey>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RouteReport {
    pub counted: WindowedCounts,
    pub not_stored: BTreeMap<String, Counter>,
}

/// The counters at one moment.
#[derive(Default)]
struct CounterSnapshot {
    routes: BTreeMap<String, (Counts, BTreeMap<&'static str, u64>)>,
    evictions: u64,
}

pub(super) struct Reporter {
    node: Arc<Node>,
    id: String,
    name: String,
    started_ms: u64,
    /// The snapshots within the rate window, oldest first.
    snapshots: VecDeque<(Instant, CounterSnapshot)>,
    last: Counts,
    last_ms: u64,
    history: History,
    hot_keys: HotKeys,
    costly_urls: HotKeys,
}

impl Reporter {
    pub(super) fn new(node: Arc<Node>, public_port: u16) -> Self {
        let started_ms = clock_ms();
        Self {
            id: format!("{:016x}", rand::random::<u64>()),
            name: format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), public_port),
            started_ms,
            snapshots: [(Instant::now(), CounterSnapshot::default())].into(),
            last: Counts::default(),
            last_ms: started_ms,
            history: History::default(),
            hot_keys: HotKeys::default(),
            costly_urls: HotKeys::default(),
            node,
        }
    }

    pub(super) fn report(&mut self) -> NodeSnapshot {
        let (node, now, clock_ms) = (self.node.clone(), Instant::now(), clock_ms());
        let (observer, memory) = (node.observer(), node.memory());
        let routes = observer
            .routes()
            .into_iter()
            .map(|route| (route.name().into(), (route.counts(), route.not_stored_by_reason())));
        let snapshot = CounterSnapshot { routes: routes.collect(), evictions: memory.evictions };

        let mut all = Counts::default();
        snapshot.routes.values().for_each(|(counts, _)| all += counts);
        // Count the requests in the slot where the interval began, so that a slot is complete after the first report
        // that follows it.
        self.history.add(self.last_ms.min(clock_ms), &all.since(&self.last));
        (self.last, self.last_ms) = (all, clock_ms);
        self.hot_keys.add(observer.take_samples().into_iter().map(|sample| HotKey {
            hits: if sample.is_hit { sample.weight } else { 0 },
            requests: sample.weight,
            key: sample.key,
            ..HotKey::default()
        }));
        self.costly_urls.add(observer.take_origin_samples().into_iter().map(|sample| HotKey {
            hits: 0,
            requests: sample.weight,
            micros: (sample.elapsed.as_micros() as u64).saturating_mul(sample.weight),
            reason: sample.reason.map(Into::into),
            key: sample.key,
        }));

        while self.snapshots.len() > 1 && now - self.snapshots[0].0 > WINDOW + REPORT_INTERVAL / 2 {
            self.snapshots.pop_front();
        }
        let earlier = &self.snapshots[0].1;
        let mut report = Report {
            id: self.id.clone(),
            name: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_ms: self.started_ms,
            clock_ms,
            has_left: false,
            routes: snapshot.routes_since(earlier),
            hot_keys: self.hot_keys.top(HOT_KEYS),
            evictions: Counter::new(snapshot.evictions, earlier.evictions, WINDOW),
            memory,
            guards: node.guards().status(),
            upstreams: node.upstreams().iter().map(|upstream| upstream.status()).collect(),
            log: node.log().status(),
            purges: observer.purges(),
            warnings: Vec::new(),
            databases: node.databases().status(),
            disk: node.disk(),
            costly_urls: self.costly_urls.top(HOT_KEYS),
        };
        report.warnings = warnings::of_node(&node, &report.log, &report.upstreams, &report.guards);
        report.warnings.extend(report.databases.iter().flat_map(warnings::of_database));
        report.warnings.extend(report.disk.iter().flat_map(warnings::of_disk));
        self.snapshots.push_back((now, snapshot));
        NodeSnapshot { report, history: self.history.clone(), age: Duration::ZERO }
    }
}

impl CounterSnapshot {
    fn routes_since(&self, earlier: &Self) -> BTreeMap<String, RouteReport> {
        let zero = Default::default();
        let used = self.routes.iter().filter(|(_, (counts, _))| counts.requests() > 0);
        used.map(|(name, (counts, reasons))| {
            let (earlier_counts, earlier_reasons) = earlier.routes.get(name).unwrap_or(&zero);
            let not_stored = reasons.iter().map(|(&reason, &total)| {
                (reason.to_owned(), Counter::new(total, earlier_reasons.get(reason).copied().unwrap_or(0), WINDOW))
            });
            let counted = WindowedCounts { total: counts.clone(), recent: counts.since(earlier_counts) };
            (name.clone(), RouteReport { counted, not_stored: not_stored.collect() })
        })
        .collect()
    }
}

fn clock_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
