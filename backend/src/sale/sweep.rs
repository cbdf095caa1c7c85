//! Once a second, every backend looks at every live sale and mends what it finds.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::{
    Sales,
    metrics::FailureLog,
    sale_purge,
    state::{Row, Snapshot},
    store,
};
use crate::{
    db::{Id, Int},
    error::{Error, Result},
};

const INTERVAL: Duration = Duration::from_secs(1);
const DATABASE_TIMEOUT: Duration = Duration::from_secs(3);
/// After this many sweeps with orders pending and none in the stream, their messages count as lost.
const STALLED_SWEEPS: u32 = 10;

impl Sales {
    pub(super) async fn sweep(self: Arc<Self>) {
        let mut stalls = HashMap::new();
        let mut failures = FailureLog::new("checking sales");
        let ids = async {
            let mut failures = FailureLog::new("reserving order ids");
            loop {
                failures.note(self.ids.top_up().await);
                sleep(INTERVAL).await;
            }
        };
        let sales = async {
            loop {
                failures.note(self.sweep_once(&mut stalls).await);
                sleep(INTERVAL).await;
            }
        };
        tokio::join!(ids, sales);
    }

    async fn sweep_once(self: &Arc<Self>, stalls: &mut HashMap<Id, u32>) -> Result<()> {
        let read = async {
            self.figures.dead_letters.set(store::count_dead_letters(&self.app.db).await?);
            self.read_live().await
        };
        let fresh = timeout(DATABASE_TIMEOUT, read).await.map_err(|late| Error::unavailable("the database", late));
        let fresh = fresh.flatten();

        // Without the database, orders still move on to RabbitMQ and the figures still tell how many wait.
        let rows = fresh.clone().unwrap_or_else(|_| self.live.lock().clone());
        let vouchers: Vec<Id> = rows.iter().map(|row| row.voucher).collect();
        let snapshots: Vec<_> = stream::iter(vouchers).map(|id| self.snapshot(id)).buffered(32).collect().await;
        let seen: Vec<(&Row, Snapshot)> =
            rows.iter().zip(&snapshots).filter_map(|(row, snapshot)| Some((row, *snapshot.as_ref().ok()?))).collect();
        self.figures.show(&seen);
        seen.iter().filter(|(_, snapshot)| snapshot.in_stream > 0).for_each(|(row, _)| self.waiting.add(row.voucher));
        fresh?;

        let before = std::mem::take(stalls);
        for (row, snapshot) in seen {
            let stalled = snapshot.pending > 0 && snapshot.in_stream == 0 && self.config.writers > 0;
            let sweeps = if stalled { before.get(&row.voucher).unwrap_or(&0) + 1 } else { 0 };
            stalls.insert(row.voucher, sweeps % STALLED_SWEEPS);
            let (sales, row) = (self.clone(), row.clone());
            self.app.tasks.spawn(async move {
                if let Err(error) = sales.mend(&row, snapshot, sweeps == STALLED_SWEEPS).await {
                    tracing::warn!("cannot mend sale {}: {error}", row.voucher);
                }
            });
        }
        snapshots.into_iter().try_for_each(|snapshot| snapshot.map(drop))
    }

    /// `row` was read before `snapshot`.
    async fn mend(&self, row: &Row, snapshot: Snapshot, stalled: bool) -> Result<()> {
        if !snapshot.follows(row, self.app.zones) {
            self.rebuild(row.voucher, None).await?;
        } else if snapshot.restocked < row.restocked.0 {
            self.app.outbox.purge(&sale_purge(row.voucher)).await?;
        } else if row.spoiled != Int(0) || self.has_drifted(row, snapshot).await? {
            self.rebuild(row.voucher, Some(row.generation)).await?;
        } else if stalled {
            self.drain(row.voucher).await?;
        }
        Ok(())
    }

    /// Whether the two stocks differ by more than the orders on their way explain, as after a change by hand or a
    /// failover that lost writes. Between restocks the database's stock only falls, so an earlier reading is an upper
    /// bound on Redis's stock, and a later one a lower bound on that stock plus the pending orders.
    async fn has_drifted(&self, earlier: &Row, snapshot: Snapshot) -> Result<bool> {
        let comparable = |row: &Row| row.restocked.0 == snapshot.restocked && row.generation.0 == snapshot.generation;
        let short_of = |row: &Row| comparable(row) && snapshot.stock + snapshot.pending < row.units();
        Ok(comparable(earlier) && snapshot.stock > earlier.units()
            || short_of(earlier) && short_of(&self.row(earlier.voucher).await?))
    }
}
