//! The periodic check of the live sales, which every backend runs once a second.
//!
//! It reads a sale from Redis if the sale is busy, if its row has changed or did not agree last time, or if its turn in a
//! slow rotation has come. It then updates the metrics, wakes the workers for streams that have messages, and starts a
//! reconciliation where one may be needed.

mod watch;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures::{StreamExt, stream};
use levee_shared::PurgeLog;
use tokio::{
    sync::Semaphore,
    task::JoinHandle,
    time::{sleep, timeout},
};

use self::watch::SaleWatch;
use super::{
    busy::BusySales,
    metrics::SaleMetrics,
    queue::OrderQueue,
    reconcile::Reconciler,
    state::{RedisSnapshot, SaleReader, SaleRow},
    store,
};
use crate::{
    db::{Db, Id},
    error::{Error, Result},
    failure_log::FailureLog,
    tasks::Tasks,
};

const INTERVAL: Duration = Duration::from_secs(1);
const DATABASE_TIMEOUT: Duration = Duration::from_secs(3);
/// How many sales each sweep checks in rotation.
const ROTATION: usize = 50;
/// These keep thousands of new sales from taking every database connection. Busy sales do not queue behind idle ones.
static IDLE_RECONCILIATIONS: Semaphore = Semaphore::const_new(4);
static BUSY_RECONCILIATIONS: Semaphore = Semaphore::const_new(4);

#[derive(Clone)]
pub(super) struct Sweeper {
    pub db: Db,
    pub log: PurgeLog,
    pub reader: Arc<SaleReader>,
    pub busy: Arc<BusySales>,
    pub queue: Arc<OrderQueue>,
    pub reconciler: Arc<Reconciler>,
    pub metrics: Arc<SaleMetrics>,
    pub tasks: Tasks,
    /// False with `sale.writers = 0`. Such a backend leaves stalled orders to the others.
    pub writes_orders: bool,
}

/// What one sweep leaves for the next.
#[derive(Default)]
struct Memory {
    sales: HashMap<Id, SaleWatch>,
    /// By sale, and by whether it was busy.
    reconciling: HashMap<(Id, bool), JoinHandle<Option<()>>>,
    rotation: usize,
    /// The purge log's epoch. A new one means that Redis may have lost data.
    epoch: u64,
    /// Redis's clock at the last snapshot, in epoch milliseconds.
    now: i64,
}

impl Sweeper {
    /// Runs until the backend shuts down.
    pub(super) async fn run(self) {
        let (mut memory, mut failures) = (Memory::default(), FailureLog::new("checking sales"));
        loop {
            failures.record(self.sweep(&mut memory).await);
            sleep(INTERVAL).await;
        }
    }

