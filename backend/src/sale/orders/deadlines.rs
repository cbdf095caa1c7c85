//! Cancels the orders that were not paid in time. Every backend does, and the sale's lock keeps them out of each other's way.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use sqlx::AssertSqlSafe;

use super::steps::{Step, Steps, advance, note};
use crate::{
    db::{Id, comma_separated, sql},
    error::Result,
    sale::{order::MAX_BATCH, purge::sale_purge, status::Status},
};

pub(super) const INTERVAL: Duration = Duration::from_millis(250);
/// After this many batches of one voucher, others that have come due meanwhile get their turn.
const BATCHES_A_TURN: usize = 10;
const VOUCHERS_AT_ONCE: usize = 4;

pub(super) async fn cancel_overdue(steps: Arc<Steps>) -> Result<()> {
    let select = AssertSqlSafe(format!(
        "SELECT d.voucher_id, s.voucher_id FROM (SELECT DISTINCT voucher_id FROM levee_order WHERE due_at <= {} LIMIT 1000) d
         LEFT JOIN tb_seckill_voucher s ON s.voucher_id = d.voucher_id",
        steps.db.now()
    ));
    let due: Vec<(Id, Option<Id>)> = sql!(steps.db, |conn| sqlx::query_as(select).fetch_all(conn).await?);
    // One voucher's failure must not stop the others.
    let outcomes = stream::iter(due).map(|(voucher, sale)| take_turn(steps.clone(), voucher, sale));
    outcomes.buffer_unordered(VOUCHERS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

async fn take_turn(steps: Arc<Steps>, voucher: Id, sale: Option<Id>) -> Result<()> {
    for _ in 0..BATCHES_A_TURN {
        if cancel_batch(&steps, voucher, sale).await? < MAX_BATCH {
            break;
        }
    }
    Ok(())
}

/// Returns how many deadlines it has dealt with.
async fn cancel_batch(steps: &Steps, voucher: Id, sale: Option<Id>) -> Result<usize> {
    let (mut tx, step) = (steps.begin(sale).await?, Step::Cancel("deadline"));
    let select = format!(
        "SELECT order_id FROM levee_order WHERE due_at <= {} AND voucher_id = {voucher} LIMIT {MAX_BATCH}",
        tx.now()
    );
    let due = tx.ids(select).await?;
    if due.is_empty() {
        return Ok(0);
    }
    let cancelled = advance(&mut tx, &due, step, sale).await?;
    if !cancelled.is_empty() {
        note(&mut tx, &cancelled, step).await?;
    }
    // The rest were paid at the last moment, or changed in SQL.
    if cancelled.len() < due.len() {
        let (table, ids) = (tx.by_primary_key(), comma_separated(&due));
        tx.run(format!("UPDATE levee_order {table} SET due_at = NULL WHERE order_id IN ({ids})")).await?;
    }
    match sale.filter(|_| !cancelled.is_empty()) {
        Some(voucher) => drop(steps.outbox.commit(tx, sale_purge(voucher)).await?),
        None => tx.commit().await?,
    }
    steps.metrics.count_changes(Status::Cancelled, cancelled.len());
    Ok(due.len())
}
