//! The SQL that stores orders.
//!
//! The database is the final check against overselling, whatever Redis admitted: stock is decremented only if enough
//! is left, and the primary key of `levee_buyer` allows one order for each buyer and voucher. An order that cannot be
//! stored becomes a row in `levee_dead_letter`.

mod classify;

use sqlx::{AssertSqlSafe, mysql::MySqlDatabaseError};

use self::classify::{ExistingRows, Failure};
use super::{ledger, order::Order, state::SaleRow};
use crate::{
    db::{Db, Id, Int, Tx, comma_separated, sql},
    error::{Error, Result},
};

/// How many characters of a malformed message are kept.
const MAX_EXCERPT: usize = 160;

/// Stores each of one sale's orders as an order or as a dead letter, and returns how many orders it created. It is
/// idempotent: an order that is already stored either way is skipped.
pub(super) async fn write_orders(db: &Db, voucher: Id, orders: &[Order]) -> Result<u64> {
    for mode in [Mode::Optimistic, Mode::Checked] {
        match write_in_transaction(db, voucher, orders, mode).await {
            Err(error) if is_rejection(&error) => {}
            outcome => return outcome?.ok_or_else(stock_changed_externally),
        }
    }
    // A constraint or trigger that is not Levee's rejects some of the orders. Write them one at a time to find which.
    let mut created = 0;
    for order in orders.chunks(1) {
        let outcome = match write_in_transaction(db, voucher, order, Mode::Checked).await {
            Err(error) if is_rejection(&error) => {
                tracing::warn!("the database refuses order {}: {error}", order[0].id);
                write_in_transaction(db, voucher, order, Mode::DeadLetter).await
            }
            outcome => outcome,
        };
        created += outcome?.ok_or_else(stock_changed_externally)?;
    }
    Ok(created)
}

fn stock_changed_externally() -> Error {
    Error::unavailable("the database", "a sale's stock was lowered while a batch was written")
}

/// How a transaction treats its orders. Each mode is tried after the database has rejected the one before.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The fast path: if the sale looks healthy, inserts without reading first. A duplicate then violates a unique key.
    Optimistic,
    /// Reads the existing rows first, and classifies each order.
    Checked,
    /// Like `Checked`, but makes dead letters of the orders that it would have inserted.
    DeadLetter,
}

/// Returns how many orders it created. `None` means that it rolled back, because something that does not take the
/// sale's lock lowered the stock meanwhile.
async fn write_in_transaction(db: &Db, voucher: Id, orders: &[Order], mode: Mode) -> sqlx::Result<Option<u64>> {
    let mut tx = db.begin().await?;
    let row = SaleRow::lock(&mut tx, voucher).await?;
    // Any failed order sets `needs_rebuild`. While that is clear, no order of this generation is a dead letter already.
    let skip_lookup = row.needs_rebuild == Int(0)
        && row.units() >= orders.len() as i64
        && orders.iter().all(|order| order.generation == row.generation.0);
    let (mut created, mut failed) = if mode == Mode::Optimistic && skip_lookup {
        (orders.to_vec(), Vec::new())
    } else {
        look_up(&mut tx, voucher, orders).await?.classify(orders, row.generation.0, row.units())
    };
    if mode == Mode::DeadLetter {
        failed.extend(created.drain(..).map(|order| (order, Failure::Refused)));
    }

    if !created.is_empty() && !insert_orders(&mut tx, &row, &created).await? {
        return Ok(None);
    }
    for (order, failure) in &failed {
        add_dead_letter(&mut tx, &order.to_string(), failure.reason(), Some(order)).await?;
    }
    if !failed.is_empty() {
        // Sets `needs_rebuild`. The sweep then rebuilds the sale, which returns these orders' units to Redis.
        tx.run(format!("UPDATE levee_sale SET spoiled = 1 WHERE voucher_id = {voucher}")).await?;
    }
    tx.commit().await?;
    if let Some((_, failure)) = failed.first() {
        tracing::warn!("{} orders of sale {voucher} failed, the first as {}", failed.len(), failure.reason());
    }
    Ok(Some(created.len() as u64))
}

/// Decrements the stock and inserts the orders. Returns false, having changed nothing, if there is too little stock.
async fn insert_orders(tx: &mut Tx, sale: &SaleRow, orders: &[Order]) -> sqlx::Result<bool> {
    let (voucher, units) = (sale.voucher, orders.len());
    let decrement = format!(
        "UPDATE tb_seckill_voucher SET stock = stock - {units}, update_time = CURRENT_TIMESTAMP
         WHERE voucher_id = {voucher} AND stock >= {units}"
    );
    if tx.run(decrement).await? == 0 {
        return Ok(false);
    }
    let rows = comma_separated(orders.iter().map(|order| format!("({},{},{voucher})", order.id, order.buyer)));
    tx.run(format!("INSERT INTO levee_buyer (order_id, user_id, voucher_id) VALUES {rows}")).await?;
    ledger::insert(tx, sale.offer(), &Vec::from_iter(orders.iter().map(|order| (order.id, order.buyer)))).await?;
    Ok(true)
}

