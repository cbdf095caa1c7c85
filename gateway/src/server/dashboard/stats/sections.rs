//! The sections of `/stats`, and how each is aggregated from the nodes' reports.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::app::observe::Histogram;
use crate::app::server::dashboard::report::{NodeSnapshot, Report};
use crate::app::server::dashboard::traffic::{Counter, Traffic, WindowedCounts};
use crate::app::upstream::Lifeless;

/// The responses that were not stored for one reason, in total and by route.
#[derive(Default, Serialize)]
pub(super) struct NotStored {
    responses: Counter,
    routes: BTreeMap<String, u64>,
}

impl NotStored {
    pub(super) fn all(reports: &[&Report]) -> BTreeMap<String, Self> {
        let mut reasons = BTreeMap::<_, Self>::new();
        for (name, route) in reports.iter().flat_map(|report| &report.routes) {
            for (reason, &counter) in &route.not_stored {
                let sum = reasons.entry(reason.clone()).or_default();
                sum.responses += counter;
                *sum.routes.entry(name.clone()).or_default() += counter.total;
            }
        }
        reasons
    }
}

#[derive(Default, Serialize)]
pub(super) struct Memory {
    bytes: u64,
    capacity: u64,
    entries: u64,
    evictions: Counter,
}

impl Memory {
    pub(super) fn of(reports: &[&Report]) -> Self {
        let mut sum = Self::default();
        for report in reports {
            sum.bytes += report.memory.bytes;
            sum.capacity += report.memory.capacity;
            sum.entries += report.memory.entries;
            sum.evictions += report.evictions;
        }
        sum
    }
}

#[derive(Default, Serialize)]
pub(super) struct Disk {
    bytes: u64,
    capacity: u64,
    files: u64,
    evictions: u64,
    /// The numbers of nodes on which the index is loading, and on which the disk is failing.
    loading_on: usize,
    failing_on: usize,
}

impl Disk {
    /// `None` if no node has a disk tier.
    pub(super) fn of(reports: &[&Report]) -> Option<Self> {
        let mut all = None::<Self>;
        for disk in reports.iter().filter_map(|report| report.disk.as_ref()) {
            let sum = all.get_or_insert_default();
            sum.bytes += disk.bytes;
            sum.capacity += disk.capacity;
            sum.files += disk.files;
            sum.evictions += disk.evictions;
            sum.loading_on += usize::from(disk.is_loading);
            sum.failing_on += usize::from(disk.failure.is_some());
        }
        all
    }
}

#[derive(Serialize)]
pub(super) struct Purges {
    acknowledged: u64,
    failed: u64,
    p50: Option<f64>,
}

impl Purges {
    pub(super) fn of(reports: &[&Report]) -> Self {
        let mut times = Histogram::default();
        reports.iter().for_each(|report| times += &report.purges.acknowledged);
        let failed = reports.iter().map(|report| report.purges.failed).sum();
        Self { acknowledged: times.count(), failed, p50: times.quantile(0.5) }
    }
}

/// Every node has its own filter. The sizes and the age here are the maximum over all nodes.
#[derive(Default, Serialize)]
pub(super) struct Guard {
    /// The number of nodes on which the guard is open.
    open_on: usize,
    ids: u64,
    bytes: u64,
    age_seconds: Option<u64>,
    refusals: u64,
}

impl Guard {
    pub(super) fn all(reports: &[&Report]) -> BTreeMap<String, Self> {
        let mut guards = BTreeMap::<_, Self>::new();
        for report in reports {
            for guard in &report.guards {
                let sum = guards.entry(guard.name.clone()).or_default();
                sum.open_on += usize::from(!guard.in_force || !report.log.leased);
                sum.ids = sum.ids.max(guard.ids + guard.added);
                sum.bytes = sum.bytes.max(guard.bytes);
                sum.age_seconds = sum.age_seconds.max(guard.age_seconds);
                sum.refusals += guard.refusals;
            }
        }
        guards
    }
}

