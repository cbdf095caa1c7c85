//! The routes by which a buyer learns the state of their orders.
//!
//! They read the pending hashes in Redis first and the database second. An order leaves its pending hash only after it
//! is committed, so one that is written between the two reads is still found.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use axum::{Router, extract::State, routing::get};
use futures::future::try_join_all;
use levee_shared::Redis;
use serde::{Serialize, Serializer};
use sqlx::{AssertSqlSafe, FromRow};

use super::{busy::BusySales, keys::Keys, order::Order, recent_orders::RecentOrders, state::SaleReader};
use crate::{
    db::{Db, Id, sql},
    error::Result,
    users::User,
    web::{ApiResponse, PathId},
};

const MAX_LISTED: usize = 200;

#[derive(FromRow, Serialize)]
#[serde(rename_all = "camelCase")]
struct OrderStatus {
    #[serde(serialize_with = "as_text")]
    id: Id,
    voucher_id: Option<Id>,
    title: Option<String>,
    #[sqlx(skip)]
    state: &'static str,
}

/// Serializes an order id as a string, because it is too large for a JavaScript number.
fn as_text<S: Serializer>(id: &Id, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(id)
}

async fn by_id(user: User, PathId(id): PathId, State(polling): State<Arc<Polling>>) -> Result<ApiResponse> {
    let sales = match polling.recent.sale_of(id) {
        Some(voucher) => [voucher].into(),
        None => polling.busy.list().await,
    };
    let found = match polling.queued(sales, user.id).await?.into_iter().find(|order| order.id == id) {
        None => polling.recorded(user.id, id, id).await?.into_iter().next(),
        queued => queued,
    };
    Ok(ApiResponse::data(found.unwrap_or(OrderStatus { id, voucher_id: None, title: None, state: "unknown" })))
}

async fn list_own(user: User, State(polling): State<Arc<Polling>>) -> Result<ApiResponse> {
    let queued = polling.queued(polling.busy.list().await, user.id).await?;
    let mut orders = polling.recorded(user.id, Id(0), Id(i64::MAX)).await?;
    orders.extend(queued);
    // An order may be in both lists. The sort is stable, so the database's state comes first and is the one kept.
    orders.sort_by_key(|order| Reverse(order.id));
    orders.dedup_by_key(|order| order.id);
    orders.truncate(MAX_LISTED);
    Ok(ApiResponse::data(orders))
}

pub(super) struct Polling {
    pub db: Db,
    pub redis: Redis,
    pub reader: Arc<SaleReader>,
    pub busy: Arc<BusySales>,
    pub recent: Arc<RecentOrders>,
}

impl Polling {
    pub(super) fn routes(self) -> Router {
        Router::new()
            .route("/voucher-order/of/me", get(list_own))
            .route("/voucher-order/{orderId}", get(by_id))
            .with_state(Arc::new(self))
    }

    /// The buyer's pending orders in these sales. It costs one Redis command for each sale.
    async fn queued(&self, sales: BTreeSet<Id>, buyer: Id) -> Result<Vec<OrderStatus>> {
        let lookups: Vec<_> = sales.into_iter().map(|voucher| self.queued_in(voucher, buyer)).collect();
        Ok(try_join_all(lookups).await?.into_iter().flatten().collect())
    }

    async fn queued_in(&self, voucher: Id, buyer: Id) -> Result<Option<OrderStatus>> {
        let mut get = redis::cmd("HGET");
        get.arg(Keys::new(&self.redis, voucher).pending()).arg(buyer.0);
        let message: Option<Vec<u8>> = get.query_async(&mut self.redis.clone()).await?;
        let Some(order) = message.as_deref().and_then(Order::parse) else { return Ok(None) };
        let title = match self.reader.with_cached(voucher, |row| row.title.clone()) {
            Some(title) => title,
            None => self.reader.row(voucher).await.ok().and_then(|row| row.title),
        };
        Ok(Some(OrderStatus { id: order.id, voucher_id: Some(voucher), title, state: "queued" }))
    }

    /// The buyer's newest created and failed orders with ids from `first` to `last`.
    async fn recorded(&self, buyer: Id, first: Id, last: Id) -> Result<Vec<OrderStatus>> {
        let mut orders = Vec::new();
        for (state, table, id) in [("created", "tb_voucher_order", "id"), ("failed", "levee_dead_letter", "order_id")] {
            let select = AssertSqlSafe(format!(
                "SELECT o.{id} AS id, o.voucher_id, v.title FROM {table} o LEFT JOIN tb_voucher v ON v.id = o.voucher_id
                 WHERE o.user_id = ? AND o.{id} BETWEEN ? AND ? ORDER BY o.{id} DESC LIMIT {MAX_LISTED}"
            ));
            let found: Vec<OrderStatus> =
                sql!(self.db, |conn| sqlx::query_as(select).bind(buyer).bind(first).bind(last).fetch_all(conn).await?);
            orders.extend(found.into_iter().map(|order| OrderStatus { state, ..order }));
        }
        Ok(orders)
    }
}
