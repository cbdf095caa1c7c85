//! The dashboard, its figures, and the Prometheus metrics.
//!
//! Once a second each node makes a report of itself and leaves it in Redis. `/stats` adds up the reports that it finds
//! there, so any node can show the whole fleet.

mod assets;
mod fleet;
mod history;
mod hot_keys;
mod metrics;
mod report;
mod stats;
mod traffic;
pub(crate) mod upstream_stats;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub(crate) use self::assets::routes as page;
use self::fleet::{Fleet, Member};
use self::report::Reporter;
pub(crate) use self::stats::Stats;
use self::upstream_stats::Offers;
use crate::app::proxy::Node;

const REPORT_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Dashboard {
    figures: Arc<Figures>,
    stop: CancellationToken,
    reporting: TaskTracker,
    _polling: AbortOnDropHandle<()>,
}

/// What the admin API reads.
pub(crate) struct Figures {
    node: Arc<Node>,
    own: ArcSwap<Member>,
    fleet: Option<Fleet>,
    offers: Arc<Offers>,
}

pub(crate) fn start(node: Arc<Node>, public_port: u16) -> Dashboard {
    let mut reporter = Reporter::new(node.clone(), public_port);
    let offers = Arc::new(Offers::default());
    let polling = AbortOnDropHandle::new(tokio::spawn(offers.clone().poll(node.clone())));
    let fleet = node.redis().map(Fleet::new);
    let figures = Arc::new(Figures { own: ArcSwap::from_pointee(reporter.report()), node, fleet, offers });
    let (stop, reporting) = (CancellationToken::new(), TaskTracker::new());
    reporting.spawn(keep_reporting(figures.clone(), reporter, stop.clone()));
    reporting.close();
    Dashboard { figures, stop, reporting, _polling: polling }
}

impl Dashboard {
    pub(crate) fn figures(&self) -> Arc<Figures> {
        self.figures.clone()
    }

    /// Tells the fleet that this node stops on purpose, so that nobody is warned of its silence.
    pub(crate) async fn leave(self) {
        self.stop.cancel();
        self.reporting.wait().await;
    }
}

impl Figures {
    /// The fleet's, or those of the node with this id. `None` if there is no such node.
    pub(crate) async fn stats(&self, node: Option<String>) -> Option<Stats> {
        let others = match &self.fleet {
            Some(fleet) => fleet.members().await.map_err(|error| error.to_string()),
            None => Ok(Vec::new()),
        };
        Stats::new(&self.own.load(), others, self.offers.latest(), node)
    }

    /// This node's, in Prometheus's text format.
    pub(crate) fn metrics(&self) -> String {
        metrics::render(&self.node, self.own.load().report.started_ms)
    }
}

async fn keep_reporting(figures: Arc<Figures>, mut reporter: Reporter, stop: CancellationToken) {
    let mut ticks = interval(REPORT_EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut shared_slot = None;
    loop {
        let has_left = stop.run_until_cancelled(ticks.tick()).await.is_none();
        let mut own = reporter.report();
        own.report.has_left = has_left;
        let own = Arc::new(own);
        figures.own.store(own.clone());
        if let Some(fleet) = &figures.fleet {
            // The history is the bulk of a report, and changes only once a slot.
            let slot = Some(history::slot(own.report.clock_ms));
            match fleet.publish(&own, has_left || slot != shared_slot).await {
                Ok(()) => shared_slot = slot,
                Err(error) => tracing::debug!(%error, "cannot share this node's figures"),
            }
        }
        if has_left {
            return;
        }
    }
}
