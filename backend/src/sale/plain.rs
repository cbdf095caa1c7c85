//! Orders for a plain voucher. It has no stock and no opening, so they go straight to the database.

use std::{sync::Arc, time::Duration};

use sqlx::FromRow;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    ledger::{self, DEFAULT_CURRENCY, Offer},
    order_ids::OrderIds,
    purge::sale_group,
    refusal::{ALREADY_BOUGHT, NOT_FOUND},
    status::Status,
};
use crate::{
    app::App,
    cache::LocalCache,
    db::{Db, Id, Int, sql},
    error::{Error, Result},
};

/// So that a rush on a plain voucher leaves connections for everything else.
const MAX_AT_ONCE: usize = 4;
const MAX_WAIT: Duration = Duration::from_secs(5);
/// It is short because an edit in SQL can change a voucher without a purge.
const CACHE_TTL: Duration = Duration::from_secs(1);

#[derive(Clone, FromRow)]
struct Price {
    pay_value: Int,
    currency: Option<String>,
    pay_within: Option<Int>,
}

pub(super) struct PlainVouchers {
    db: Db,
    ids: Arc<OrderIds>,
    /// `None` for an id that is no plain voucher on sale.
    prices: LocalCache<Id, Option<Price>>,
    turns: Semaphore,
}

impl PlainVouchers {
    pub(super) fn new(app: &App, ids: Arc<OrderIds>) -> Self {
        let prices = app.caches.create("plain_vouchers", app.caches.config.entries / 10, CACHE_TTL);
        Self { db: app.db.clone(), ids, prices, turns: Semaphore::new(MAX_AT_ONCE) }
    }

    /// A buyer may order it again, but not while an order is unpaid. So a request that is repeated orders it once.
    pub(super) async fn buy(&self, voucher: Id, buyer: Id) -> Result<Id> {
        let price = self.prices.get(voucher, &[sale_group(voucher)], self.load(voucher)).await?.ok_or(NOT_FOUND)?;
        let too_many = |_| Error::unavailable("ordering", "too many orders for plain vouchers are waiting");
        let _turn = timeout(MAX_WAIT, self.turns.acquire()).await.map_err(too_many)?;
        let (order, mut tx) = (self.ids.next().await?, self.db.begin().await?);
        // This row is the lock on the buyer's orders for the voucher.
        let or_update = tx.dialect("ON CONFLICT DO UPDATE SET", "ON DUPLICATE KEY UPDATE");
        tx.run(format!(
            "INSERT INTO levee_buyer (voucher_id, user_id, order_id) VALUES ({voucher}, {buyer}, {order})
             {or_update} order_id = {order}"
        ))
        .await?;
        // The `+ 0` makes the database use the index on the buyer, who has far fewer orders than the voucher.
        let unpaid = format!(
            "SELECT id FROM tb_voucher_order WHERE user_id = {buyer} AND voucher_id + 0 = {voucher} AND status = {} LIMIT 1",
            Status::Unpaid.number()
        );
        if !tx.ids(unpaid).await?.is_empty() {
            return Err(ALREADY_BOUGHT.into());
        }
        let currency = price.currency.as_deref().unwrap_or(DEFAULT_CURRENCY);
        let offer = Offer { voucher, price: Some(price.pay_value), currency, pay_within: price.pay_within };
        ledger::insert(&mut tx, offer, &[(order, buyer)]).await?;
        tx.commit().await?;
        Ok(order)
    }

    async fn load(&self, voucher: Id) -> Result<Option<Price>> {
        let select = "SELECT v.pay_value, t.currency, t.pay_within FROM tb_voucher v
             LEFT JOIN levee_terms t ON t.voucher_id = v.id
             LEFT JOIN tb_seckill_voucher s ON s.voucher_id = v.id
             WHERE v.id = ? AND v.type = 0 AND v.status = 1 AND s.voucher_id IS NULL";
        Ok(sql!(self.db, |conn| sqlx::query_as(select).bind(voucher).fetch_optional(conn).await?))
    }
}
