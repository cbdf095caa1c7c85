//! Generates order ids: `(seconds since 2022) << 32 | counter`.
//!
//! Each backend reserves counter values from the database in blocks, so most ids need no I/O.

use std::{ops::Range, sync::Arc, time::Duration};

use chrono::Utc;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    db::{Db, Id, Int, sql},
    error::Result,
    failure_log::FailureLog,
};

/// 2022-01-01T00:00:00Z.
const EPOCH: i64 = 1_640_995_200;
/// A backend always keeps at least half a block, so it can take that many attempts to buy while the database is down.
const BLOCK: i64 = 1 << 20;
const TOP_UP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct OrderIds {
    db: Db,
    block: Mutex<Range<i64>>,
    /// Held while a block is reserved, so that concurrent callers do not each reserve one.
    reserving: tokio::sync::Mutex<()>,
}

impl OrderIds {
    pub(super) fn new(db: Db) -> Self {
        Self { db, block: Mutex::default(), reserving: tokio::sync::Mutex::default() }
    }

    pub(super) async fn next(&self) -> Result<Id> {
        loop {
            let counter = self.block.lock().next();
            match counter {
                Some(counter) => return Ok(compose(Utc::now().timestamp(), counter)),
                None => self.top_up().await?,
            }
        }
    }

    /// Reserves blocks in the background, so that buyers rarely wait for one. Runs until the backend shuts down.
    pub(super) async fn keep_topped_up(self: Arc<Self>) {
        let mut failures = FailureLog::new("reserving order ids");
        loop {
            failures.record(self.top_up().await);
            sleep(TOP_UP_INTERVAL).await;
        }
    }

    /// Replaces the current block with a new one once half of it is used.
    async fn top_up(&self) -> Result<()> {
        let _reserving = self.reserving.lock().await;
        let block = self.block.lock().clone();
        if block.end - block.start < BLOCK / 2 {
            let start = self.reserve().await?;
            *self.block.lock() = start..start + BLOCK;
        }
        Ok(())
    }

    /// Reserves a block, and returns its first value.
    ///
    /// The migration started the counter above that of every stored id. But hmdp may have sold more since, and its ids
    /// can carry a time that is hours ahead. New ids could collide with those, so the block also starts above the
    /// counter of every stored id whose time is now or later.
    async fn reserve(&self) -> Result<i64> {
        let mut tx = self.db.begin().await?;
        let lock = tx.dialect(
            "SELECT reserved FROM levee_order_counter WHERE id = 1",
            "SELECT reserved FROM levee_order_counter WHERE id = 1 FOR UPDATE",
        );
        let Int(reserved) = sql!(tx, |conn| sqlx::query_scalar(lock).fetch_one(conn).await?);
        let select = "SELECT MAX(id & 4294967295) FROM tb_voucher_order WHERE id >= ?";
        let now = compose(Utc::now().timestamp(), 0);
        let highest: Option<Int> = sql!(tx, |conn| sqlx::query_scalar(select).bind(now).fetch_one(conn).await?);
        let start = reserved.max(highest.unwrap_or_default().0 + 1);
        let advance = "UPDATE levee_order_counter SET reserved = ? WHERE id = 1";
        sql!(tx, |conn| sqlx::query(advance).bind(start + BLOCK).execute(conn).await.map(drop)?);
        tx.commit().await?;
        Ok(start)
    }
}

/// Only the counter's low 32 bits are used. Ids stay unique when it wraps, because the seconds differ by then.
fn compose(unix_seconds: i64, counter: i64) -> Id {
    Id((unix_seconds - EPOCH).max(0) << 32 | counter & 0xffff_ffff)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_counter_does_not_overflow_into_the_seconds() {
        assert_eq!(compose(EPOCH + 3, (5 << 32) + 7), Id(3 << 32 | 7));
    }
}
