//! The *busy* sales: those that have had a buyer in the last few seconds, or still have queued orders.
//!
//! Polling and the sweep look only at these, so that their cost does not grow with the number of live sales. A backend
//! marks a sale in one hash in Redis at most once a second, and the sweep removes the mark when the sale is idle.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, LazyLock},
    time::Duration,
};

use levee_shared::{PurgeLog, Redis, Script};
use moka::future::Cache;
use parking_lot::Mutex;

use super::state::SaleReader;
use crate::{db::Id, error::Result};

const MARK_INTERVAL: Duration = Duration::from_secs(1);
/// A mark that has not changed for this long may be removed. No backend is still relying on it by then.
pub(super) const MARK_LIFETIME: Duration = Duration::from_secs(3);
const MAX_RECENT_MARKS: u64 = 100_000;

static UNMARK: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("busy/unmark.lua")));

/// A random number, which changes each time that a sale is marked.
pub(super) type Mark = u64;

pub(super) struct BusySales {
    redis: Redis,
    /// A hash from voucher id to [`Mark`].
    key: String,
    log: PurgeLog,
    reader: Arc<SaleReader>,
    recently_marked: Cache<Id, ()>,
    /// The sales that could not be marked since the last sweep began.
    unmarked: Mutex<BTreeSet<Id>>,
    /// The sales in which the last sweep found queued orders, marked or not. `None` before the first sweep.
    with_orders: Mutex<Option<Vec<Id>>>,
}

impl BusySales {
    pub(super) fn new(redis: Redis, log: PurgeLog, reader: Arc<SaleReader>) -> Self {
        let recently_marked = Cache::builder().max_capacity(MAX_RECENT_MARKS).time_to_live(MARK_INTERVAL).build();
        let (unmarked, with_orders) = Default::default();
        Self { key: redis.key("sales:busy"), redis, log, reader, recently_marked, unmarked, with_orders }
    }

    /// It cannot fail: on a cluster the hash may be on a shard that is down, which must not stop every sale. This
    /// backend's sweep then tries again.
    pub(super) async fn mark(&self, voucher: Id) {
        let mark = async {
            let mut set = redis::cmd("HSET");
            set.arg(&self.key).arg(voucher.0).arg(rand::random::<Mark>()).exec_async(&mut self.redis.clone()).await
        };
        if self.recently_marked.try_get_with(voucher, mark).await.is_err() {
            self.unmarked.lock().insert(voucher);
        }
    }

    /// Returns the sales that could not be marked. They count as having orders until the sweep has read them.
    pub(super) fn take_unmarked(&self) -> BTreeSet<Id> {
        let mut with_orders = self.with_orders.lock();
        let unmarked = std::mem::take(&mut *self.unmarked.lock());
        with_orders.iter_mut().for_each(|with_orders| with_orders.extend(&unmarked));
        unmarked
    }

    pub(super) async fn marks(&self) -> Result<HashMap<Id, Mark>> {
        let marks: Vec<(i64, Mark)> = redis::cmd("HGETALL").arg(&self.key).query_async(&mut self.redis.clone()).await?;
        Ok(marks.into_iter().map(|(voucher, mark)| (Id(voucher), mark)).collect())
    }

    /// Does nothing if the sale has been marked again.
    pub(super) async fn unmark(&self, voucher: Id, mark: Mark) -> Result<()> {
        Ok(UNMARK.key(&self.key).arg(voucher.0).arg(mark).invoke_async(&mut self.redis.clone()).await?)
    }

    pub(super) fn set_with_orders(&self, vouchers: Vec<Id>) {
        *self.with_orders.lock() = Some(vouchers);
    }

    /// False while a backend of release 0.1 is running, since it marks nothing.
    pub(super) fn are_marks_complete(&self) -> bool {
        !self.log.has_legacy_peer()
    }

    /// Every sale that may have queued orders.
    pub(super) async fn list(&self) -> BTreeSet<Id> {
        let unmarked = self.unmarked.lock().clone();
        let with_orders = self.with_orders.lock().clone().filter(|_| self.are_marks_complete());
        if let Some(with_orders) = with_orders
            && let Ok(marks) = self.marks().await
        {
            return marks.into_keys().chain(with_orders).chain(unmarked).collect();
        }
        let live = self.reader.live_sales().await.unwrap_or_else(|_| self.reader.cached_live_sales());
        live.iter().map(|row| row.voucher).collect()
    }
}
