//! Reads stored orders, and shows them to their buyers and to the shop.

use reqwest::Url;
use serde::Serialize;
use sqlx::{AssertSqlSafe, FromRow};
use utoipa::ToSchema;

use crate::{
    db::{Db, Id, Int, Lenient, Timestamp, Tx, sql},
    error::Result,
    sale::{ledger::DEFAULT_CURRENCY, status::Status},
    time::{Time, TimeZones},
    users::{CUSTOMER_COLUMNS, Customer, CustomerRow},
};

/// Where a `payUrl` gets the order's id.
const PLACEHOLDER: &str = "{orderId}";

/// An order with its voucher, shop and buyer.
#[derive(FromRow)]
pub(crate) struct OrderRow {
    pub id: Id,
    pub(super) voucher_id: Id,
    status: Lenient<Int>,
    create_time: Lenient<Timestamp>,
    pay_time: Lenient<Timestamp>,
    use_time: Lenient<Timestamp>,
    refund_time: Lenient<Timestamp>,
    update_time: Lenient<Timestamp>,
    title: Lenient<String>,
    shop_id: Lenient<Id>,
    shop_name: Lenient<String>,
    /// `None` if it has no row in `levee_order`, and so has its voucher's present price.
    pub(super) own_currency: Option<String>,
    own_price: Option<Int>,
    pay_value: Lenient<Int>,
    currency: Option<String>,
    pay_by: Option<Int>,
    pub(super) code: Option<String>,
    pub(super) payment_reference: Option<String>,
    cancelled_by: Option<String>,
    pub(super) pay_url: Option<String>,
    /// `None` for a plain voucher, which has no stock.
    pub(super) sale: Option<Id>,
    /// The database's clock when the row was read.
    now: Int,
    #[sqlx(flatten)]
    pub(super) buyer: CustomerRow,
}

impl OrderRow {
    pub(super) fn status(&self) -> Option<Status> {
        Option::from(self.status).and_then(Status::of)
    }

    pub(super) fn price(&self) -> Option<Int> {
        self.own_price.or(self.pay_value.into())
    }

    pub(super) fn currency(&self) -> &str {
        self.own_currency.as_deref().or(self.currency.as_deref()).unwrap_or(DEFAULT_CURRENCY)
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.status() == Some(Status::Unpaid) && self.pay_by.is_some_and(|deadline| deadline <= self.now)
    }
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Order {
    #[serde(serialize_with = "Id::as_text")]
    #[schema(value_type = String)]
    pub id: Id,
    /// `queued`, `created`, `failed` or `unknown`.
    pub state: &'static str,
    /// Once it is `created`.
    pub status: Option<Status>,
    pub voucher_id: Option<Id>,
    pub title: Option<String>,
    pub shop_id: Option<Id>,
    pub shop_name: Option<String>,
    /// In the currency's smallest unit.
    pub price: Option<Int>,
    pub currency: Option<String>,
    pub create_time: Option<Time>,
    pub pay_by: Option<Time>,
    pub pay_by_millis: Option<Int>,
    pub pay_time: Option<Time>,
    pub use_time: Option<Time>,
    pub cancel_time: Option<Time>,
    pub refund_time: Option<Time>,
    /// `buyer`, `operator` or `deadline`.
    pub cancelled_by: Option<String>,
    /// For its buyer, while it is unpaid.
    pub pay_url: Option<String>,
    /// For its buyer, while it is paid.
    pub code: Option<String>,
    /// For the shop: the payment's reference.
    pub reference: Option<String>,
    /// For the shop.
    pub buyer: Option<Customer>,
}

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct OrderViews {
    pub db: Db,
    pub zones: TimeZones,
    /// With `--demo-data`, a voucher without a `payUrl` is paid for in the storefront, with no money.
    pub has_pretend_checkout: bool,
}

/// `rest` is a condition on `tb_voucher_order o`, and may go on with `ORDER BY`.
fn select(now: &str, rest: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!(
        "SELECT o.id, o.user_id, o.voucher_id, o.status, o.create_time, o.pay_time, o.use_time, o.refund_time, o.update_time,
             v.title, v.shop_id, v.pay_value, h.name AS shop_name, t.currency, t.pay_url, s.voucher_id AS sale,
             l.currency AS own_currency, l.price AS own_price, l.pay_by, l.code, l.payment_reference, l.cancelled_by,
             {CUSTOMER_COLUMNS}, {now} AS now
         FROM tb_voucher_order o
         LEFT JOIN levee_order l ON l.order_id = o.id
         LEFT JOIN tb_voucher v ON v.id = o.voucher_id
         LEFT JOIN levee_terms t ON t.voucher_id = o.voucher_id
         LEFT JOIN tb_seckill_voucher s ON s.voucher_id = o.voucher_id
         LEFT JOIN tb_shop h ON h.id = v.shop_id
         LEFT JOIN tb_user u ON u.id = o.user_id
         LEFT JOIN levee_identity i ON i.user_id = o.user_id
         WHERE {rest}"
    ))
}

