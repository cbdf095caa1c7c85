//! Order ids: `(seconds since 2022) << 32 | counter`, with the counter reserved from the database in blocks.

use std::{ops::Range, sync::Arc, time::Duration};

use chrono::Utc;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::failure_log::FailureLog;
use crate::{
    db::{Db, Id, Int, sql},
    error::Result,
};

/// 2022-01-01T00:00:00Z.
const EPOCH: i64 = 1_640_995_200;
/// Half a block is always in hand, so admission outlasts a database outage by that many attempts.
const BLOCK: i64 = 1 << 20;
const TOP_UP_INTERVAL: Duration = Duration::from_secs(1);

pub struct OrderIds {
    db: Db,
    block: Mutex<Range<i64>>,
    reserving: tokio::sync::Mutex<()>,
}

impl OrderIds {
    pub fn new(db: Db) -> Self {
        Self { db, block: Mutex::default(), reserving: tokio::sync::Mutex::default() }
    }

    pub async fn next(&self) -> Result<Id> {
        loop {
            let counter = self.block.lock().next();
            match counter {
                Some(counter) => return Ok(compose(Utc::now().timestamp(), counter)),
                None => self.top_up().await?,
            }
        }
    }

    /// Reserves blocks in the background, so that buyers rarely wait for one. Runs until the backend shuts down.
    pub async fn keep_topped_up(self: Arc<Self>) {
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

    /// The migration put the counter above every stored one. hmdp may have gone on selling since, with ids that lie
    /// hours ahead, so those that can still be met are looked at again.
    async fn reserve(&self) -> Result<i64> {
        let mut tx = self.db.begin().await?;
        let lock = tx.dialect(
            "SELECT reserved FROM levee_order_counter WHERE id = 1",
            "SELECT reserved FROM levee_order_counter WHERE id = 1 FOR UPDATE",
        );
        let Int(reserved) = sql!(tx, |conn| sqlx::query_scalar(lock).fetch_one(conn).await?);
        let ahead = "SELECT MAX(id & 4294967295) FROM tb_voucher_order WHERE id >= ?";
        let now = compose(Utc::now().timestamp(), 0);
        let ahead: Option<Int> = sql!(tx, |conn| sqlx::query_scalar(ahead).bind(now).fetch_one(conn).await?);
        let start = reserved.max(ahead.unwrap_or_default().0 + 1);
        let advance = "UPDATE levee_order_counter SET reserved = ? WHERE id = 1";
        sql!(tx, |conn| sqlx::query(advance).bind(start + BLOCK).execute(conn).await.map(drop)?);
        tx.commit().await?;
        Ok(start)
    }
}

/// The counter wraps. By then the seconds differ.
fn compose(unix_seconds: i64, counter: i64) -> Id {
    Id((unix_seconds - EPOCH).max(0) << 32 | counter & 0xffff_ffff)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_wraps_leaves_the_seconds_alone() {
        assert_eq!(compose(EPOCH + 3, (5 << 32) + 7), Id(3 << 32 | 7));
    }
}
