//! The admin routes that create vouchers and sales, and restock a sale.

use std::sync::Arc;

use axum::{Router, extract::State, response::Response, routing::post};
use serde::Deserialize;

use super::{GUARD, list_group};
use crate::{
    db::{Db, Id, Int, NewId, Tx, sql},
    error::{Error, Result},
    outbox::{Outbox, Purge},
    sale::{
        purge::{SYNC_STEP, sale_group, sale_purge},
        refusal::NOT_FOUND,
        room::{self, Queue, ROOMS_GROUP},
        state::SaleRow,
    },
    time::{Time, TimeInput, TimeZones},
    web::{Admin, Json, PathId, check_range, check_text, require},
};

/// The largest value that `tb_seckill_voucher.stock` can hold.
const MAX_STOCK: i64 = i32::MAX as i64;
/// The largest price, in fen (hundredths of a yuan), that a JavaScript number holds exactly.
const MAX_FEN: i64 = (1 << 53) - 1;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct VoucherFields {
    pub(super) shop_id: Option<Id>,
    pub(super) title: Option<String>,
    pub(super) sub_title: Option<String>,
    pub(super) rules: Option<String>,
    pub(super) pay_value: Option<i64>,
    pub(super) actual_value: Option<i64>,
    #[serde(rename = "type")]
    pub(super) kind: Option<u8>,
    pub(super) status: Option<u8>,
    pub(super) stock: Option<i64>,
    pub(super) begin_time: Option<TimeInput>,
    pub(super) end_time: Option<TimeInput>,
    pub(super) captcha: Option<bool>,
    pub(super) queue: Option<Queue>,
}

pub(super) struct NewSale {
    pub stock: i64,
    pub begin: Time,
    pub end: Time,
    pub captcha: bool,
    /// The rate of its waiting room, if it has one.
    pub queue_rate: Option<i64>,
}

impl VoucherFields {
    /// Validates the fields that every voucher has, and returns the shop's id. `kind` is 1 for a sale and 0 otherwise.
    fn check(&self, kind: u8) -> Result<Id> {
        check_text("title", require("title", self.title.as_deref())?, 1..=255)?;
        check_text("subTitle", self.sub_title.as_deref().unwrap_or_default(), 0..=255)?;
        check_text("rules", self.rules.as_deref().unwrap_or_default(), 0..=1024)?;
        check_range("payValue", require("payValue", self.pay_value)?, 0..=MAX_FEN)?;
        check_range("actualValue", require("actualValue", self.actual_value)?, 0..=MAX_FEN)?;
        check_range("status", self.status.unwrap_or(1), 1..=3)?;
        if self.kind.is_some_and(|given| given != kind) {
            return Err(Error::invalid("type", "must be 0 for POST /voucher, and 1 for POST /voucher/seckill"));
        }
        require("shopId", self.shop_id)
    }

    fn sale(&self, zones: TimeZones) -> Result<NewSale> {
        let stock = check_range("stock", require("stock", self.stock)?, 0..=MAX_STOCK)?;
        let begin = zones.resolve("beginTime", require("beginTime", self.begin_time)?)?;
        let end = zones.resolve("endTime", require("endTime", self.end_time)?)?;
        if end <= begin {
            return Err(Error::invalid("endTime", "must be after beginTime"));
        }
        let queue_rate = self.queue.unwrap_or(Queue::Is(false)).rate(stock)?;
        Ok(NewSale { stock, begin, end, captcha: self.captcha.unwrap_or_default(), queue_rate })
    }
}

async fn create(
    _: Admin,
    State(vouchers): State<Arc<VoucherAdmin>>,
    Json(fields): Json<VoucherFields>,
) -> Result<Response> {
    let sale_only = [
        ("stock", fields.stock.is_some()),
        ("beginTime", fields.begin_time.is_some()),
        ("endTime", fields.end_time.is_some()),
        ("queue", fields.queue.is_some()),
        ("captcha", fields.captcha == Some(true)),
    ];
    if let Some((field, _)) = sale_only.into_iter().find(|&(_, given)| given) {
        return Err(Error::invalid(field, "belongs to a flash sale, which POST /voucher/seckill creates"));
    }
    vouchers.commit(&fields, None).await
}

