//! Finds an order wherever it is: still queued in Redis, stored, or among the dead letters.
//!
//! Redis is read first and the database second. An order leaves its sale's pending hash only after it is committed, so one
//! that is written between the two reads is still found.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use levee_shared::Redis;
use sqlx::AssertSqlSafe;
use tokio::{sync::Semaphore, time::sleep};

use super::view::{Order, OrderRow, OrderViews};
use crate::{
    db::{Id, sql},
    error::{Error, Refusal, Result},
    sale::{busy::BusySales, keys::Keys, order, recent_orders::RecentOrders, state::SaleReader},
};

pub(super) const NO_ORDER: Refusal = Refusal::new("order_not_found", "There is no such order.", "订单不存在");
const MAX_LISTED: usize = 200;
/// How long a change waits for an order that may still be queued, and how often it looks.
const STORE_WAIT: Duration = Duration::from_secs(3);
const STORE_POLL: Duration = Duration::from_millis(100);
static WAITING: Semaphore = Semaphore::const_new(64);

pub(crate) struct Lookup {
    pub views: OrderViews,
    pub redis: Redis,
    pub reader: Arc<SaleReader>,
    pub busy: Arc<BusySales>,
    pub recent: Arc<RecentOrders>,
}

impl Lookup {
    pub(super) async fn by_id(&self, buyer: Id, id: Id) -> Result<Order> {
        let sales = match self.recent.sale_of(id) {
            Some(voucher) => [voucher].into(),
            None => self.busy.list().await,
        };
        let found = match self.queued(sales, buyer).await?.into_iter().find(|order| order.id == id) {
            None => self.recorded(buyer, id, id).await?.into_iter().next(),
            queued => queued,
        };
        Ok(found.unwrap_or(Order { id, state: "unknown", ..Order::default() }))
    }

    pub(super) async fn of_buyer(&self, buyer: Id) -> Result<Vec<Order>> {
        let queued = self.queued(self.busy.list().await, buyer).await?;
        let mut orders = self.recorded(buyer, Id(0), Id(i64::MAX)).await?;
        orders.extend(queued);
        // An order may be in both lists. The sort is stable, so the database's state comes first and is the one kept.
        orders.sort_by_key(|order| Reverse(order.id));
        orders.dedup_by_key(|order| order.id);
        orders.truncate(MAX_LISTED);
        Ok(orders)
    }

    /// The buyer's latest order for a voucher. During a sale, those who have none cost the database nothing.
    pub(super) async fn for_voucher(&self, buyer: Id, voucher: Id) -> Result<Option<Order>> {
        let keys = Keys::new(&self.redis, voucher);
        let mut read = redis::pipe();
        read.atomic().hget(&keys.sale, "open").hget(keys.buyers(), buyer.0);
        let id = match read.query_async::<(Option<i64>, Option<i64>)>(&mut self.redis.clone()).await? {
            (Some(1), id) => id.map(Id),
            _ => {
                let select = "SELECT order_id FROM levee_buyer WHERE voucher_id = ? AND user_id = ?";
                sql!(self.views.db, |conn| sqlx::query_scalar(select)
                    .bind(voucher)
                    .bind(buyer)
                    .fetch_optional(conn)
                    .await?)
            }
        };
        let Some(id) = id else { return Ok(None) };
        self.by_id(buyer, id).await.map(Some)
    }

    /// An order that is to be changed. One that is still queued cannot be, so this waits a little for it.
    pub(super) async fn stored(&self, id: Id) -> Result<OrderRow> {
        if let Some(row) = self.views.one(id).await? {
            return Ok(row);
        }
        let (started, turn) = (Instant::now(), WAITING.try_acquire());
        while turn.is_ok() && started.elapsed() < STORE_WAIT {
            let snapshots =
                try_join_all(Vec::from_iter(self.busy.list().await.into_iter().map(|sale| self.reader.snapshot(sale))));
            let may_be_queued = snapshots.await?.iter().any(|snapshot| snapshot.pending > 0);
            match self.views.one(id).await? {
                None if may_be_queued => sleep(STORE_POLL).await,
                row => return Ok(row.ok_or(NO_ORDER)?),
            }
        }
        Err(Error::unavailable("the order", format!("order {id} is not stored, and may still be queued")))
    }

    /// The buyer's pending orders in these sales. It costs one Redis command for each sale.
    async fn queued(&self, sales: BTreeSet<Id>, buyer: Id) -> Result<Vec<Order>> {
        let lookups: Vec<_> = sales.into_iter().map(|voucher| self.queued_in(voucher, buyer)).collect();
        Ok(try_join_all(lookups).await?.into_iter().flatten().collect())
    }

    async fn queued_in(&self, voucher: Id, buyer: Id) -> Result<Option<Order>> {
        let mut get = redis::cmd("HGET");
        get.arg(Keys::new(&self.redis, voucher).pending()).arg(buyer.0);
        let message: Option<Vec<u8>> = get.query_async(&mut self.redis.clone()).await?;
        let Some(order::Order { id, .. }) = message.as_deref().and_then(order::Order::parse) else { return Ok(None) };
        let sale = match self.reader.with_cached(voucher, Clone::clone) {
            None => self.reader.row(voucher).await.ok(),
            cached => cached,
        };
        let order = Order { id, voucher_id: Some(voucher), state: "queued", ..Order::default() };
        let Some(sale) = sale else { return Ok(Some(order)) };
        let (price, currency) = (sale.offer().price, Some(sale.offer().currency.into()));
        Ok(Some(Order { price, currency, title: sale.title, shop_id: sale.shop_id, ..order }))
    }

    /// The buyer's newest created and failed orders with ids from `first` to `last`.
    async fn recorded(&self, buyer: Id, first: Id, last: Id) -> Result<Vec<Order>> {
        let newest = format!("o.user_id = ? AND o.id BETWEEN ? AND ? ORDER BY o.id DESC LIMIT {MAX_LISTED}");
        let created = self.views.read(&newest, &[buyer, first, last]).await?;
        let select = AssertSqlSafe(format!(
            "SELECT o.order_id, o.voucher_id, v.title FROM levee_dead_letter o LEFT JOIN tb_voucher v ON v.id = o.voucher_id
             WHERE o.user_id = ? AND o.order_id BETWEEN ? AND ? ORDER BY o.order_id DESC LIMIT {MAX_LISTED}"
        ));
        let failed: Vec<(Id, Option<Id>, Option<String>)> = sql!(self.views.db, |conn| sqlx::query_as(select)
            .bind(buyer)
            .bind(first)
            .bind(last)
            .fetch_all(conn)
            .await?);
        let failed = failed.into_iter().map(|(id, voucher_id, title)| Order {
            id,
            voucher_id,
            title,
            state: "failed",
            ..Order::default()
        });
        Ok(created.into_iter().map(|row| self.views.for_buyer(row)).chain(failed).collect())
    }
}
