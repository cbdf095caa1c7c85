//! The feed of order events: one for each status that an order gets.
//!
//! An event is committed with its change, under an id. Ids can commit out of order, so a reader that went by them would
//! skip some. It goes by `seq`, which an event is given later, under a lock, once it is visible. So no order's transaction
//! waits for another's, and nothing is numbered until somebody reads.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow};
use utoipa::{IntoParams, ToSchema};

use super::{orders::OrderViews, status::Status};
use crate::{
    db::{Id, Int, Timestamp, comma_separated, sql},
    error::Result,
    time::Time,
    web::{Admin, ApiResponse, Query, Routes, check_range, routes},
};

const MAX_PAGE: u32 = 1000;

#[derive(FromRow)]
struct EventRow {
    id: Id,
    seq: Int,
    order_id: Id,
    status: Int,
    create_time: Timestamp,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Event {
    #[serde(skip)]
    pub id: Id,
    /// It rises from event to event, sometimes by more than one.
    pub seq: Int,
    #[serde(serialize_with = "Id::as_text")]
    #[schema(value_type = String)]
    pub order_id: Id,
    /// The status that the order got.
    pub status: Option<Status>,
    time: Time,
    pub time_millis: i64,
    voucher_id: Option<Id>,
    shop_id: Option<Id>,
    user_id: Option<Id>,
    external_id: Option<String>,
    price: Option<Int>,
    currency: Option<String>,
    pay_by: Option<Time>,
    /// The payment's, from `paid` on.
    reference: Option<String>,
    cancelled_by: Option<String>,
}

/// Cheap to clone.
#[derive(Clone)]
pub(super) struct Feed(pub OrderViews);

impl Feed {
    pub(super) fn routes(self) -> Routes {
        routes![self => list]
    }

    /// The first events with a `seq` above `after`.
    pub(super) async fn read(&self, after: Int, limit: u32) -> Result<Vec<Event>> {
        let select =
            "SELECT id, seq, order_id, status, create_time FROM levee_order_event WHERE seq > ? ORDER BY seq LIMIT ?";
        loop {
            let has_numbered = self.number().await?;
            let rows: Vec<EventRow> =
                sql!(self.0.db, |conn| sqlx::query_as(select).bind(after).bind(limit).fetch_all(conn).await?);
            if !rows.is_empty() {
                return self.describe(rows).await;
            } else if !has_numbered {
                return Ok(Vec::new());
            }
        }
    }

    /// Numbers a page of events. Returns whether there were any without a number.
    async fn number(&self) -> Result<bool> {
        let unnumbered =
            |limit| format!("SELECT id FROM levee_order_event WHERE seq IS NULL ORDER BY id LIMIT {limit}");
        if sql!(self.0.db, |conn| sqlx::query(AssertSqlSafe(unnumbered(1))).fetch_optional(conn).await?.is_none()) {
            return Ok(false);
        }
        let mut tx = self.0.db.begin().await?;
        let last = tx.ids(format!("SELECT last_seq FROM levee_event_counter WHERE id = 1 {}", tx.for_update())).await?;
        let ids = tx.ids(unnumbered(MAX_PAGE)).await?;
        if let ([Id(last)], Some(Id(lowest)), Some(Id(highest))) = (&last[..], ids.first(), ids.last()) {
            let (offset, table, ids) = (last + 1 - lowest, tx.by_primary_key(), comma_separated(&ids));
            tx.run(format!("UPDATE levee_order_event {table} SET seq = id + {offset} WHERE id IN ({ids})")).await?;
            tx.run(format!("UPDATE levee_event_counter SET last_seq = {} WHERE id = 1", highest + offset)).await?;
        }
        tx.commit().await?;
        Ok(!last.is_empty())
    }

    /// Adds what is known of each order. None of it changes later, so an event reads the same whenever it is read.
    async fn describe(&self, rows: Vec<EventRow>) -> Result<Vec<Event>> {
        let Self(views) = self;
        let condition = format!("o.id IN ({}) ORDER BY o.id", comma_separated(rows.iter().map(|row| row.order_id)));
        let orders = Vec::from_iter(views.read(&condition, &[]).await?.into_iter().map(|row| views.for_shop(row)));
        let deleted = Default::default();
        let describe = |EventRow { id, seq, order_id, status, create_time: Timestamp(time) }| {
            let order =
                orders.binary_search_by_key(&order_id, |order| order.id).map_or(&deleted, |index| &orders[index]);
            let status = Status::of(status);
            Event {
                id,
                seq,
                order_id,
                status,
                time: views.zones.at(time),
                time_millis: time.timestamp_millis(),
                voucher_id: order.voucher_id,
                shop_id: order.shop_id,
                user_id: order.buyer.as_ref().map(|buyer| buyer.user_id),
                external_id: order.buyer.as_ref().and_then(|buyer| buyer.external_id.clone()),
                price: order.price,
                currency: order.currency.clone(),
                pay_by: order.pay_by,
                reference: order.reference.clone().filter(|_| status != Some(Status::Unpaid)),
                cancelled_by: order.cancelled_by.clone().filter(|_| status == Some(Status::Cancelled)),
            }
        };
        Ok(rows.into_iter().map(describe).collect())
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Position {
    /// The `seq` of the last event that you have handled.
    after: Option<Id>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

#[utoipa::path(
    get, path = "/internal/order-events", summary = "The events after a given one, in order. None is ever skipped",
    params(Position), responses((status = 200, body = Vec<Event>)), security(("admin" = [])),
)]
async fn list(
    _: Admin,
    State(feed): State<Feed>,
    Query(Position { after, limit }): Query<Position>,
) -> Result<ApiResponse> {
    let limit = check_range("limit", limit.unwrap_or(MAX_PAGE), 1..=MAX_PAGE)?;
    feed.read(Int(after.unwrap_or_default().0), limit).await.map(ApiResponse::data)
}
