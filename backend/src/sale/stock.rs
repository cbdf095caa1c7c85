//! Changes a sale's stock in the database, other than by an order. The transaction must hold the sale's lock.
//!
//! `levee_sale.restocked` is the running total of the units that were added or returned. The outbox step gives Redis the
//! difference between that total and its own, so repeating the step cannot add a unit twice. `supplied + restocked` is
//! how many units there are, in stock or in live orders, which the audit checks.

use crate::db::{Id, Tx};

/// The largest value that `tb_seckill_voucher.stock` can hold.
pub(super) const MAX_STOCK: i64 = i32::MAX as i64;

pub(super) async fn add(tx: &mut Tx, voucher: Id, units: i64) -> sqlx::Result<()> {
    adjust(tx, voucher, [units, units, 0]).await
}

/// For orders that were cancelled or refunded.
pub(super) async fn give_back(tx: &mut Tx, voucher: Id, units: i64) -> sqlx::Result<()> {
    adjust(tx, voucher, [units, units, -units]).await
}

/// Only during a rebuild, because Redis learns of it in no other way.
pub(super) async fn remove(tx: &mut Tx, voucher: Id, units: i64) -> sqlx::Result<()> {
    adjust(tx, voucher, [-units, 0, -units]).await
}

async fn adjust(tx: &mut Tx, voucher: Id, [stock, restocked, supplied]: [i64; 3]) -> sqlx::Result<()> {
    for change in [
        format!("tb_seckill_voucher SET stock = stock + {stock}, update_time = CURRENT_TIMESTAMP"),
        format!("levee_sale SET restocked = restocked + {restocked}, supplied = supplied + {supplied}"),
    ] {
        tx.run(format!("UPDATE {change} WHERE voucher_id = {voucher}")).await?;
    }
    Ok(())
}
