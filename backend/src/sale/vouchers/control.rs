//! The admin routes that run a sale: pausing, resuming and ending it, and changing its stock.

use std::sync::Arc;

use axum::{extract::State, response::Response};
use serde::Deserialize;
use utoipa::ToSchema;

use super::VoucherAdmin;
use crate::{
    admin::AdminWrite,
    db::{Id, Int, Tx, sql},
    error::{Error, Refusal, Result},
    sale::{
        purge::sale_purge,
        rebuild::Draft,
        refusal::{ENDED, NOT_FOUND, PAUSED},
        state::SaleRow,
        stock::{self, MAX_STOCK},
    },
    time::{Time, TimeZones},
    web::{ApiResponse, Json, PathId, check_range},
};

const TOO_FEW: Refusal =
    Refusal::new("not_enough_stock", "Fewer units than that are in stock.", "剩余库存不足，无法减少");

#[utoipa::path(
    post, path = "/voucher/seckill/{id}/pause", summary = "Accept no more orders until it is resumed",
    security(("admin" = [])),
)]
pub(super) async fn pause(
    write: AdminWrite,
    PathId(id): PathId,
    State(vouchers): State<Arc<VoucherAdmin>>,
) -> Result<Response> {
    set_paused(&vouchers, write, id, true).await
}

#[utoipa::path(post, path = "/voucher/seckill/{id}/resume", summary = "End a pause", security(("admin" = [])))]
pub(super) async fn resume(
    write: AdminWrite,
    PathId(id): PathId,
    State(vouchers): State<Arc<VoucherAdmin>>,
) -> Result<Response> {
    set_paused(&vouchers, write, id, false).await
}

async fn set_paused(vouchers: &VoucherAdmin, write: AdminWrite, id: Id, is_paused: bool) -> Result<Response> {
    let mut draft = vouchers.begin_change(id).await?;
    match draft.row.settings(vouchers.zones, draft.now) {
        Ok(_) | Err(PAUSED) => store_pause(&mut draft.tx, id, is_paused).await?,
        Err(refusal) => return Err(refusal.into()),
    }
    vouchers.finish_change(write, draft, None).await
}

async fn store_pause(tx: &mut Tx, id: Id, is_paused: bool) -> Result<()> {
    let paused = i64::from(is_paused);
    tx.run(format!("UPDATE tb_voucher SET status = 1 + {paused}, update_time = CURRENT_TIMESTAMP WHERE id = {id}"))
        .await?;
    Ok(tx.run(format!("UPDATE levee_sale SET paused = {paused} WHERE voucher_id = {id}")).await.map(drop)?)
}

#[utoipa::path(
    post, path = "/voucher/seckill/{id}/end", summary = "End a sale now. Its orders can still be paid",
    security(("admin" = [])),
)]
pub(super) async fn end(
    write: AdminWrite,
    PathId(id): PathId,
    State(vouchers): State<Arc<VoucherAdmin>>,
) -> Result<Response> {
    let mut draft = vouchers.begin_change(id).await?;
    let (Draft { tx, row, now, .. }, zones) = (&mut draft, vouchers.zones);
    if matches!(row.settings(zones, *now), Err(PAUSED | ENDED)) {
        store_pause(tx, id, false).await?;
    }
    // Times are whole seconds, and a sale is still open at its end.
    let schedule = row.schedule(zones)?;
    if schedule.end >= *now - 1000 {
        store_times(
            tx,
            zones,
            id,
            [schedule.begin.min(*now - 2000), *now - 1000].map(|millis| Some(zones.at_millis(millis))),
        )
        .await?;
    }
    vouchers.finish_change(write, draft, None).await
}

/// Stores the beginning and the end, where they are given.
pub(super) async fn store_times(tx: &mut Tx, zones: TimeZones, id: Id, times: [Option<Time>; 2]) -> Result<()> {
    let update = "UPDATE tb_seckill_voucher SET begin_time = COALESCE(?, begin_time), end_time = COALESCE(?, end_time),
                      update_time = CURRENT_TIMESTAMP WHERE voucher_id = ?";
    // hmdp's zero date is read as 1970, which MySQL cannot store.
    let [begin, end] = times.map(|time| Some(zones.write(time.filter(|time| time.epoch_millis() > 0)?).naive_utc()));
    Ok(sql!(tx, |conn| sqlx::query(update).bind(begin).bind(end).bind(id).execute(conn).await.map(drop)?))
}

/// Give one of the two.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StockChange {
    #[schema(minimum = 1)]
    add: Option<i64>,
    #[schema(minimum = 1)]
    remove: Option<i64>,
}

#[utoipa::path(
    post, path = "/voucher/seckill/{id}/stock", summary = "Add units to a sale, or take unsold ones away",
    request_body = StockChange, security(("admin" = [])),
)]
pub(super) async fn change_stock(
    write: AdminWrite,
    PathId(id): PathId,
    State(vouchers): State<Arc<VoucherAdmin>>,
    Json(change): Json<StockChange>,
) -> Result<Response> {
    match (change.add, change.remove) {
        (Some(units), None) => {
            let mut tx = vouchers.db.begin().await?;
            let Int(stock) = SaleRow::lock(&mut tx, id).await?.stock.ok_or(NOT_FOUND)?;
            // Any order may give its unit back.
            let orders = tx.ids(format!("SELECT COUNT(*) FROM tb_voucher_order WHERE voucher_id = {id}")).await?;
            let room = MAX_STOCK - stock.max(0) - orders.first().map_or(0, |count| count.0);
            stock::add(&mut tx, id, check_range("add", units, 1..=room)?).await?;
            write.commit(&vouchers.outbox, tx, sale_purge(id), ApiResponse::data(())).await
        }
        (None, Some(units)) => {
            check_range("remove", units, 1..=MAX_STOCK)?;
            let mut draft = vouchers.begin_change(id).await?;
            if units > draft.row.units() {
                return Err(TOO_FEW.into());
            }
            stock::remove(&mut draft.tx, id, units).await?;
            vouchers.finish_change(write, draft, None).await
        }
        _ => Err(Error::invalid("body", "must have either add or remove")),
    }
}
