//! Reads vouchers, and shows them.

use serde::Serialize;
use sqlx::{AssertSqlSafe, FromRow};
use utoipa::ToSchema;

use crate::{
    db::{Db, Id, Int, Timestamp, readable, sql},
    error::Result,
    sale::ledger::DEFAULT_CURRENCY,
    time::{Time, TimeZones},
};

#[derive(FromRow)]
pub(super) struct VoucherRow {
    pub id: Id,
    shop_id: Option<Id>,
    title: String,
    sub_title: Option<String>,
    rules: Option<String>,
    pay_value: Int,
    actual_value: Int,
    kind: Int,
    pub status: Int,
    /// `None` for a plain voucher.
    pub sale: Option<Id>,
    begin_time: Option<Timestamp>,
    end_time: Option<Timestamp>,
    captcha: Option<Int>,
    paused: Option<Int>,
    pub queue_rate: Option<Int>,
    currency: Option<String>,
    pay_within: Option<Int>,
    pub pay_url: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Voucher<'a> {
    id: Id,
    shop_id: Option<Id>,
    title: &'a str,
    sub_title: Option<&'a str>,
    rules: Option<&'a str>,
    /// The price, in the currency's smallest unit.
    pay_value: Int,
    actual_value: Int,
    currency: &'a str,
    /// The seconds in which an order has to be paid.
    pay_within: Option<Int>,
    /// 1 for a sale. Only a sale has the fields below.
    #[serde(rename = "type")]
    kind: Int,
    stock: Option<i64>,
    begin_time: Option<Time>,
    end_time: Option<Time>,
    begin_millis: Option<i64>,
    end_millis: Option<i64>,
    captcha: Option<bool>,
    queue: Option<bool>,
    paused: Option<bool>,
}

impl VoucherRow {
    /// `rest` is a condition on `tb_voucher v` and `levee_sale l`, with a `?` for each of the `ids`, and then the order.
    pub(super) async fn read(db: &Db, rest: &str, ids: &[Id]) -> Result<Vec<Self>> {
        let select = AssertSqlSafe(format!(
            "SELECT v.id, v.shop_id, v.title, v.sub_title, v.rules, v.pay_value, v.actual_value, v.type AS kind, v.status,
                 s.voucher_id AS sale, s.begin_time, s.end_time, l.captcha, l.paused, r.rate AS queue_rate,
                 t.currency, t.pay_within, t.pay_url
             FROM tb_voucher v
             LEFT JOIN tb_seckill_voucher s ON s.voucher_id = v.id
             LEFT JOIN levee_sale l ON l.voucher_id = v.id
             LEFT JOIN levee_sale_room r ON r.voucher_id = v.id
             LEFT JOIN levee_terms t ON t.voucher_id = v.id
             WHERE {rest}"
        ));
        Ok(sql!(db, |conn| readable(
            ids.iter().fold(sqlx::query(select), |query, id| query.bind(*id)).fetch_all(conn).await?
        )))
    }

    pub(super) fn show(&self, zones: TimeZones, stock: Option<i64>) -> Voucher<'_> {
        let [begin, end] = [self.begin_time, self.end_time].map(|time| time.map(|time| zones.read(time.0)));
        Voucher {
            id: self.id,
            shop_id: self.shop_id,
            title: &self.title,
            sub_title: self.sub_title.as_deref(),
            rules: self.rules.as_deref(),
            pay_value: self.pay_value,
            actual_value: self.actual_value,
            currency: self.currency.as_deref().unwrap_or(DEFAULT_CURRENCY),
            pay_within: self.pay_within,
            kind: self.kind,
            stock,
            begin_time: begin,
            end_time: end,
            begin_millis: begin.map(Time::epoch_millis),
            end_millis: end.map(Time::epoch_millis),
            captcha: (self.captcha == Some(Int(1))).then_some(true),
            queue: self.queue_rate.map(|_| true),
            paused: ((self.status, self.paused) == (Int(2), Some(Int(1)))).then_some(true),
        }
    }
}
