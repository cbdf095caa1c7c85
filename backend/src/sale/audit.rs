//! The books, for an administrator: a sale's audit, and the dead letters.

use std::sync::Arc;

use axum::extract::State;
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;
use sqlx::FromRow;

use super::Sales;
use crate::{
    db::{Id, Int, sql},
    error::Result,
    web::{Admin, ApiResponse, PathId, Query},
};

const PAGE: u32 = 100;

/// The two sides are read one after the other, so they can agree only while no order is on its way.
pub async fn audit(_: Admin, PathId(voucher): PathId, State(sales): State<Arc<Sales>>) -> Result<ApiResponse> {
    let snapshot = sales.snapshot(voucher).await?;
    let row = sales.row(voucher).await?;
    let count =
        "SELECT COUNT(*), COUNT(DISTINCT user_id), (SELECT COUNT(*) FROM levee_dead_letter WHERE voucher_id = ?)
                 FROM tb_voucher_order WHERE voucher_id = ?";
    let (orders, buyers, failed): (Int, Int, Int) =
        sql!(sales.app.db, |conn| sqlx::query_as(count).bind(voucher).bind(voucher).fetch_one(conn).await?);

    let agree = if row.live == Int(0) {
        snapshot.pending == 0
    } else {
        snapshot.follows(&row, sales.app.zones)
            && row.spoiled == Int(0)
            && (snapshot.stock, snapshot.buyers, snapshot.pending) == (row.units(), buyers.0, 0)
    };
    let redis = json!({ "stock": snapshot.stock, "orders": snapshot.buyers, "queued": snapshot.pending });
    Ok(ApiResponse::data(json!({
        "voucherId": voucher,
        "redis": snapshot.open.then_some(redis),
        "database": { "stock": row.stock, "orders": orders, "buyers": buyers, "failed": failed },
        "agree": agree,
    })))
}

#[derive(Deserialize)]
pub struct Page {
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

pub async fn dead_letters(_: Admin, Query(page): Query<Page>, State(sales): State<Arc<Sales>>) -> Result<ApiResponse> {
    let select = "SELECT id, message, reason, order_id, user_id, voucher_id, create_time FROM levee_dead_letter
                  WHERE id < ? ORDER BY id DESC LIMIT ?";
    let before = page.before.unwrap_or(Id(i64::MAX));
    let letters: Vec<DeadLetter> =
        sql!(sales.app.db, |conn| sqlx::query_as(select).bind(before).bind(PAGE).fetch_all(conn).await?);
    let shown = letters.iter().map(|letter| {
        json!({
            "id": letter.id,
            "reason": String::from_utf8_lossy(&letter.reason),
            "message": String::from_utf8_lossy(&letter.message),
            "orderId": letter.order_id.map(|id| id.to_string()),
            "userId": letter.user_id,
            "voucherId": letter.voucher_id,
            "createTime": sales.app.zones.at(letter.create_time),
        })
    });
    Ok(ApiResponse::data(shown.collect::<Vec<_>>()))
}