async fn look_up(tx: &mut Tx, voucher: Id, orders: &[Order]) -> sqlx::Result<ExistingRows> {
    let ids = comma_separated(orders.iter().map(|order| order.id));
    let buyers = comma_separated(orders.iter().map(|order| order.buyer));
    let stored = format!("SELECT id, user_id, voucher_id FROM tb_voucher_order WHERE id IN ({ids})");
    let failed = format!("SELECT order_id, user_id, voucher_id FROM levee_dead_letter WHERE order_id IN ({ids})");
    let bought = format!(
        "SELECT order_id, user_id, voucher_id FROM levee_buyer WHERE voucher_id = {voucher} AND user_id IN ({buyers})"
    );
    Ok(ExistingRows::new(order_keys(tx, stored).await?, order_keys(tx, failed).await?, order_keys(tx, bought).await?))
}

async fn order_keys(tx: &mut Tx, select: String) -> sqlx::Result<Vec<(Id, Id, Id)>> {
    sql!(tx, |conn| sqlx::query_as(AssertSqlSafe(select)).persistent(false).fetch_all(conn).await)
}

/// Whether the database rejects the rows themselves, so that a retry would fail in the same way.
fn is_rejection(error: &sqlx::Error) -> bool {
    const SQLITE_CONSTRAINT: u32 = 19;
    let Some(error) = error.as_database_error() else { return false };
    let code = error.code().unwrap_or_default();
    match error.try_downcast_ref::<MySqlDatabaseError>() {
        // The SQLSTATE classes for invalid data, a violated constraint and a trigger's `SIGNAL`.
        Some(_) => error.is_check_violation() || ["22", "23", "45"].iter().any(|class| code.starts_with(class)),
        None => code.parse::<u32>().is_ok_and(|code| code & 0xff == SQLITE_CONSTRAINT),
    }
}

/// Stores a message that cannot be parsed as a dead letter.
pub(super) async fn dead_letter_malformed(db: &Db, message: &[u8]) -> Result<()> {
    let excerpt: String = message.escape_ascii().take(MAX_EXCERPT).map(char::from).collect();
    let mut tx = db.begin().await?;
    add_dead_letter(&mut tx, &excerpt, "malformed", None).await?;
    tx.commit().await?;
    tracing::warn!("a malformed message in the order queue is set aside: {excerpt}");
    Ok(())
}

/// `message` is a unique key, so a redelivered message adds no second row.
async fn add_dead_letter(tx: &mut Tx, message: &str, reason: &str, order: Option<&Order>) -> sqlx::Result<()> {
    let insert = AssertSqlSafe(format!(
        "{} INTO levee_dead_letter (message, reason, order_id, user_id, voucher_id) VALUES (?, ?, ?, ?, ?)",
        tx.insert_ignore()
    ));
    let (id, buyer, voucher) = (order.map(|o| o.id), order.map(|o| o.buyer), order.map(|o| o.voucher));
    sql!(tx, |conn| {
        sqlx::query(insert).bind(message).bind(reason).bind(id).bind(buyer).bind(voucher).execute(conn).await.map(drop)
    })
}

pub(super) async fn count_dead_letters(db: &Db) -> Result<i64> {
    let Int(count) =
        sql!(db, |conn| sqlx::query_scalar("SELECT COUNT(*) FROM levee_dead_letter").fetch_one(conn).await?);
    Ok(count)
}

/// Every buyer of a sale, with their order id. The transaction must hold the sale's lock.
///
/// It first adds to `levee_buyer` the buyers whose orders another program, such as hmdp, inserted.
pub(super) async fn load_buyers(tx: &mut Tx, voucher: Id) -> Result<Vec<(i64, i64)>> {
    let backfill = "INSERT INTO levee_buyer (voucher_id, user_id, order_id)
                    SELECT voucher_id, user_id, MIN(id) FROM tb_voucher_order o
                    WHERE voucher_id = ?
                        AND NOT EXISTS (SELECT 1 FROM levee_buyer b
                                        WHERE b.voucher_id = o.voucher_id AND b.user_id = o.user_id)
                    GROUP BY voucher_id, user_id";
    sql!(tx, |conn| sqlx::query(backfill).bind(voucher).execute(conn).await.map(drop)?);
    let select = "SELECT user_id, order_id FROM levee_buyer WHERE voucher_id = ?";
    let rows: Vec<(Id, Id)> = sql!(tx, |conn| sqlx::query_as(select).bind(voucher).fetch_all(conn).await?);
    Ok(rows.into_iter().map(|(buyer, order)| (buyer.0, order.0)).collect())
}
