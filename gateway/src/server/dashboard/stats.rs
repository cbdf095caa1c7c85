//! The response to `GET /stats`: the sum of the nodes' reports.

mod sections;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;

use self::sections::{Database, Disk, Guard, Memory, Node, NotStored, Purges, Upstream};
use super::history::Series;
use super::hot_keys::{HotKey, hottest};
use super::report::{NodeSnapshot, Report};
use super::traffic::{Traffic, WINDOW, WindowedCounts};
use super::upstream_stats::{Polled, UpstreamStats};
use super::warnings::{self, Severity, Warning};
use crate::app::proxy;
use crate::app::route::room::RoomStatus;

const HOT_KEYS: usize = 10;
/// How long a node that has stopped reporting stays in the list of nodes.
const LIST_MISSING_FOR: Duration = Duration::from_secs(120);
const MAX_ERROR_SHARE: f64 = 0.05;

#[derive(Serialize)]
pub(crate) struct Stats {
    /// The id of the node that served this response.
    node: String,
    /// The id of the node that the statistics are limited to, or `None` for the whole fleet.
    scope: Option<String>,
    window_seconds: u64,
    warnings: Vec<FleetWarning>,
    /// The upstreams have not been polled lately, so warnings about them may be missing. They are being polled now.
    is_checking: bool,
    traffic: Traffic,
    history: Series,
    routes: BTreeMap<String, Traffic>,
    hot_keys: Vec<HotKey>,
    costly_urls: Vec<HotKey>,
    not_stored: BTreeMap<String, NotStored>,
    memory: Memory,
    disk: Option<Disk>,
    purges: Purges,
    guards: BTreeMap<String, Guard>,
    upstreams: BTreeMap<String, Upstream>,
    databases: BTreeMap<String, Database>,
    /// As the node that served this response sees them, which is for the whole fleet.
    rooms: Vec<RoomStatus>,
    /// When each of that node's certificates expires, in seconds since 1970.
    certificates: BTreeMap<String, u64>,
    #[serde(rename = "offers")]
    upstream_stats: Vec<UpstreamStats>,
    /// Lists the whole fleet, regardless of `scope`.
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct FleetWarning {
    #[serde(flatten)]
    warning: Warning,
    /// The names of the nodes that it is about.
    nodes: BTreeSet<String>,
}

impl Stats {
    /// `None` if the scope names no node.
    pub(crate) fn new(
        own: &NodeSnapshot,
        published: Result<Vec<NodeSnapshot>, String>,
        polled: Option<Polled>,
        gateway: &proxy::Node,
        scope: Option<String>,
    ) -> Option<Self> {
        let others = published.iter().flatten().filter(|snapshot| snapshot.report.id != own.report.id);
        let mut snapshots: Vec<_> = others.chain([own]).collect();
        snapshots.sort_by_key(|snapshot| (&snapshot.report.name, snapshot.report.started_ms));
        // A restarted node has the same name and a new id. Its old id is not reported as missing.
        let is_replaced = |snapshot: &NodeSnapshot| {
            snapshots.iter().any(|other| other.report.name == snapshot.report.name && other.age < snapshot.age)
        };
        let is_missing = |snapshot: &NodeSnapshot| {
            !snapshot.report.has_left && snapshot.age < LIST_MISSING_FOR && !is_replaced(snapshot)
        };
        let listed: Vec<_> =
            snapshots.iter().copied().filter(|snapshot| snapshot.is_running() || is_missing(snapshot)).collect();

        let mut in_scope = snapshots.clone();
        if let Some(id) = &scope {
            listed.iter().find(|snapshot| snapshot.report.id == *id)?;
            in_scope.retain(|snapshot| snapshot.report.id == *id);
        }
        let reports: Vec<&Report> =
            in_scope.iter().filter(|snapshot| snapshot.is_running()).map(|snapshot| &snapshot.report).collect();

        let (mut all, mut routes) = (WindowedCounts::default(), BTreeMap::<&String, WindowedCounts>::new());
        for (name, route) in reports.iter().flat_map(|report| &report.routes) {
            all += &route.counted;
            *routes.entry(name).or_default() += &route.counted;
        }
        let traffic = Traffic::from(&all);
        let clock_ms = own.report.clock_ms;
        let is_checking = polled.is_none();
        let Polled { stats: upstream_stats, lifeless } = polled.unwrap_or_default();
        let of_upstreams = own.report.upstreams.iter().flat_map(|upstream| warnings::of_lifeless(upstream, &lifeless));
        let seconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let certificates = gateway
            .observer()
            .certificates
            .lock()
            .all()
            .map(|(name, valid)| (name.into(), seconds(valid.end)))
            .collect();
        Some(Self {
            is_checking,
            certificates,
            costly_urls: hottest(reports.iter().flat_map(|report| report.costly_urls.iter().cloned()), HOT_KEYS),
            node: own.report.id.clone(),
            scope,
            window_seconds: WINDOW.as_secs(),
            warnings: merge_warnings(&listed, published.as_ref().err(), of_upstreams, &upstream_stats, &traffic),
            traffic,
            history: Series::new(
                in_scope.iter().map(|snapshot| (&snapshot.history, snapshot.clock_offset_ms(clock_ms))),
                clock_ms,
            ),
            routes: routes.into_iter().map(|(name, counted)| (name.clone(), Traffic::from(&counted))).collect(),
            hot_keys: hottest(reports.iter().flat_map(|report| report.hot_keys.iter().cloned()), HOT_KEYS),
            not_stored: NotStored::all(&reports),
            memory: Memory::of(&reports),
            disk: Disk::of(&reports),
            purges: Purges::of(&reports),
            guards: Guard::all(&reports),
            upstreams: Upstream::all(&reports, &lifeless),
            databases: Database::all(&reports),
            rooms: gateway.rooms(),
            upstream_stats,
            nodes: listed.iter().map(|snapshot| Node::of(snapshot)).collect(),
        })
    }
}

/// Merges identical warnings from different nodes, and sorts them with the most severe first.
fn merge_warnings(
    snapshots: &[&NodeSnapshot],
    redis_error: Option<&String>,
    of_upstreams: impl Iterator<Item = Warning>,
    upstream_stats: &[UpstreamStats],
    traffic: &Traffic,
) -> Vec<FleetWarning> {
    let mut merged = BTreeMap::<Warning, BTreeSet<String>>::new();
    let silent = [Severity::Warning.of("A node has stopped reporting. It is down, or cut off from Redis.")];
    for snapshot in snapshots {
        for warning in if snapshot.is_running() { &snapshot.report.warnings[..] } else { &silent } {
            merged.entry(warning.clone()).or_default().insert(snapshot.report.name.clone());
        }
    }
    let mut fleet_wide = Vec::new();
    if let Some(cause) = redis_error {
        fleet_wide.push(format!("Only this node is shown, since the others' figures are in Redis: {cause}."));
    }
    if traffic.server_errors.rate > MAX_ERROR_SHARE * traffic.requests.rate {
        fleet_wide.push(format!("More than {:.0}% of requests are ending in a 5xx status.", MAX_ERROR_SHARE * 100.0));
    }
    for stats in upstream_stats {
        fleet_wide.extend(stats.warnings.iter().map(|text| format!("Upstream {}: {text}", stats.upstream)));
    }
    let fleet_wide = fleet_wide.into_iter().map(|text| Severity::Warning.of(text)).chain(of_upstreams);
    merged.extend(fleet_wide.map(|warning| (warning, BTreeSet::new())));
    merged.into_iter().map(|(warning, nodes)| FleetWarning { warning, nodes }).collect()
}
