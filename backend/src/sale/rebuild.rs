//! Rebuilds a sale's keys in Redis from the database, or deletes them once the sale is over.
//!
//! 1. Close the sale in Redis, so that no more orders are admitted, and choose the next generation.
//! 2. Write the pending orders to the database.
//! 3. In one transaction, store the new generation and read the stock and the buyers.
//! 4. Copy those to Redis, and open the sale.
//!
//! An administrator's change to a running sale is made in the transaction of step 3. So every order that was accepted
//! before it is honoured, at its own price, and none is accepted under the old terms afterwards.
//!
//! The Redis lock only avoids duplicate work. Safety comes from the generation: a rebuild that a newer one has
//! overtaken cannot install its keys, and the database rejects orders that an older generation admitted.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use levee_shared::{Lock, Redis, Script};
use redis::ToRedisArgs;

use super::{
    keys::Keys,
    metrics::SaleMetrics,
    purge::sale_purge,
    rabbitmq::RabbitMq,
    state::{RedisSnapshot, SaleReader, SaleRow},
    store,
    writer::OrderWriter,
};
use crate::{
    db::{Db, Id, Int, Tx, sql},
    error::{Error, Result},
    outbox::{CommittedWrite, Outbox, Purge},
    time::TimeZones,
};

/// Each buyer takes two arguments, and Lua's `unpack` handles at most 8,000 values.
const BUYERS_PER_CALL: usize = 3000;
/// How long a change waits for a rebuild that is running, and how often it starts again if one overtakes it.
const CHANGE_WAIT: Duration = Duration::from_secs(10);
const CHANGE_TRIES: usize = 3;

static CLOSE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("rebuild/close.lua")));
static INSTALL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("rebuild/install.lua")));

pub(super) struct Rebuilder {
    pub db: Db,
    pub redis: Redis,
    /// The connection for large commands, which here copy the buyers.
    pub bulk_redis: Redis,
    pub zones: TimeZones,
    pub reader: Arc<SaleReader>,
    pub writer: Arc<OrderWriter>,
    pub rabbitmq: Option<RabbitMq>,
    pub outbox: Arc<Outbox>,
    pub metrics: Arc<SaleMetrics>,
}

/// A rebuild in the middle of step 3. If it is dropped, the sale stays closed until a buyer or the sweep rebuilds it.
pub(super) struct Draft {
    pub tx: Tx,
    pub row: SaleRow,
    /// Redis's clock before the sale was closed, in epoch milliseconds.
    pub now: i64,
    generation: i64,
    lock: Option<Lock>,
}

impl Rebuilder {
    /// Rebuilds the sale if Redis does not match the database, or if the sale is still in `bad_generation`.
    /// Returns false, having done nothing, if another rebuild holds the lock.
    pub(super) async fn rebuild(&self, voucher: Id, bad_generation: Option<Int>) -> Result<bool> {
        let keys = Keys::new(&self.redis, voucher);
        let lock = match Lock::try_acquire(&self.redis, keys.lock()).await {
            Ok(None) => return Ok(false),
            // A full Redis refuses the lock. Go on without it for a sale that is over, since removing that frees memory.
            Err(error) if error.code() == Some("OOM") && self.is_over(voucher).await? => None,
            lock => lock?,
        };
        let (row, snapshot) = (self.reader.row(voucher).await?, self.reader.snapshot(voucher).await?);
        let already_removed = row.live == Int(0) && row.settings(self.zones, snapshot.now).is_err();
        if !already_removed
            && (bad_generation == Some(row.generation) || !snapshot.matches(&row, self.zones))
            && let Some(Draft { mut tx, row, now, generation, .. }) = self.close(&row, snapshot).await?
        {
            // The units of failed or lost orders return to the stock, so cached refusals may now be wrong. The outbox
            // relay purges them once the sale is open again.
            if row.generation != Int(0) {
                self.outbox.enqueue(&mut tx, &sale_purge(voucher)).await?;
            }
            let buyers = self.commit(tx, &row, generation, now).await?;
            self.open(&row, generation, now, &buyers).await?;
        }
        if let Some(lock) = lock {
            lock.release().await;
        }
        Ok(true)
    }

    async fn is_over(&self, voucher: Id) -> Result<bool> {
        Ok(self.reader.row(voucher).await?.settings(self.zones, self.reader.snapshot(voucher).await?.now).is_err())
    }

    /// Stops a sale and stores its queued orders, so that the caller can change it in the draft's transaction.
    pub(super) async fn begin_change(&self, voucher: Id) -> Result<Draft> {
        // The lock only saves work, so go on without it after the wait.
        let lock = Lock::acquire(&self.redis, Keys::new(&self.redis, voucher).lock(), CHANGE_WAIT).await?;
        for _ in 0..CHANGE_TRIES {
            let (row, snapshot) = (self.reader.row(voucher).await?, self.reader.snapshot(voucher).await?);
            if let Some(draft) = self.close(&row, snapshot).await? {
                return Ok(Draft { lock, ..draft });
            }
        }
        Err(Error::unavailable("the sale", format!("sale {voucher} is rebuilt again and again")))
    }

