//! The admin route that changes a voucher or a sale. Orders keep the price and the deadline that they have.

use std::sync::Arc;

use axum::{extract::State, response::Response};

use super::{VoucherAdmin, control::store_times, fields::VoucherFields, list_group, rows};
use crate::{
    admin::AdminWrite,
    db::{Id, Tx, sql},
    error::{Error, Result},
    outbox::Purge,
    sale::{ledger, purge::sale_group, rebuild::Draft, refusal::NOT_FOUND, room},
    time::{Time, TimeZones},
    web::{ApiResponse, Json, PathId},
};

#[utoipa::path(
    put, path = "/voucher/{id}", summary = "Change the given fields of a voucher or a sale",
    request_body = VoucherFields, security(("admin" = [])),
)]
pub(super) async fn edit(
    write: AdminWrite,
    PathId(id): PathId,
    State(vouchers): State<Arc<VoucherAdmin>>,
    Json(fields): Json<VoucherFields>,
) -> Result<Response> {
    let select = "SELECT v.shop_id, s.voucher_id FROM tb_voucher v LEFT JOIN tb_seckill_voucher s ON s.voucher_id = v.id WHERE v.id = ?";
    let found = sql!(vouchers.db, |conn| sqlx::query_as(select).bind(id).fetch_optional(conn).await?);
    let (shop, sale): (Option<Id>, Option<Id>) = found.ok_or(NOT_FOUND)?;
    fields.check(sale.is_some())?;
    if fields == VoucherFields::default() {
        return Err(Error::invalid("body", "names nothing to change"));
    }
    if fields.stock.is_some() {
        return Err(Error::invalid("stock", format!("is changed by POST /voucher/seckill/{id}/stock")));
    }
    if sale.is_none() {
        let mut tx = vouchers.db.begin().await?;
        update_voucher(&mut tx, id, &fields).await?;
        let groups = shop.into_iter().chain(fields.shop_id).map(list_group).chain([sale_group(id)]);
        return write.commit(&vouchers.outbox, tx, Purge::groups(groups), ApiResponse::data(())).await;
    }
    let resolve = |field, time: Option<_>| time.map(|time| vouchers.zones.resolve(field, time)).transpose();
    let times = [resolve("beginTime", fields.begin_time)?, resolve("endTime", fields.end_time)?];
    let mut draft = vouchers.begin_change(id).await?;
    update_voucher(&mut draft.tx, id, &fields).await?;
    update_sale(&mut draft, vouchers.zones, &fields, times).await?;
    vouchers.finish_change(write, draft, fields.shop_id).await
}

async fn update_voucher(tx: &mut Tx, id: Id, fields: &VoucherFields) -> Result<()> {
    if let Some(shop) = fields.shop_id {
        rows::check_shop(tx, shop).await?;
        let elsewhere = format!(
            "SELECT o.id FROM tb_voucher_order o JOIN tb_voucher v ON v.id = o.voucher_id WHERE v.id = {id} AND v.shop_id <> {shop} LIMIT 1"
        );
        if !tx.ids(elsewhere).await?.is_empty() {
            return Err(Error::invalid(
                "shopId",
                "cannot change once there are orders, which were made with that shop",
            ));
        }
    }
    if fields.pay_value.is_some() || fields.currency.is_some() {
        ledger::adopt(tx, "voucher_id", id).await?;
    }
    let update = "UPDATE tb_voucher SET shop_id = COALESCE(?, shop_id), title = COALESCE(?, title),
                      sub_title = COALESCE(?, sub_title), rules = COALESCE(?, rules), pay_value = COALESCE(?, pay_value),
                      actual_value = COALESCE(?, actual_value), status = COALESCE(?, status), update_time = CURRENT_TIMESTAMP
                  WHERE id = ?";
    sql!(tx, |conn| {
        let query =
            sqlx::query(update).bind(fields.shop_id).bind(&fields.title).bind(&fields.sub_title).bind(&fields.rules);
        query
            .bind(fields.pay_value)
            .bind(fields.actual_value)
            .bind(fields.status)
            .bind(id)
            .execute(conn)
            .await
            .map(drop)?
    });
    rows::set_terms(tx, id, fields).await
}

async fn update_sale(
    draft: &mut Draft,
    zones: TimeZones,
    fields: &VoucherFields,
    times: [Option<Time>; 2],
) -> Result<()> {
    let (Draft { tx, row, .. }, [begin, end]) = (draft, times.map(|time| time.map(Time::epoch_millis)));
    let old = row.schedule(zones).ok();
    if begin.or(end).is_some() && end.or(old.map(|it| it.end)) <= begin.or(old.map(|it| it.begin)) {
        return Err(Error::invalid("endTime", "must be after beginTime"));
    }
    store_times(tx, zones, row.voucher, times).await?;
    // A status that is given replaces a pause.
    let update =
        "UPDATE levee_sale SET captcha = COALESCE(?, captcha), paused = COALESCE(?, paused) WHERE voucher_id = ?";
    let paused = fields.status.map(|_| 0);
    sql!(tx, |conn| sqlx::query(update)
        .bind(fields.captcha)
        .bind(paused)
        .bind(row.voucher)
        .execute(conn)
        .await
        .map(drop)?);
    match fields.queue {
        Some(queue) => room::set(tx, row.voucher, queue.rate(row.units())?).await,
        None => Ok(()),
    }
}
