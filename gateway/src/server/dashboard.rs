//! The dashboard, the statistics behind it, and the Prometheus metrics.
//!
//! Once a second each node publishes a report of its counters and state to Redis. `/stats` sums the reports that it
//! finds there, so any node can show the whole fleet.

mod assets;
mod fleet;
mod history;
mod hot_keys;
mod metrics;
mod report;
mod stats;
mod traffic;
mod upstream_stats;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use levee_shared::{restart_on_panic, supervise};
use parking_lot::Mutex;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub(crate) use self::assets::routes as asset_routes;
use self::fleet::ReportStore;
use self::report::{NodeSnapshot, Reporter};
pub(crate) use self::stats::Stats;
use self::upstream_stats::UpstreamStatsPoller;
use crate::app::proxy::Node;

const REPORT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Dashboard {
    reports: Arc<Reports>,
    stop: CancellationToken,
    reporting: TaskTracker,
    _polling: AbortOnDropHandle<()>,
}

/// The data behind `/stats` and `/metrics`: this node's latest report, and access to those of other nodes and of
/// upstreams.
pub(crate) struct Reports {
    node: Arc<Node>,
    own: ArcSwap<NodeSnapshot>,
    fleet: Option<ReportStore>,
    upstream_stats: Arc<UpstreamStatsPoller>,
}

pub(crate) fn start(node: Arc<Node>, public_port: u16) -> Dashboard {
    let mut reporter = Reporter::new(node.clone(), public_port);
    let upstream_stats = Arc::new(UpstreamStatsPoller::default());
    let (poller, polled) = (upstream_stats.clone(), node.clone());
    let polling = supervise("upstream statistics", move || poller.clone().poll(polled.clone()));
    let polling = AbortOnDropHandle::new(tokio::spawn(polling));
    let fleet = node.redis().map(ReportStore::new);
    let reports = Arc::new(Reports { own: ArcSwap::from_pointee(reporter.report()), node, fleet, upstream_stats });
    let (stop, reporting) = (CancellationToken::new(), TaskTracker::new());
    let (reported, reporter, stopped) = (reports.clone(), Mutex::new(reporter), stop.clone());
    reporting.spawn(async move {
        restart_on_panic("reports", || report_periodically(&reported, &reporter, &stopped)).await
    });
    reporting.close();
    Dashboard { reports, stop, reporting, _polling: polling }
}

impl Dashboard {
    pub(crate) fn reports(&self) -> Arc<Reports> {
        self.reports.clone()
    }

    /// Publishes a last report that marks this node as stopped on purpose, so that the dashboard does not warn that it
    /// is missing.
    pub(crate) async fn shut_down(self) {
        self.stop.cancel();
        self.reporting.wait().await;
    }
}

impl Reports {
    /// The statistics of the fleet, or of the node with this id. `None` if there is no such node.
    pub(crate) async fn stats(&self, node: Option<String>) -> Option<Stats> {
        let others = match &self.fleet {
            Some(fleet) => fleet.read_all().await.map_err(|error| error.to_string()),
            None => Ok(Vec::new()),
        };
        Stats::new(&self.own.load(), others, self.upstream_stats.latest(), &self.node, node)
    }

    /// This node's metrics, in Prometheus's text format.
    pub(crate) fn metrics(&self) -> String {
        metrics::render(&self.node, self.own.load().report.started_ms)
    }
}

async fn report_periodically(reports: &Reports, reporter: &Mutex<Reporter>, stop: &CancellationToken) {
    let mut ticks = interval(REPORT_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut published_slot = None;
    loop {
        let has_left = stop.run_until_cancelled(ticks.tick()).await.is_none();
        let mut own = reporter.lock().report();
        own.report.has_left = has_left;
        let own = Arc::new(own);
        reports.own.store(own.clone());
        if let Some(fleet) = &reports.fleet {
            // The history is most of the data, so publish it only once per time slot.
            let slot = Some(history::slot(own.report.clock_ms));
            match fleet.publish(&own, has_left || slot != published_slot).await {
                Ok(()) => published_slot = slot,
                Err(error) => tracing::debug!(%error, "cannot share this node's statistics"),
            }
        }
        if has_left {
            return;
        }
    }
}
