//! The admin routes that create vouchers and sales.

use std::sync::Arc;

use axum::{extract::State, response::Response};

use super::{GUARD, VoucherAdmin, fields::VoucherFields, list_group, rows};
use crate::{
    admin::AdminWrite,
    db::{Id, NewId, Tx, sql},
    error::{Error, Result},
    outbox::Purge,
    sale::{
        purge::{SYNC_STEP, sale_group},
        room::{self, Queue, ROOMS_GROUP},
    },
    time::{Time, TimeZones},
    web::{ApiResponse, Json, require},
};

pub(super) struct NewSale {
    pub stock: i64,
    pub begin: Time,
    pub end: Time,
    pub captcha: bool,
    /// The rate of its waiting room, if it has one.
    pub queue_rate: Option<i64>,
}

#[utoipa::path(
    post, path = "/voucher", summary = "Create a plain voucher. It needs shopId, title, payValue and actualValue",
    request_body = VoucherFields, responses((status = 200, body = Id)), security(("admin" = [])),
)]
pub(super) async fn plain(
    write: AdminWrite,
    State(vouchers): State<Arc<VoucherAdmin>>,
    Json(fields): Json<VoucherFields>,
) -> Result<Response> {
    fields.check(false)?;
    commit(&vouchers, write, &fields, None).await
}

#[utoipa::path(
    post, path = "/voucher/seckill", summary = "Create a sale. It also needs stock, beginTime and endTime",
    request_body = VoucherFields, responses((status = 200, body = Id)), security(("admin" = [])),
)]
pub(super) async fn sale(
    write: AdminWrite,
    State(vouchers): State<Arc<VoucherAdmin>>,
    Json(fields): Json<VoucherFields>,
) -> Result<Response> {
    fields.check(true)?;
    let stock = require("stock", fields.stock)?;
    let begin = vouchers.zones.resolve("beginTime", require("beginTime", fields.begin_time)?)?;
    let end = vouchers.zones.resolve("endTime", require("endTime", fields.end_time)?)?;
    if end <= begin {
        return Err(Error::invalid("endTime", "must be after beginTime"));
    }
    let queue_rate = fields.queue.unwrap_or(Queue::Is(false)).rate(stock)?;
    let sale = NewSale { stock, begin, end, captcha: fields.captcha.unwrap_or_default(), queue_rate };
    commit(&vouchers, write, &fields, Some(sale)).await
}

/// Stores a new voucher, loads its sale into Redis if it has one, and purges the shop's list.
async fn commit(
    vouchers: &VoucherAdmin,
    write: AdminWrite,
    fields: &VoucherFields,
    sale: Option<NewSale>,
) -> Result<Response> {
    require("title", fields.title.as_ref())?;
    require("payValue", fields.pay_value)?;
    require("actualValue", fields.actual_value)?;
    let (shop, mut tx) = (require("shopId", fields.shop_id)?, vouchers.db.begin().await?);
    rows::check_shop(&mut tx, shop).await?;
    let id = insert(&mut tx, vouchers.zones, fields, sale.as_ref()).await?;
    let rooms = sale.as_ref().and_then(|sale| sale.queue_rate).map(|_| ROOMS_GROUP.to_owned());
    let purge = Purge::groups([list_group(shop), sale_group(id)].into_iter().chain(rooms)).with_guard_id(GUARD, id);
    let purge = if sale.is_some() { purge.with_step(SYNC_STEP, id) } else { purge };
    write.commit(&vouchers.outbox, tx, purge, ApiResponse::data(id)).await
}

pub(super) async fn insert(
    tx: &mut Tx,
    zones: TimeZones,
    fields: &VoucherFields,
    sale: Option<&NewSale>,
) -> Result<Id> {
    let insert = "INSERT INTO tb_voucher (shop_id, title, sub_title, rules, pay_value, actual_value, type, status)
                  VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    let id = sql!(tx, |conn| {
        let query = sqlx::query(insert).bind(fields.shop_id).bind(&fields.title).bind(&fields.sub_title);
        let query = query.bind(&fields.rules).bind(fields.pay_value).bind(fields.actual_value);
        query.bind(sale.is_some()).bind(fields.status.unwrap_or(1)).execute(conn).await?.new_id()
    });
    rows::set_terms(tx, id, fields).await?;
    if let Some(sale) = sale {
        let insert = "INSERT INTO tb_seckill_voucher (voucher_id, stock, begin_time, end_time) VALUES (?, ?, ?, ?)";
        let [begin, end] = [sale.begin, sale.end].map(|time| zones.write(time).naive_utc());
        sql!(tx, |conn| {
            sqlx::query(insert).bind(id).bind(sale.stock).bind(begin).bind(end).execute(conn).await.map(drop)?
        });
        let insert = "INSERT INTO levee_sale (voucher_id, captcha, supplied, live) VALUES (?, ?, ?, 1)";
        sql!(tx, |conn| sqlx::query(insert)
            .bind(id)
            .bind(sale.captcha)
            .bind(sale.stock)
            .execute(conn)
            .await
            .map(drop)?);
        room::set(tx, id, sale.queue_rate).await?;
    }
    Ok(id)
}