    /// Commits the change, opens the sale again if it is on sale, and purges.
    pub(super) async fn finish_change(&self, draft: Draft, mut purge: Purge) -> Result<CommittedWrite> {
        let Draft { mut tx, row, now, generation, lock } = draft;
        let row = SaleRow::lock(&mut tx, row.voucher).await?;
        purge.merge(sale_purge(row.voucher));
        let outbox_rows = self.outbox.enqueue(&mut tx, &purge).await?;
        let buyers = self.commit(tx, &row, generation, now).await?;
        // The change is made, so this is no longer the caller's error. The purge's step tries again.
        if let Err(error) = self.open(&row, generation, now, &buyers).await {
            tracing::warn!("sale {} is changed, but stays closed for now: {error}", row.voucher);
        }
        if let Some(lock) = lock {
            lock.release().await;
        }
        Ok(self.outbox.finish(&outbox_rows, purge).await)
    }

    /// Steps 1 and 2, and the start of step 3. `None` if another rebuild has changed the generation since `old` was read.
    async fn close(&self, old: &SaleRow, snapshot: RedisSnapshot) -> Result<Option<Draft>> {
        let mut close = CLOSE.key(Keys::new(&self.redis, old.voucher).sale);
        let generation = close.arg(old.generation.0).invoke_async(&mut self.redis.clone()).await?;
        // If Redis has lost the sale, RabbitMQ may hold the only copy of some orders. They have to be written before the
        // generation changes, or they will fail.
        if let Some(rabbitmq) = &self.rabbitmq
            && old.generation != Int(0)
            && old.live != Int(0)
            && snapshot.generation != old.generation.0
        {
            rabbitmq.wait_until_empty().await;
        }
        self.writer.flush_pending(old.voucher).await?;
        let mut tx = self.db.begin().await?;
        let row = SaleRow::lock(&mut tx, old.voucher).await?;
        Ok((row.generation == old.generation).then_some(Draft { tx, row, now: snapshot.now, generation, lock: None }))
    }

    /// The rest of step 3. Returns the buyers, each with their order.
    async fn commit(&self, mut tx: Tx, row: &SaleRow, generation: i64, now: i64) -> Result<Vec<(i64, i64)>> {
        let update =
            "UPDATE levee_sale SET generation = ?, price_generation = ?, price = ?, spoiled = 0 WHERE voucher_id = ?";
        sql!(tx, |conn| {
            sqlx::query(update)
                .bind(generation)
                .bind(generation)
                .bind(row.pay_value)
                .bind(row.voucher)
                .execute(conn)
                .await
                .map(drop)?
        });
        let is_on_sale = row.settings(self.zones, now).is_ok();
        let buyers = if is_on_sale { store::load_buyers(&mut tx, row.voucher).await? } else { Vec::new() };
        tx.commit().await?;
        self.metrics.rebuilds.inc();
        Ok(buyers)
    }

    /// Step 4.
    async fn open(&self, row: &SaleRow, generation: i64, now: i64, buyers: &[(i64, i64)]) -> Result<()> {
        let voucher = row.voucher;
        let Ok(settings) = row.settings(self.zones, now) else { return self.remove(voucher, generation).await };
        self.install(voucher, generation, "clear", None::<i64>).await?;
        for chunk in buyers.chunks(BUYERS_PER_CALL) {
            self.install(voucher, generation, "buyers", chunk).await?;
        }
        let fields = [
            ("stock", row.units()),
            ("restocked", row.restocked.0),
            ("begin", settings.begin),
            ("end", settings.end),
            ("captcha", settings.captcha),
        ];
        if self.install(voucher, generation, "open", &fields[..]).await? {
            tracing::info!("sale {voucher} is in Redis with {} units and {} buyers", row.units(), buyers.len());
        }
        Ok(())
    }

    /// Deletes the keys of a sale that is over, and clears its `live` flag so that the sweep stops checking it.
    async fn remove(&self, voucher: Id, generation: i64) -> Result<()> {
        if self.install(voucher, generation, "remove", None::<i64>).await? {
            let update = "UPDATE levee_sale SET live = 0 WHERE voucher_id = ? AND generation = ?";
            sql!(self.db, |conn| sqlx::query(update).bind(voucher).bind(generation).execute(conn).await.map(drop)?);
            tracing::info!("sale {voucher} is over and has left Redis");
        }
        Ok(())
    }

    /// Runs one step of `install.lua`. Returns false if another generation has taken over.
    async fn install(&self, voucher: Id, generation: i64, step: &str, values: impl ToRedisArgs) -> Result<bool> {
        let keys = Keys::new(&self.bulk_redis, voucher);
        let mut call = INSTALL.key(&keys.sale);
        call.key(keys.buyers()).key(keys.pending()).key(keys.stream()).arg(generation).arg(step).arg(values);
        Ok(call.invoke_async(&mut self.bulk_redis.clone()).await?)
    }
}
