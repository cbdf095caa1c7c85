//! Turns queue messages into database rows, and then removes those orders from the sale's pending hash in Redis.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use levee_shared::{Redis, Script};

use super::{
    keys::Keys,
    metrics::SaleMetrics,
    order::{MAX_BATCH, Order},
    store,
};
use crate::{
    db::{Db, Id},
    error::{Error, Result},
};

static CLEAR_PENDING: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("writer/clear_pending.lua")));

pub(super) struct OrderWriter {
    pub db: Db,
    pub redis: Redis,
    pub metrics: Arc<SaleMetrics>,
}

impl OrderWriter {
    /// Returns once every message is in the database, as an order or as a dead letter. Duplicates are ignored.
    ///
    /// The exception is a sale whose row cannot be read. So that it does not block a queue that it shares, its orders
    /// are left in its pending hash, from which the sweep writes them once the row is corrected.
    pub(super) async fn write(&self, messages: &[impl AsRef<[u8]>]) -> Result<()> {
        for (voucher, orders) in self.group_by_sale(messages).await? {
            match self.write_sale(voucher, &orders).await {
                Err(Error::UnreadableRow(cause)) => {
                    tracing::warn!("the orders of sale {voucher} have to wait: {cause}")
                }
                written => written?,
            }
        }
        Ok(())
    }

    /// Malformed messages become dead letters.
    async fn group_by_sale(&self, messages: &[impl AsRef<[u8]>]) -> Result<BTreeMap<Id, Vec<Order>>> {
        let mut by_sale: BTreeMap<Id, Vec<Order>> = BTreeMap::new();
        for message in messages {
            match Order::parse(message.as_ref()) {
                Some(order) => by_sale.entry(order.voucher).or_default().push(order),
                None => store::dead_letter_malformed(&self.db, message.as_ref()).await?,
            }
        }
        Ok(by_sale)
    }

    async fn write_sale(&self, voucher: Id, orders: &[Order]) -> Result<()> {
        for orders in orders.chunks(MAX_BATCH) {
            self.metrics.written.inc_by(store::write_orders(&self.db, voucher, orders).await?);
            let mut clear = CLEAR_PENDING.key(Keys::new(&self.redis, voucher).pending());
            clear.arg(orders.iter().map(Order::to_string).collect::<Vec<_>>());
            clear.invoke_async::<()>(&mut self.redis.clone()).await?;
        }
        Ok(())
    }

    /// Writes a sale's orders straight from its pending hash, bypassing the queues. If their messages are delivered
    /// later, they are ignored as duplicates.
    pub(super) async fn flush_pending(&self, voucher: Id) -> Result<()> {
        let (pending, mut cursor) = (Keys::new(&self.redis, voucher).pending(), 0_u64);
        loop {
            let mut scan = redis::cmd("HSCAN");
            scan.arg(&pending).arg(cursor).arg("COUNT").arg(MAX_BATCH);
            let (next, found): (u64, BTreeMap<String, Vec<u8>>) = scan.query_async(&mut self.redis.clone()).await?;
            for (voucher, orders) in self.group_by_sale(&Vec::from_iter(found.into_values())).await? {
                self.write_sale(voucher, &orders).await?;
            }
            cursor = next;
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}
