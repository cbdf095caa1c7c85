//! A sale's waiting room. The gateways run it; the backend lists the rooms for them, and says who a buyer is.

use std::sync::Arc;

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use chrono::DateTime;
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::{refusal::PAUSED, state::SaleReader};
use crate::{
    db::{Db, Id, Int, Tx, sql},
    error::{Error, Result},
    time::TimeZones,
    users::User,
    web::{Admin, ApiResponse, CacheableResponse, Routes, check_range, routes},
};

/// The cache group of the list. Purging it puts a new room in force on every gateway at once.
pub(super) const ROOMS_GROUP: &str = "rooms";
/// Each room costs every gateway a few Redis commands a second.
const MAX_ROOMS: i64 = 100;
const MAX_RATE: i64 = 100_000;
const ROOMS: &str = "FROM levee_sale l JOIN levee_sale_room r ON r.voucher_id = l.voucher_id";

/// A new sale's `queue`.
#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(untagged, expecting = "true, false or {\"rate\": BUYERS_A_SECOND}")]
pub(super) enum Queue {
    Is(bool),
    With(QueueSettings),
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct QueueSettings {
    /// The buyers who are let in each second.
    #[schema(minimum = 1, maximum = 100_000)]
    rate: i64,
}

impl Queue {
    /// `None` for no queue. Whoever polls fastest can gain about a second, so by default that is a tenth of the stock.
    pub(super) fn rate(self, stock: i64) -> Result<Option<i64>> {
        match self {
            Self::Is(has_queue) => Ok(has_queue.then(|| (stock / 10).clamp(1, 500))),
            Self::With(QueueSettings { rate }) => check_range("queue.rate", rate, 1..=MAX_RATE).map(Some),
        }
    }
}

/// Gives a sale a room with this rate, or none.
pub(super) async fn set(tx: &mut Tx, voucher: Id, rate: Option<i64>) -> Result<()> {
    // Deleting a row that is not there would lock a gap, on which two new sales could deadlock.
    if !tx.ids(format!("SELECT voucher_id FROM levee_sale_room WHERE voucher_id = {voucher}")).await?.is_empty() {
        tx.run(format!("DELETE FROM levee_sale_room WHERE voucher_id = {voucher}")).await?;
    }
    let Some(rate) = rate else { return Ok(()) };
    let count = sqlx::AssertSqlSafe(format!("SELECT COUNT(*) {ROOMS} WHERE l.live = 1"));
    let Int(live) = sql!(tx, |conn| sqlx::query_scalar(count).fetch_one(conn).await?);
    if live >= MAX_ROOMS {
        return Err(Error::invalid("queue", format!("{MAX_ROOMS} sales that have not ended have one already")));
    }
    let insert = "INSERT INTO levee_sale_room (voucher_id, rate) VALUES (?, ?)";
    Ok(sql!(tx, |conn| sqlx::query(insert).bind(voucher).bind(rate).execute(conn).await.map(drop)?))
}

pub(super) struct SaleRooms {
    pub db: Db,
    pub zones: TimeZones,
    pub reader: Arc<SaleReader>,
}

impl SaleRooms {
    pub(super) fn routes(self) -> Routes {
        routes![Arc::new(self) => list, identify, pass_through]
    }
}

#[utoipa::path(
    get, path = "/internal/user", summary = "Name the user in X-User-Id, for a gateway's room",
    security(("user" = [])),
)]
async fn identify(user: User) -> impl IntoResponse {
    ([("x-user-id", user.id.0)], ApiResponse::data(()))
}

#[utoipa::path(
    get, path = "/voucher-order/seckill/{id}", summary = "Pass through a sale's queue, before solving its captcha",
    security(("user" = [])),
)]
async fn pass_through(_: User) -> ApiResponse {
    ApiResponse::data(())
}

/// In the form that a gateway's `rooms.NAME.source` has, so without the envelope.
#[utoipa::path(
    get, path = "/internal/rooms", summary = "The sales that have a queue, for a gateway's room",
    responses((status = 200, description = "A list of rooms", content_type = "application/json")),
    security(("admin" = [])),
)]
async fn list(_: Admin, State(rooms): State<Arc<SaleRooms>>) -> Result<Response> {
    let select = sqlx::AssertSqlSafe(format!(
        "SELECT r.voucher_id, r.rate {ROOMS} WHERE l.live = 1 OR l.paused = 1
         ORDER BY l.live DESC, l.voucher_id DESC LIMIT {}",
        2 * MAX_ROOMS
    ));
    let rates: Vec<(Id, Int)> = sql!(rooms.db, |conn| sqlx::query_as(select).fetch_all(conn).await?);
    let mut listed = Vec::new();
    for (voucher, Int(rate)) in rates {
        let row = rooms.reader.row(voucher).await?;
        let snapshot = rooms.reader.snapshot(voucher).await.ok();
        let is_sold_out = snapshot.filter(|it| it.open).map_or(row.units(), |it| it.stock) <= 0;
        let state = match row.settings(rooms.zones, snapshot.map_or(0, |it| it.now)) {
            Ok(_) if is_sold_out => "sold_out",
            Ok(_) => "open",
            Err(PAUSED) => "paused",
            Err(_) => continue,
        };
        listed.push(json!({
            "id": voucher.to_string(),
            "rate": format!("{}/s", rate.clamp(1, MAX_RATE)),
            "opens_at": DateTime::from_timestamp_millis(row.schedule(rooms.zones)?.begin.max(0)),
            "state": state,
        }));
    }
    Ok(([("cache-groups", CacheableResponse::group_list(&[ROOMS_GROUP])?)], axum::Json(json!({ "rooms": listed })))
        .into_response())
}
