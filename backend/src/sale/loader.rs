//! Makes sure that a sale is in Redis, on demand: for a buyer who found it closed, and after an administrator's write.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use futures::future::{BoxFuture, FutureExt, Shared};
use levee_shared::{Redis, Script};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    keys::Keys,
    rebuild::Rebuilder,
    state::{SaleReader, SaleRow},
};
use crate::{
    db::Id,
    error::{Error, Result},
    time::TimeZones,
};

/// How long a load waits for a rebuild that runs elsewhere.
const LOAD_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

static RESTOCK: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("loader/restock.lua")));

type SharedLoad = Shared<BoxFuture<'static, Result<()>>>;

pub(super) struct SaleLoader {
    redis: Redis,
    zones: TimeZones,
    reader: Arc<SaleReader>,
    rebuilder: Arc<Rebuilder>,
    /// The loads that buyers are waiting for, by voucher.
    in_flight: Mutex<HashMap<Id, SharedLoad>>,
}

impl SaleLoader {
    pub(super) fn new(redis: Redis, zones: TimeZones, reader: Arc<SaleReader>, rebuilder: Arc<Rebuilder>) -> Self {
        Self { redis, zones, reader, rebuilder, in_flight: Mutex::default() }
    }

    /// Like [`Self::load`], but concurrent callers share one load. It runs in a task of its own, so it finishes even
    /// if they all disconnect.
    pub(super) fn load_coalesced(self: &Arc<Self>, voucher: Id) -> impl Future<Output = Result<()>> {
        let start = || {
            let loader = self.clone();
            let task = tokio::spawn(async move {
                // Even after a panic the load has to leave `in_flight`, or every later buyer would get its error.
                let loaded = AssertUnwindSafe(loader.load(voucher)).catch_unwind().await;
                loader.in_flight.lock().remove(&voucher);
                loaded.map_err(|_| Error::internal("loading a sale panicked"))?.map(drop)
            });
            async { task.await.map_err(Error::internal)? }.boxed().shared()
        };
        let load = self.in_flight.lock().entry(voucher).or_insert_with(start).clone();
        // The load itself can wait much longer, as for a locked row.
        timeout(LOAD_TIMEOUT, load).map(move |loaded| loaded.unwrap_or_else(|_| Err(still_rebuilding(voucher))))
    }

    /// The outbox step. Returns once Redis has the sale, including every restock that was committed before the call.
    /// A voucher that is not on sale needs nothing.
    pub(super) async fn sync(self: Arc<Self>, voucher: Id) -> Result<()> {
        loop {
            let row = match self.load(voucher).await {
                Err(Error::Refused(_)) => return Ok(()),
                row => row?,
            };
            let mut restock = RESTOCK.key(Keys::new(&self.redis, voucher).sale);
            if restock.arg(row.generation.0).arg(row.restocked.0).invoke_async(&mut self.redis.clone()).await? {
                return Ok(());
            }
        }
    }

    /// Returns once the sale is open in Redis, rebuilding it if necessary. Fails with a refusal if the sale does not
    /// exist or has ended.
    async fn load(&self, voucher: Id) -> Result<SaleRow> {
        let started = Instant::now();
        loop {
            let (row, snapshot) = (self.reader.row(voucher).await?, self.reader.snapshot(voucher).await?);
            row.settings(self.zones, snapshot.now)?;
            if snapshot.matches(&row, self.zones) {
                return Ok(row);
            }
            if started.elapsed() > LOAD_TIMEOUT {
                return Err(still_rebuilding(voucher));
            }
            if !self.rebuilder.rebuild(voucher, None).await? {
                sleep(POLL_INTERVAL).await;
            }
        }
    }
}

fn still_rebuilding(voucher: Id) -> Error {
    Error::unavailable("the sale", format!("sale {voucher} is still being rebuilt"))
}
