//! Puts a sale into Redis from the database, or takes it out once it is no longer sold.
//!
//! The lock only spares work. What makes a rebuild safe is its generation: an older one can neither write orders nor
//! install keys.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use futures::future::{BoxFuture, FutureExt, Shared};
use levee_shared::Lock;
use parking_lot::Mutex;
use redis::{Script, ToRedisArgs};
use tokio::time::sleep;

use super::{Sales, keys::Keys, sale_purge, state::Row, store};
use crate::{
    db::{Id, Int, sql},
    error::{Error, Result},
};

/// How long a buyer waits for another backend's rebuild.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(25);
/// Lua unpacks at most 8,000 values.
const BUYERS_A_STEP: usize = 3000;

static CLOSE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("rebuild/close.lua")));
static INSTALL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("rebuild/install.lua")));
static RESTOCK: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("loader/restock.lua")));

/// The sales that this backend's buyers are waiting for.
pub type Openings = Mutex<HashMap<Id, Shared<BoxFuture<'static, Result<()>>>>>;

impl Sales {
    /// Like [`Self::open`], once for all the buyers who ask meanwhile, and even if they hang up.
    pub(super) fn join_opening(self: &Arc<Self>, voucher: Id) -> impl Future<Output = Result<()>> {
        let start = || {
            let sales = self.clone();
            let task = tokio::spawn(async move {
                let opened = sales.open(voucher).await;
                sales.openings.lock().remove(&voucher);
                opened.map(drop)
            });
            async { task.await.map_err(Error::internal)? }.boxed().shared()
        };
        self.openings.lock().entry(voucher).or_insert_with(start).clone()
    }

    /// The outbox step: returns once Redis has the sale with every unit that was committed before the call.
    pub(super) async fn catch_up(self: Arc<Self>, voucher: Id) -> Result<()> {
        loop {
            let row = match self.open(voucher).await {
                Err(Error::Refused(_)) => return Ok(()),
                row => row?,
            };
            let mut restock = RESTOCK.key(Keys::new(&self.redis, voucher).sale);
            if restock.arg(row.generation.0).arg(row.restocked.0).invoke_async(&mut self.redis.clone()).await? {
                return Ok(());
            }
        }
    }

    /// Returns once Redis sells the sale, or with the refusal that says why it is not sold.
    async fn open(&self, voucher: Id) -> Result<Row> {
        let started = Instant::now();
        loop {
            let (row, snapshot) = (self.row(voucher).await?, self.snapshot(voucher).await?);
            row.terms(self.app.zones, snapshot.now)?;
            if snapshot.follows(&row, self.app.zones) {
                return Ok(row);
            }
            if started.elapsed() > PATIENCE {
                return Err(Error::unavailable("the sale", format!("sale {voucher} is still being rebuilt")));
            }
            if !self.rebuild(voucher, None).await? {
                sleep(PAUSE).await;
            }
        }
    }

    /// Rebuilds the sale if Redis does not follow its row, or if it is still in the `faulty` generation.
    /// Returns false if another rebuild holds the lock.
    pub(super) async fn rebuild(&self, voucher: Id, faulty: Option<Int>) -> Result<bool> {
        let keys = Keys::new(&self.redis, voucher);
        let Some(lock) = Lock::try_acquire(&self.redis, keys.lock()).await? else { return Ok(false) };
        let (row, snapshot) = (self.row(voucher).await?, self.snapshot(voucher).await?);
        let retired = row.live == Int(0) && row.terms(self.app.zones, snapshot.now).is_err();
        if !retired && (faulty == Some(row.generation) || !snapshot.follows(&row, self.app.zones)) {
            let mut close = CLOSE.key(&keys.sale);
            let generation = close.arg(row.generation.0).invoke_async(&mut self.redis.clone()).await?;
            if row.generation != Int(0) && snapshot.generation != row.generation.0 {
                self.wait_for_broker().await;
            }
            self.drain(voucher).await?;
            self.replace(&row, generation, snapshot.now).await?;
        }
        lock.release().await;
        Ok(true)
    }

    /// Raises the generation in the database, and installs what the same transaction read.
    async fn replace(&self, old: &Row, generation: i64, now: i64) -> Result<()> {
        let voucher = old.voucher;
        let mut tx = self.app.db.begin().await?;
        let row = Row::lock(&mut tx, voucher).await?;
        if row.generation != old.generation {
            return Ok(());
        }
        let raise = "UPDATE levee_sale SET generation = ?, spoiled = 0 WHERE voucher_id = ?";
        sql!(tx, |conn| sqlx::query(raise).bind(generation).bind(voucher).execute(conn).await.map(drop)?);
        let terms = row.terms(self.app.zones, now);
        let buyers = if terms.is_ok() { store::buyers(&mut tx, voucher).await? } else { Vec::new() };
        // Units may have come back. The relay purges the marks, once the sale is open again.
        if old.generation != Int(0) {
            self.app.outbox.enqueue(&mut tx, &sale_purge(voucher)).await?;
        }
        tx.commit().await?;
        self.figures.rebuilds.inc();

        let Ok(terms) = terms else { return self.retire(voucher, generation).await };
        self.install(voucher, generation, "clear", None::<i64>).await?;
        for some in buyers.chunks(BUYERS_A_STEP) {
            self.install(voucher, generation, "buyers", some).await?;
        }
        let fields = [
            ("stock", row.units()),
            ("restocked", row.restocked.0),
            ("begin", terms.begin),
            ("end", terms.end),
            ("captcha", terms.captcha),
        ];
        if self.install(voucher, generation, "open", &fields[..]).await? {
            tracing::info!("sale {voucher} is in Redis with {} units and {} buyers", row.units(), buyers.len());
        }
        Ok(())
    }

    async fn retire(&self, voucher: Id, generation: i64) -> Result<()> {
        if self.install(voucher, generation, "retire", None::<i64>).await? {
            let rest = "UPDATE levee_sale SET live = 0 WHERE voucher_id = ? AND generation = ?";
            sql!(self.app.db, |conn| sqlx::query(rest).bind(voucher).bind(generation).execute(conn).await.map(drop)?);
            tracing::info!("sale {voucher} is over and has left Redis");
        }
        Ok(())
    }

    async fn install(&self, voucher: Id, generation: i64, step: &str, values: impl ToRedisArgs) -> Result<bool> {
        let keys = Keys::new(&self.bulk, voucher);
        let mut call = INSTALL.key(&keys.sale);
        call.key(keys.buyers()).key(keys.pending()).key(keys.stream()).arg(generation).arg(step).arg(values);
        Ok(call.invoke_async(&mut self.bulk.clone()).await?)
    }
}