#[derive(Default, Serialize)]
pub(super) struct Upstream {
    in_flight: usize,
    max_in_flight: usize,
    queued: usize,
    refused: u64,
    servers: BTreeMap<String, Server>,
}

#[derive(Default, Serialize)]
struct Server {
    /// The number of nodes that have marked this server down.
    down_on: usize,
    /// It counts as up, but the node that made this response finds it `down` or `stalled`.
    found: Option<&'static str>,
    backup: bool,
    failures: u64,
}

impl Upstream {
    pub(super) fn all(reports: &[&Report], lifeless: &BTreeMap<(String, String), Lifeless>) -> BTreeMap<String, Self> {
        let mut upstreams = BTreeMap::<_, Self>::new();
        for upstream in reports.iter().flat_map(|report| &report.upstreams) {
            let sum = upstreams.entry(upstream.name.clone()).or_default();
            sum.in_flight += upstream.in_flight;
            sum.max_in_flight += upstream.max_in_flight;
            sum.queued += upstream.queued;
            sum.refused += upstream.refused;
            for server in &upstream.servers {
                let sum = sum.servers.entry(server.address.clone()).or_default();
                sum.down_on += usize::from(!server.up);
                sum.found = lifeless.get(&(upstream.name.clone(), server.address.clone())).map(|why| match why {
                    Lifeless::Down(_) => "down",
                    Lifeless::Stalled => "stalled",
                });
                sum.backup = server.backup;
                sum.failures += server.failures;
            }
        }
        upstreams
    }
}

/// The lag is the largest that any node measures.
#[derive(Default, Serialize)]
pub(super) struct Database {
    /// The name of the node that reads the log.
    leader: Option<String>,
    /// The number of nodes on which a sync cannot work.
    failing_on: usize,
    lag_seconds: f64,
    rows: u64,
    table_purges: u64,
    syncs: u64,
    failed_syncs: u64,
}

impl Database {
    pub(super) fn all(reports: &[&Report]) -> BTreeMap<String, Self> {
        let mut databases = BTreeMap::<_, Self>::new();
        for report in reports {
            for database in &report.databases {
                let sum = databases.entry(database.name.clone()).or_default();
                sum.leader =
                    (database.is_leader && database.is_following).then(|| report.name.clone()).or(sum.leader.take());
                sum.failing_on += usize::from(!database.is_following);
                sum.lag_seconds = sum.lag_seconds.max(database.lag_seconds);
                sum.rows += database.rows;
                sum.table_purges += database.table_purges;
                sum.syncs += database.syncs;
                sum.failed_syncs += database.failed_syncs;
            }
        }
        databases
    }
}

#[derive(Serialize)]
pub(super) struct Node {
    id: String,
    name: String,
    version: String,
    uptime_seconds: u64,
    /// `leased`, `unleased`, `silent`, or `alone` without Redis.
    state: &'static str,
    /// How many records of the purge log the node has not applied yet.
    behind: u64,
    position: u64,
    requests: Counter,
}

impl Node {
    pub(super) fn of(snapshot: &NodeSnapshot) -> Self {
        let Report { id, name, version, log, .. } = &snapshot.report;
        let mut all = WindowedCounts::default();
        snapshot.report.routes.values().for_each(|route| all += &route.counted);
        Self {
            id: id.clone(),
            name: name.clone(),
            version: version.clone(),
            uptime_seconds: snapshot.report.clock_ms.saturating_sub(snapshot.report.started_ms) / 1_000,
            state: match (snapshot.is_running(), log.shared, log.leased) {
                (false, ..) => "silent",
                (true, false, _) => "alone",
                (true, true, true) => "leased",
                (true, true, false) => "unleased",
            },
            behind: log.behind,
            position: log.position.seq,
            requests: Traffic::from(&all).requests,
        }
    }
}
