//! Rebuilds a sale's keys in Redis from the database, or deletes them once the sale is over.
//!
//! 1. Close the sale in Redis, so that no more orders are admitted, and choose the next generation.
//! 2. Write the pending orders to the database.
//! 3. In one transaction, store the new generation and read the stock and the buyers.
//! 4. Copy those to Redis, and open the sale.
//!
//! The Redis lock only avoids duplicate work. Safety comes from the generation: a rebuild that a newer one has
//! overtaken cannot install its keys, and the database rejects orders that an older generation admitted.

use std::sync::{Arc, LazyLock};

use levee_shared::{Lock, Redis, Script};
use redis::ToRedisArgs;

use super::{
    keys::Keys,
    metrics::SaleMetrics,
    purge::sale_purge,
    rabbitmq::RabbitMq,
    state::{SaleReader, SaleRow},
    store,
    writer::OrderWriter,
};
use crate::{
    db::{Db, Id, Int, sql},
    error::Result,
    outbox::Outbox,
    time::TimeZones,
};

/// Each buyer takes two arguments, and Lua's `unpack` handles at most 8,000 values.
const BUYERS_PER_CALL: usize = 3000;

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
        if !already_removed && (bad_generation == Some(row.generation) || !snapshot.matches(&row, self.zones)) {
            let mut close = CLOSE.key(&keys.sale);
            let generation = close.arg(row.generation.0).invoke_async(&mut self.redis.clone()).await?;
            // If Redis has lost the sale, RabbitMQ may hold the only copy of some orders. They have to be written
            // before the generation changes, or they will fail.
            if let Some(rabbitmq) = &self.rabbitmq
                && row.generation != Int(0)
                && snapshot.generation != row.generation.0
            {
                rabbitmq.wait_until_empty().await;
            }
            self.writer.flush_pending(voucher).await?;
            self.start_generation(&row, generation, snapshot.now).await?;
        }
        if let Some(lock) = lock {
            lock.release().await;
        }
        Ok(true)
    }

    async fn is_over(&self, voucher: Id) -> Result<bool> {
        Ok(self.reader.row(voucher).await?.settings(self.zones, self.reader.snapshot(voucher).await?.now).is_err())
    }

    /// Steps 3 and 4. Does nothing if another rebuild has changed the generation since `old` was read.
    async fn start_generation(&self, old: &SaleRow, generation: i64, now: i64) -> Result<()> {
        let voucher = old.voucher;
        let mut tx = self.db.begin().await?;
        let row = SaleRow::lock(&mut tx, voucher).await?;
        if row.generation != old.generation {
            return Ok(());
        }
        let update = "UPDATE levee_sale SET generation = ?, spoiled = 0 WHERE voucher_id = ?";
        sql!(tx, |conn| sqlx::query(update).bind(generation).bind(voucher).execute(conn).await.map(drop)?);
        let settings = row.settings(self.zones, now);
        let buyers = if settings.is_ok() { store::load_buyers(&mut tx, voucher).await? } else { Vec::new() };
        // The units of failed or lost orders return to the stock, so cached refusals may now be wrong. The outbox
        // relay purges them once the sale is open again.
        if old.generation != Int(0) {
            self.outbox.enqueue(&mut tx, &sale_purge(voucher)).await?;
        }
        tx.commit().await?;
        self.metrics.rebuilds.inc();

        let Ok(settings) = settings else { return self.remove(voucher, generation).await };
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
