//! A sale's waiting room. The gateways run it; the backend lists the rooms for them, and says who a buyer is.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Response},
    routing::get,
};
use chrono::DateTime;
use serde::Deserialize;
use serde_json::json;

use super::state::SaleReader;
use crate::{
    db::{Db, Id, Int, Tx, sql},
    error::{Error, Result},
    time::TimeZones,
    users::User,
    web::{Admin, ApiResponse, CacheableResponse, check_range},
};

/// The cache group of the list. Purging it puts a new room in force on every gateway at once.
pub(super) const ROOMS_GROUP: &str = "rooms";
/// Each room costs every gateway a few Redis commands a second.
const MAX_ROOMS: i64 = 100;
const MAX_RATE: i64 = 100_000;
const LIVE_ROOMS: &str = "FROM levee_sale l JOIN levee_sale_room r ON r.voucher_id = l.voucher_id WHERE l.live = 1";

/// A new sale's `queue`.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "true, false or {\"rate\": BUYERS_A_SECOND}")]
pub(super) enum Queue {
    Is(bool),
    With(QueueSettings),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct QueueSettings {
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

pub(super) async fn insert(tx: &mut Tx, voucher: Id, rate: i64) -> Result<()> {
    let count = sqlx::AssertSqlSafe(format!("SELECT COUNT(*) {LIVE_ROOMS}"));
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
    pub(super) fn routes(self) -> Router {
        Router::new()
            .route("/internal/rooms", get(list).with_state(Arc::new(self)))
            .route("/internal/user", get(async |user: User| ([("x-user-id", user.id.0)], ApiResponse::data(()))))
            // It only gets through the room, so that a buyer can wait before solving a captcha.
            .route("/voucher-order/seckill/{id}", get(async |_: User| ApiResponse::data(())))
    }
}

/// In the form that a gateway's `rooms.NAME.source` has, so without the envelope.
async fn list(_: Admin, State(rooms): State<Arc<SaleRooms>>) -> Result<Response> {
    let select = sqlx::AssertSqlSafe(format!("SELECT r.voucher_id, r.rate {LIVE_ROOMS}"));
    let rates: Vec<(Id, Int)> = sql!(rooms.db, |conn| sqlx::query_as(select).fetch_all(conn).await?);
    let mut listed = Vec::new();
    for (voucher, Int(rate)) in rates {
        let row = rooms.reader.row(voucher).await?;
        let snapshot = rooms.reader.snapshot(voucher).await.ok();
        let Ok(settings) = row.settings(rooms.zones, snapshot.map_or(0, |it| it.now)) else { continue };
        let is_sold_out = snapshot.filter(|it| it.open).map_or(row.units(), |it| it.stock) <= 0;
        listed.push(json!({
            "id": voucher.to_string(),
            "rate": format!("{}/s", rate.clamp(1, MAX_RATE)),
            "opens_at": DateTime::from_timestamp_millis(settings.begin.max(0)),
            "state": if is_sold_out { "sold_out" } else { "open" },
        }));
    }
    Ok(([("cache-groups", CacheableResponse::group_list(&[ROOMS_GROUP])?)], axum::Json(json!({ "rooms": listed })))
        .into_response())
}
