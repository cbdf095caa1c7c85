//! The periodic check of all live sales, which every backend runs once a second.
//!
//! It updates the metrics, wakes the workers for streams that have messages, and starts a reconciliation of each sale.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::{
    failure_log::FailureLog,
    metrics::SaleMetrics,
    queue::OrderQueue,
    reconcile::Reconciler,
    state::{RedisSnapshot, SaleReader, SaleRow},
    store,
};
use crate::{
    db::{Db, Id},
    error::{Error, Result},
    tasks::Tasks,
};

const INTERVAL: Duration = Duration::from_secs(1);
const DATABASE_TIMEOUT: Duration = Duration::from_secs(3);
/// If a sale has pending orders but an empty stream for this many sweeps in a row, their messages count as lost.
const STALLED_SWEEPS: u32 = 10;

pub(super) struct Sweeper {
    pub db: Db,
    pub reader: Arc<SaleReader>,
    pub queue: Arc<OrderQueue>,
    pub reconciler: Arc<Reconciler>,
    pub metrics: Arc<SaleMetrics>,
    pub tasks: Tasks,
    /// False with `sale.writers = 0`. Such a backend leaves stalled orders to the others.
    pub writes_orders: bool,
}

impl Sweeper {
    /// Runs until the backend shuts down.
    pub(super) async fn run(self) {
        let mut stalls = HashMap::new();
        let mut failures = FailureLog::new("checking sales");
        loop {
            failures.record(self.sweep(&mut stalls).await);
            sleep(INTERVAL).await;
        }
    }

    /// `stalls` counts, for each sale, the sweeps in a row that found it stalled.
    async fn sweep(&self, stalls: &mut HashMap<Id, u32>) -> Result<()> {
        let read = async {
            self.metrics.dead_letters.set(store::count_dead_letters(&self.db).await?);
            self.reader.live_sales().await
        };
        let fresh = timeout(DATABASE_TIMEOUT, read).await.map_err(|late| Error::unavailable("the database", late));
        let fresh = fresh.flatten();

        // While the database is down, use the last known sales. Orders then still move on to RabbitMQ, and the metrics
        // still show how many are queued.
        let rows = fresh.clone().unwrap_or_else(|_| self.reader.cached_live_sales());
        let vouchers: Vec<Id> = rows.iter().map(|row| row.voucher).collect();
        let snapshots: Vec<_> = stream::iter(vouchers).map(|id| self.reader.snapshot(id)).buffered(32).collect().await;
        let sales: Vec<(&SaleRow, RedisSnapshot)> =
            rows.iter().zip(&snapshots).filter_map(|(row, snapshot)| Some((row, *snapshot.as_ref().ok()?))).collect();
        self.metrics.update(&sales);
        sales.iter().filter(|(_, snapshot)| snapshot.in_stream > 0).for_each(|(row, _)| self.queue.notify(row.voucher));
        // Reconciling needs current rows.
        fresh?;

        let previous = std::mem::take(stalls);
        for (row, snapshot) in sales {
            let stalled = snapshot.pending > 0 && snapshot.in_stream == 0 && self.writes_orders;
            let sweeps = if stalled { previous.get(&row.voucher).unwrap_or(&0) + 1 } else { 0 };
            stalls.insert(row.voucher, sweeps % STALLED_SWEEPS);
            let (reconciler, row) = (self.reconciler.clone(), row.clone());
            self.tasks.spawn(async move {
                if let Err(error) = reconciler.reconcile(&row, snapshot, sweeps == STALLED_SWEEPS).await {
                    tracing::warn!("cannot reconcile sale {}: {error}", row.voucher);
                }
            });
        }
        snapshots.into_iter().try_for_each(|snapshot| snapshot.map(drop))
    }
}
