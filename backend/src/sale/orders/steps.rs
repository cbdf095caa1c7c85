//! The steps from one status to the next.
//!
//! Each is an `UPDATE` on condition of the old status, so of a payment and a deadline only one can win. It commits with
//! its event and, where a unit comes back, with the stock and the purge that ends "sold out" at the gateways.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};

use super::{
    code,
    view::{Order, OrderRow, OrderViews},
};
use crate::{
    admin::AdminWrite,
    db::{Db, Id, Tx, comma_separated, sql},
    error::{Refusal, Result},
    outbox::Outbox,
    sale::{ledger, metrics::SaleMetrics, purge::sale_purge, state::SaleRow, status::Status, stock},
    web::ApiResponse,
};

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    /// With the payment's reference.
    Pay(&'a str),
    /// By `buyer`, `operator` or `deadline`.
    Cancel(&'static str),
    Refund,
    Redeem,
}

impl Step<'_> {
    /// The status before and after, and the column for its time.
    fn parts(self) -> (Status, Status, &'static str) {
        match self {
            Self::Pay(_) => (Status::Unpaid, Status::Paid, "pay_time = CURRENT_TIMESTAMP,"),
            Self::Cancel(_) => (Status::Unpaid, Status::Cancelled, ""),
            Self::Refund => (Status::Paid, Status::Refunded, "refund_time = CURRENT_TIMESTAMP,"),
            Self::Redeem => (Status::Paid, Status::Used, "use_time = CURRENT_TIMESTAMP,"),
        }
    }
}

/// Who asks for a step, which decides how the response shows the order.
pub(super) enum Actor {
    Shop(AdminWrite),
    Buyer,
}

pub(super) struct Steps {
    pub db: Db,
    pub outbox: Arc<Outbox>,
    pub views: OrderViews,
    pub metrics: Arc<SaleMetrics>,
}

impl Steps {
    /// `None` if the order does not have the status that the step starts from.
    pub(super) async fn take(&self, order: &OrderRow, step: Step<'_>, actor: &Actor) -> Result<Option<Response>> {
        let (from, to, _) = step.parts();
        if order.status() != Some(from) {
            return Ok(None);
        }
        let sale = order.sale.filter(|_| matches!(step, Step::Cancel(_) | Step::Refund));
        let mut tx = self.begin(sale).await?;
        if advance(&mut tx, &[order.id], step, sale).await?.is_empty() {
            return Ok(None);
        }
        if order.own_currency.is_none() {
            ledger::adopt(&mut tx, "id", order.id).await?;
        }
        note(&mut tx, &[order.id], step).await?;
        let response = ApiResponse::data(self.show(OrderViews::within(&mut tx, order.id).await?, actor));
        if let Actor::Shop(write) = actor {
            write.record(&mut tx, &response).await?;
        }
        let response = match sale {
            Some(voucher) => self.outbox.commit(tx, sale_purge(voucher)).await?.respond(response)?,
            None => tx.commit().await.map(|()| response.into_response())?,
        };
        self.metrics.count_changes(to, 1);
        Ok(Some(response))
    }

    pub(super) fn show(&self, order: OrderRow, actor: &Actor) -> Order {
        match actor {
            Actor::Shop(_) => self.views.for_shop(order),
            Actor::Buyer => self.views.for_buyer(order),
        }
    }

    /// Whoever changes a sale's stock locks the sale before its orders.
    pub(super) async fn begin(&self, sale: Option<Id>) -> Result<Tx> {
        let mut tx = self.db.begin().await?;
        if let Some(voucher) = sale {
            SaleRow::lock(&mut tx, voucher).await?;
        }
        Ok(tx)
    }
}

/// Takes the step for those of the orders that have its starting status, and returns those. With a
/// `sale`, their units return to it.
pub(super) async fn advance(tx: &mut Tx, orders: &[Id], step: Step<'_>, sale: Option<Id>) -> Result<Vec<Id>> {
    let ((from, to, time), table) = (step.parts(), format!("tb_voucher_order {}", tx.by_primary_key()));
    let condition = format!("id IN ({}) AND status = {}", comma_separated(orders), from.number());
    let orders = tx.ids(format!("SELECT id FROM {table} WHERE {condition} {}", tx.for_update())).await?;
    if !orders.is_empty() {
        let status = to.number();
        tx.run(format!(
            "UPDATE {table} SET status = {status}, {time} update_time = CURRENT_TIMESTAMP WHERE {condition}"
        ))
        .await?;
        ledger::add_events(tx, orders.iter().copied(), to).await?;
        if let Some(voucher) = sale {
            stock::give_back(tx, voucher, orders.len() as i64).await?;
        }
    }
    Ok(orders)
}

/// Records what else there is to know of a step, and ends the orders' deadlines.
pub(super) async fn note(tx: &mut Tx, orders: &[Id], step: Step<'_>) -> Result<()> {
    let (ids, table) = (comma_separated(orders), format!("levee_order {}", tx.by_primary_key()));
    match step {
        Step::Pay(reference) => {
            let update = "UPDATE levee_order SET due_at = NULL, payment_reference = ?, code = ? WHERE order_id = ?";
            for order in orders {
                let code = code::generate();
                sql!(tx, |conn| sqlx::query(update)
                    .bind(reference)
                    .bind(code)
                    .bind(order)
                    .execute(conn)
                    .await
                    .map(drop)?);
            }
        }
        Step::Cancel(by) => {
            tx.run(format!("UPDATE {table} SET due_at = NULL, cancelled_by = '{by}' WHERE order_id IN ({ids})"))
                .await?;
        }
        Step::Refund | Step::Redeem => {}
    }
    Ok(())
}

/// Why an order with this status cannot take a step.
pub(super) fn refusal(status: Option<Status>) -> Refusal {
    match status {
        Some(Status::Unpaid) => Refusal::new("order_unpaid", "The order is not paid.", "订单尚未支付"),
        Some(Status::Paid) => Refusal::new("already_paid", "The order is paid already.", "订单已支付"),
        Some(Status::Used) => Refusal::new("already_used", "The order has been redeemed.", "订单已核销"),
        Some(Status::Cancelled) => Refusal::new("order_cancelled", "The order is cancelled.", "订单已取消"),
        Some(Status::Refunded) => Refusal::new("already_refunded", "The order has been refunded.", "订单已退款"),
        None => Refusal::new("unknown_status", "The order has a status that Levee does not know.", "订单状态无法识别"),
    }
}