    async fn sweep(&self, memory: &mut Memory) -> Result<()> {
        let read = async {
            self.metrics.set_dead_letters(store::count_dead_letters(&self.db).await?);
            self.reader.live_sales().await
        };
        let fresh = timeout(DATABASE_TIMEOUT, read).await.map_err(|late| Error::unavailable("the database", late));
        let fresh = fresh.flatten();
        self.metrics.has_database.store(fresh.is_ok(), Relaxed);
        // While the database is down, use the last known sales. Orders then still move on to RabbitMQ, and the metrics
        // still show how many are queued.
        let rows = fresh.clone().unwrap_or_else(|_| self.reader.cached_live_sales());
        let by_id: HashMap<Id, &SaleRow> = rows.iter().map(|row| (row.voucher, row)).collect();
        let marks = self.busy.marks().await;
        let mut outcome = marks.as_ref().map(drop).map_err(Error::clone);
        let marks = marks.unwrap_or_default();

        let mut due = self.busy.take_unmarked();
        due.extend(marks.keys());
        memory
            .sales
            .retain(|voucher, watch| by_id.contains_key(voucher) || due.contains(voucher) || watch.has_orders());
        due.extend(memory.sales.iter().filter(|(_, watch)| watch.has_orders()).map(|(voucher, _)| voucher));
        due.extend(self.due(&rows, memory));
        let mut old_marks = HashMap::new();
        for &voucher in &due {
            let old_mark = memory.sales.entry(voucher).or_default().record_mark(marks.get(&voucher).copied());
            old_marks.extend(old_mark.map(|mark| (voucher, mark)));
        }
        let snapshots: Vec<_> =
            stream::iter(due.clone()).map(|id| self.reader.snapshot(id)).buffered(32).collect().await;

        for (voucher, snapshot) in due.into_iter().zip(snapshots) {
            let watch = memory.sales.entry(voucher).or_default();
            let Ok(snapshot) = snapshot.inspect_err(|error| outcome = Err(error.clone())) else {
                // Without Redis nobody knows whether orders are waiting.
                (watch.agreed, watch.waiting_since) = (None, None);
                continue;
            };
            memory.now = snapshot.now;
            let is_stalled = watch.record_snapshot(snapshot) && self.writes_orders;
            if snapshot.in_stream > 0 {
                self.queue.notify(voucher);
            }
            if let Some(&mark) = old_marks.get(&voucher).filter(|_| !watch.has_orders()) {
                outcome = outcome.and(self.busy.unmark(voucher, mark).await);
            }
            let is_marked = marks.contains_key(&voucher);
            if watch.has_orders() && !is_marked && outcome.is_ok() {
                self.busy.mark(voucher).await;
            }
            // Reconciling needs a current row.
            let Some(&row) = by_id.get(&voucher).filter(|_| fresh.is_ok()) else { continue };
            watch.agreed = self.reconciler.agrees(row, snapshot).then(|| row.clone());
            if watch.agreed.is_none() || is_stalled {
                let is_busy = is_marked || watch.has_orders();
                let reconcile = || self.reconcile(row.clone(), snapshot, is_stalled, is_busy);
                memory.reconciling.entry((voucher, is_busy)).or_insert_with(reconcile);
            }
        }
        self.publish(&rows, memory);
        fresh.and(outcome)
    }

    /// The sales to check, apart from the busy ones.
    fn due(&self, rows: &[SaleRow], memory: &mut Memory) -> Vec<Id> {
        memory.reconciling.retain(|_, task| !task.is_finished());
        if std::mem::replace(&mut memory.epoch, self.log.position().epoch) != memory.epoch {
            memory.sales.values_mut().for_each(|watch| watch.agreed = None);
        }
        let turn = if memory.rotation < rows.len() { memory.rotation } else { 0 };
        memory.rotation = turn + ROTATION;
        let checks_all = !self.busy.are_marks_complete();
        let is_due = |(index, row): &(usize, &SaleRow)| {
            let Some(watch) = memory.sales.get(&row.voucher) else { return true };
            let has_changed =
                watch.agreed.as_ref() != Some(row) || row.settings(self.reconciler.zones, memory.now).is_err();
            checks_all
                || (turn..memory.rotation).contains(index)
                || has_changed && !memory.reconciling.contains_key(&(row.voucher, false))
        };
        rows.iter().enumerate().filter(is_due).map(|(_, row)| row.voucher).collect()
    }

    fn reconcile(
        &self,
        row: SaleRow,
        snapshot: RedisSnapshot,
        is_stalled: bool,
        is_busy: bool,
    ) -> JoinHandle<Option<()>> {
        let reconciler = self.reconciler.clone();
        self.tasks.spawn(async move {
            let _permit = if is_busy { &BUSY_RECONCILIATIONS } else { &IDLE_RECONCILIATIONS }.acquire().await;
            if let Err(error) = reconciler.reconcile(&row, snapshot, is_stalled).await {
                tracing::warn!("cannot reconcile sale {}: {error}", row.voucher);
            }
        })
    }

    /// An idle sale does not change in Redis, so its last snapshot still holds.
    fn publish(&self, rows: &[SaleRow], Memory { sales, .. }: &Memory) {
        let snapshots = rows.iter().filter_map(|row| Some((row, sales.get(&row.voucher)?.snapshot?)));
        self.metrics.update(&snapshots.collect::<Vec<_>>());
        let stuck = sales.values().map(SaleWatch::stuck_orders).sum();
        self.metrics.stuck.set(stuck);
        // Through RabbitMQ, one sale's orders can wait for a long time behind another's while all is well.
        self.metrics.is_writing.store(stuck == 0 || sales.values().any(SaleWatch::is_progressing), Relaxed);
        let with_orders = sales.iter().filter(|(_, watch)| watch.has_orders() || watch.snapshot.is_none());
        self.busy.set_with_orders(with_orders.map(|(voucher, _)| *voucher).collect());
    }
}