impl OrderViews {
    /// `rest` has a `?` for each of the `ids`, and must not contain anybody's text.
    pub(crate) async fn read(&self, rest: &str, ids: &[Id]) -> Result<Vec<OrderRow>> {
        let select = select(self.db.now(), rest);
        Ok(sql!(self.db, |conn| {
            let query = sqlx::query_as(select).persistent(!ids.is_empty());
            ids.iter().fold(query, |query, id| query.bind(*id)).fetch_all(conn).await?
        }))
    }

    pub(super) async fn one(&self, id: Id) -> Result<Option<OrderRow>> {
        Ok(self.read("o.id = ?", &[id]).await?.pop())
    }

    /// The order as this transaction has changed it.
    pub(super) async fn within(tx: &mut Tx, id: Id) -> Result<OrderRow> {
        let select = select(tx.now(), "o.id = ?");
        Ok(sql!(tx, |conn| sqlx::query_as(select).bind(id).fetch_one(conn).await?))
    }

    pub(super) fn for_buyer(&self, row: OrderRow) -> Order {
        let (id, status) = (row.id.to_string(), row.status());
        let pay_url = match &row.pay_url {
            _ if status != Some(Status::Unpaid) => None,
            Some(url) if url.contains(PLACEHOLDER) => Some(url.replace(PLACEHOLDER, &id)),
            Some(url) => Url::parse_with_params(url, [("orderId", &id)]).ok().map(String::from),
            None => self.has_pretend_checkout.then(|| format!("/#/checkout/{id}")),
        };
        let code = row.code.clone().filter(|_| status == Some(Status::Paid));
        Order { pay_url, code, buyer: None, reference: None, ..self.for_shop(row) }
    }

    /// Without the code, which is the buyer's secret.
    pub(crate) fn for_shop(&self, row: OrderRow) -> Order {
        let time = |stored: Lenient<Timestamp>| Option::from(stored).map(|Timestamp(time)| self.zones.at(time));
        let status = row.status();
        Order {
            id: row.id,
            state: "created",
            status,
            voucher_id: Some(row.voucher_id),
            price: row.price(),
            currency: Some(row.currency().into()),
            title: row.title.into(),
            shop_id: row.shop_id.into(),
            shop_name: row.shop_name.into(),
            create_time: time(row.create_time),
            pay_by: row.pay_by.map(|Int(millis)| self.zones.at_millis(millis)),
            pay_by_millis: row.pay_by,
            pay_time: time(row.pay_time),
            use_time: time(row.use_time),
            cancel_time: time(row.update_time).filter(|_| status == Some(Status::Cancelled)),
            refund_time: time(row.refund_time),
            cancelled_by: row.cancelled_by,
            pay_url: None,
            code: None,
            reference: row.payment_reference,
            buyer: Some(row.buyer.into()),
        }
    }
}
