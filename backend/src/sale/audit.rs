//! Admin routes that check a sale's accounts: Redis's counts beside the database's, and the dead letters.

use std::sync::Arc;

use axum::extract::State;
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::FromRow;
use utoipa::IntoParams;

use super::{state::SaleReader, status::Status};
use crate::{
    db::{Db, Id, Int, Lenient, sql},
    error::Result,
    time::TimeZones,
    web::{Admin, ApiResponse, PathId, Query, Routes, routes},
};

const PAGE_SIZE: u32 = 100;

pub(super) struct Audit {
    pub db: Db,
    pub zones: TimeZones,
    pub reader: Arc<SaleReader>,
}

impl Audit {
    pub(super) fn routes(self) -> Routes {
        routes![Arc::new(self) => compare, dead_letters]
    }
}

/// Reports both sides' counts. They are read one after the other, so they can agree only while no order is queued.
#[utoipa::path(
    get, path = "/voucher/seckill/{id}/audit", summary = "Compare a sale's books in Redis and the database",
    responses((status = 200, body = Object)), security(("admin" = [])),
)]
async fn compare(_: Admin, PathId(voucher): PathId, State(audit): State<Arc<Audit>>) -> Result<ApiResponse> {
    let snapshot = audit.reader.snapshot(voucher).await?;
    let row = audit.reader.row(voucher).await?;
    let count =
        "SELECT COUNT(*), COUNT(DISTINCT user_id), (SELECT COUNT(*) FROM levee_dead_letter WHERE voucher_id = ?)
                 FROM tb_voucher_order WHERE voucher_id = ?";
    let (orders, buyers, failed): (Int, Int, Int) =
        sql!(audit.db, |conn| sqlx::query_as(count).bind(voucher).bind(voucher).fetch_one(conn).await?);

    let agree = if row.live == Int(0) {
        snapshot.pending == 0
    } else {
        snapshot.matches(&row, audit.zones)
            && row.needs_rebuild == Int(0)
            && (snapshot.stock, snapshot.buyers, snapshot.pending) == (row.units(), buyers.0, 0)
    };
    let redis = json!({ "stock": snapshot.stock, "orders": snapshot.buyers, "queued": snapshot.pending });
    Ok(ApiResponse::data(json!({
        "voucherId": voucher,
        "redis": snapshot.open.then_some(redis),
        "database": { "stock": row.stock, "orders": orders, "buyers": buyers, "failed": failed },
        "agree": agree,
        "units": units(&audit.db, voucher).await?,
    })))
}

/// Where a sale's units are. One statement reads it all, so it balances at any moment, even while orders change.
async fn units(db: &Db, voucher: Id) -> Result<Value> {
    let select = "SELECT s.stock, l.supplied + l.restocked, o.status, COALESCE(o.orders, 0)
                  FROM tb_seckill_voucher s
                  LEFT JOIN levee_sale l ON l.voucher_id = s.voucher_id
                  LEFT JOIN (SELECT status, COUNT(*) AS orders FROM tb_voucher_order WHERE voucher_id = ? GROUP BY status) o ON 1 = 1
                  WHERE s.voucher_id = ?";
    let rows: Vec<(Int, Option<Int>, Lenient<Int>, Int)> =
        sql!(db, |conn| sqlx::query_as(select).bind(voucher).bind(voucher).fetch_all(conn).await?);
    let Some(&(Int(stock), total, ..)) = rows.first() else { return Ok(Value::Null) };
    let count = |wanted| {
        let matching =
            rows.iter().filter(|(_, _, status, _)| Option::from(*status).and_then(Status::of) == Some(wanted));
        matching.map(|(.., Int(orders))| orders).sum::<i64>()
    };
    let accounted = stock + count(Status::Unpaid) + count(Status::Paid) + count(Status::Used);
    let mut units = json!({ "total": total, "inStock": stock, "balanced": total.map(|Int(total)| total == accounted) });
    Status::ALL.into_iter().for_each(|status| units[status.name()] = count(status).into());
    Ok(units)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// The last `id` of the previous page.
    before: Option<Id>,
}

#[derive(FromRow)]
struct DeadLetter {
    id: Id,
    /// MySQL reports a column with a binary collation as bytes.
    message: Vec<u8>,
    reason: Vec<u8>,
    order_id: Option<Id>,
    user_id: Option<Id>,
    voucher_id: Option<Id>,
    create_time: DateTime<Utc>,
}

#[utoipa::path(
    get, path = "/internal/dead-letters", summary = "The orders that could not be stored, newest first", params(Page),
    responses((status = 200, body = Vec<Object>)), security(("admin" = [])),
)]
async fn dead_letters(_: Admin, Query(page): Query<Page>, State(audit): State<Arc<Audit>>) -> Result<ApiResponse> {
    let select = "SELECT id, message, reason, order_id, user_id, voucher_id, create_time FROM levee_dead_letter
                  WHERE id < ? ORDER BY id DESC LIMIT ?";
    let before = page.before.unwrap_or(Id(i64::MAX));
    let letters: Vec<DeadLetter> =
        sql!(audit.db, |conn| sqlx::query_as(select).bind(before).bind(PAGE_SIZE).fetch_all(conn).await?);
    let items = letters.iter().map(|letter| {
        json!({
            "id": letter.id,
            "reason": String::from_utf8_lossy(&letter.reason),
            "message": String::from_utf8_lossy(&letter.message),
            "orderId": letter.order_id.map(|id| id.to_string()),
            "userId": letter.user_id,
            "voucherId": letter.voucher_id,
            "createTime": audit.zones.at(letter.create_time),
        })
    });
    Ok(ApiResponse::data(items.collect::<Vec<_>>()))
}