async fn create_sale(
    _: Admin,
    State(vouchers): State<Arc<VoucherAdmin>>,
    Json(fields): Json<VoucherFields>,
) -> Result<Response> {
    vouchers.commit(&fields, Some(fields.sale(vouchers.zones)?)).await
}

pub(super) struct VoucherAdmin {
    pub db: Db,
    pub zones: TimeZones,
    pub outbox: Arc<Outbox>,
}

impl VoucherAdmin {
    pub(super) fn routes(self) -> Router {
        Router::new()
            .route("/voucher", post(create))
            .route("/voucher/seckill", post(create_sale))
            .route("/voucher/seckill/{id}/stock", post(restock))
            .with_state(Arc::new(self))
    }

    /// Stores a new voucher, loads its sale into Redis if it has one, and purges the shop's list.
    async fn commit(&self, fields: &VoucherFields, sale: Option<NewSale>) -> Result<Response> {
        let shop = fields.check(sale.is_some().into())?;
        let mut tx = self.db.begin().await?;
        let find = "SELECT id FROM tb_shop WHERE id = ?";
        if sql!(tx, |conn| sqlx::query(find).bind(shop).fetch_optional(conn).await?.is_none()) {
            return Err(Error::invalid("shopId", format!("there is no shop {shop}")));
        }
        let id = insert(&mut tx, self.zones, fields, sale.as_ref()).await?;
        let rooms = sale.as_ref().and_then(|sale| sale.queue_rate).map(|_| ROOMS_GROUP.to_owned());
        let purge = Purge::groups([list_group(shop), sale_group(id)].into_iter().chain(rooms)).with_guard_id(GUARD, id);
        self.outbox.commit(tx, if sale.is_some() { purge.with_step(SYNC_STEP, id) } else { purge }).await?.respond(id)
    }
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
    if let Some(sale) = sale {
        let insert = "INSERT INTO tb_seckill_voucher (voucher_id, stock, begin_time, end_time) VALUES (?, ?, ?, ?)";
        let [begin, end] = [sale.begin, sale.end].map(|time| zones.write(time).naive_utc());
        sql!(tx, |conn| {
            sqlx::query(insert).bind(id).bind(sale.stock).bind(begin).bind(end).execute(conn).await.map(drop)?
        });
        let insert = "INSERT INTO levee_sale (voucher_id, captcha, live) VALUES (?, ?, 1)";
        sql!(tx, |conn| sqlx::query(insert).bind(id).bind(sale.captcha).execute(conn).await.map(drop)?);
        if let Some(rate) = sale.queue_rate {
            room::insert(tx, id, rate).await?;
        }
    }
    Ok(id)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Restock {
    add: i64,
}

/// Adds to the stock, and to the running total of restocked units. The outbox step then gives Redis the difference
/// between that total and its own, so repeating the step cannot add the units twice.
async fn restock(
    _: Admin,
    PathId(voucher): PathId,
    State(vouchers): State<Arc<VoucherAdmin>>,
    Json(Restock { add }): Json<Restock>,
) -> Result<Response> {
    let mut tx = vouchers.db.begin().await?;
    let Int(stock) = SaleRow::lock(&mut tx, voucher).await?.stock.ok_or(NOT_FOUND)?;
    check_range("add", add, 1..=MAX_STOCK - stock.max(0))?;
    for update in [
        "UPDATE tb_seckill_voucher SET stock = stock + ?, update_time = CURRENT_TIMESTAMP WHERE voucher_id = ?",
        "UPDATE levee_sale SET restocked = restocked + ? WHERE voucher_id = ?",
    ] {
        sql!(tx, |conn| sqlx::query(update).bind(add).bind(voucher).execute(conn).await.map(drop)?);
    }
    vouchers.outbox.commit(tx, sale_purge(voucher)).await?.respond(())
}
