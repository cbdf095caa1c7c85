//! The rows that go with an order: its price and deadline in `levee_order`, and an event for each status that it gets.

use sqlx::AssertSqlSafe;

use super::status::Status;
use crate::db::{Id, Int, Tx, comma_separated, sql};

/// That of a voucher which has no row in `levee_terms`.
pub(super) const DEFAULT_CURRENCY: &str = "CNY";

/// What a voucher is sold for.
pub(super) struct Offer<'a> {
    pub voucher: Id,
    pub price: Option<Int>,
    pub currency: &'a str,
    /// In seconds.
    pub pay_within: Option<Int>,
}

/// Inserts new, unpaid orders, each given as its id and its buyer. The time to pay starts now, when they can first be paid.
pub(super) async fn insert(tx: &mut Tx, offer: Offer<'_>, orders: &[(Id, Id)]) -> sqlx::Result<()> {
    let Offer { voucher, price, currency, pay_within } = offer;
    let rows = comma_separated(orders.iter().map(|(id, buyer)| format!("({id},{buyer},{voucher})")));
    tx.run(format!("INSERT INTO tb_voucher_order (id, user_id, voucher_id) VALUES {rows}")).await?;

    let mut pay_by = None;
    if let Some(Int(seconds)) = pay_within {
        pay_by = tx.ids(format!("SELECT {}", tx.now())).await?.pop().map(|now| Int(now.0 + 1000 * seconds));
    }
    let [price, pay_by] = [price, pay_by].map(|value| value.map_or("NULL".into(), |value| value.to_string()));
    // The column may have been edited in SQL, and this goes into a statement.
    let currency = String::from_iter(currency.chars().filter(char::is_ascii_alphabetic).take(3));
    let rows = comma_separated(
        orders.iter().map(|(id, _)| format!("({id},{voucher},{price},'{currency}',{pay_by},{pay_by})")),
    );
    tx.run(format!("REPLACE INTO levee_order (order_id, voucher_id, price, currency, pay_by, due_at) VALUES {rows}"))
        .await?;
    add_events(tx, orders.iter().map(|(id, _)| *id), Status::Unpaid).await
}

pub(super) async fn add_events(tx: &mut Tx, orders: impl IntoIterator<Item = Id>, status: Status) -> sqlx::Result<()> {
    let rows = comma_separated(orders.into_iter().map(|id| format!("({id},{})", status.number())));
    tx.run(format!("INSERT INTO levee_order_event (order_id, status) VALUES {rows}")).await.map(drop)
}

/// Gives a row in `levee_order` to the orders that hmdp or an earlier release stored, so that they keep their voucher's
/// present price. `column` is `id` for one order, or `voucher_id`.
pub(super) async fn adopt(tx: &mut Tx, column: &'static str, id: Id) -> sqlx::Result<()> {
    let insert = AssertSqlSafe(format!(
        "{} INTO levee_order (order_id, voucher_id, price, currency)
         SELECT o.id, o.voucher_id, v.pay_value, COALESCE(t.currency, '{DEFAULT_CURRENCY}') FROM tb_voucher_order o
         LEFT JOIN tb_voucher v ON v.id = o.voucher_id
         LEFT JOIN levee_terms t ON t.voucher_id = o.voucher_id
         LEFT JOIN levee_order l ON l.order_id = o.id
         WHERE o.{column} = ? AND l.order_id IS NULL",
        tx.insert_ignore()
    ));
    sql!(tx, |conn| sqlx::query(insert).bind(id).execute(conn).await.map(drop))
}
