//! A rolling upgrade from another build, one process at a time, under the freshness checker's load and a sale.

use std::path::Path;
use std::time::Duration;

use tokio::time::sleep;

use super::Counts;
use super::load::Load;
use super::round::{BETWEEN_READS, wait_for_caches};
use super::sale::{RunningSale, SaleAudit};
use super::stack::{Setup, Stack};
use super::warm_pages::{WARM_PAGES, WarmPages};
use crate::backend::Backend;

/// Enough for the sale to last through every step.
const STOCK: u64 = 1000;
/// How long the fleet runs in each mixed state.
const STEP_DURATION: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Change {
    Backend { index: usize, is_new: bool, writes_orders: bool },
    Gateway(usize),
    RestartRedis,
}

/// At first only an old backend writes orders and then only a new one, so that orders have to cross in each direction.
const STEPS: [(&str, Change); 8] = [
    ("a new backend that writes no orders", Change::Backend { index: 0, is_new: true, writes_orders: false }),
    ("one new gateway", Change::Gateway(1)),
    ("the new backend writes too", Change::Backend { index: 0, is_new: true, writes_orders: true }),
    ("the old backend writes no orders", Change::Backend { index: 1, is_new: false, writes_orders: false }),
    ("Redis restarts under the mixed fleet", Change::RestartRedis),
    ("all backends new", Change::Backend { index: 1, is_new: true, writes_orders: true }),
    ("two new gateways", Change::Gateway(0)),
    ("all gateways new", Change::Gateway(2)),
];

#[derive(Debug)]
pub struct UpgradeStep {
    pub name: &'static str,
    pub counts: Counts,
    /// What pages that were cached after the change cost the origin, once many other pages had been purged.
    pub origin_requests: u64,
    /// Whether every backend knew of an order that any other had just accepted.
    pub orders_crossed: bool,
    restarted_redis: bool,
}

impl UpgradeStep {
    pub fn is_correct(&self) -> bool {
        self.counts.is_within_bounds()
            && (self.counts.stale_reads == 0 || self.restarted_redis)
            && self.counts.writes > 0
            && self.origin_requests <= WARM_PAGES / 10
            && self.orders_crossed
    }
}

/// `old` is the folder with the two programs to start from.
pub async fn upgrade(old: &Path, mut report: impl FnMut(UpgradeStep)) -> SaleAudit {
    let mut stack = Stack::start_from(Setup::default(), Some(old.to_owned())).await;
    let load = Load::start(&stack, BETWEEN_READS).await;
    let mut sale = RunningSale::open(&stack, STOCK).await;
    for (name, change) in STEPS {
        apply(change, &mut stack, &load, old).await;
        wait_for_caches(&stack).await;
        let pages = WarmPages::load(&stack.gateways).await;
        let (orders_crossed, ()) = tokio::join!(sale.order_at_each_backend(&stack), sleep(STEP_DURATION));
        let origin_requests = pages.origin_requests(&stack.gateways).await;
        let restarted_redis = matches!(change, Change::RestartRedis);
        report(UpgradeStep { name, counts: load.take_counts(), origin_requests, orders_crossed, restarted_redis });
    }
    sale.close(&stack).await
}

async fn apply(change: Change, stack: &mut Stack, load: &Load, old: &Path) {
    match change {
        Change::Backend { index, is_new, writes_orders } => {
            let mut builder = Backend::builder(&stack.database, &stack.redis.toml()).demo();
            builder.address = stack.backends[index].address;
            let builder = builder.binaries((!is_new).then(|| old.to_owned()));
            stack.backends[index].process.stop().await;
            stack.backends[index] = builder.config(if writes_orders { "" } else { "sale.writers = 0" }).start().await;
        }
        Change::Gateway(index) => {
            load.ignore_failures_of(Some(index));
            let stopped = stack.gateways.remove(index);
            stopped.process.stop().await;
            stack.gateways.insert(index, stopped.builder.binaries(None).start().await);
            load.ignore_failures_of(None);
        }
        Change::RestartRedis => stack.redis.restart().await,
    }
}
