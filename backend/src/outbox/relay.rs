//! Finishes the purges that their own requests did not. Every backend runs a relay.

use std::time::Duration;

use super::{Outbox, Purge};
use crate::{
    db::{Id, Int, sql},
    error::Result,
};

const INTERVAL: Duration = Duration::from_millis(500);
const BATCH: u32 = 200;

impl Outbox {
    /// Runs until it is dropped.
    pub async fn relay(&self) {
        // Rows that are newer than the last look are left to the requests that wrote them.
        let mut newest_seen = Id(i64::MAX);
        let mut failing = false;
        loop {
            let outcome = self.relay_overdue(&mut newest_seen).await;
            match &outcome {
                Err(error) if !failing => tracing::warn!("the outbox relay has to wait: {error}"),
                Ok(()) if failing => tracing::info!("the outbox relay has caught up"),
                _ => {}
            }
            failing = outcome.is_err();
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn relay_overdue(&self, newest_seen: &mut Id) -> Result<()> {
        let look = "SELECT COUNT(CASE WHEN id <= ? THEN 1 END), MAX(id) FROM levee_outbox";
        let (Int(overdue), newest): (Int, Option<Id>) =
            sql!(self.db, |on| sqlx::query_as(look).bind(*newest_seen).fetch_one(on).await?);
        let up_to = std::mem::replace(newest_seen, newest.unwrap_or(Id(0)));
        self.overdue.set(overdue);
        for _ in 0..overdue.unsigned_abs().div_ceil(BATCH.into()) {
            self.relay_batch(up_to).await?;
        }
        self.overdue.set(0);
        Ok(())
    }

    async fn relay_batch(&self, up_to: Id) -> Result<()> {
        let select = "SELECT id, purge_json FROM levee_outbox WHERE id <= ? ORDER BY id LIMIT ?";
        let rows: Vec<(Id, String)> =
            sql!(self.db, |on| sqlx::query_as(select).bind(up_to).bind(BATCH).fetch_all(on).await?);
        if rows.is_empty() {
            return Ok(());
        }
        let mut merged = Purge::default();
        for (row, json) in &rows {
            merged.merge(serde_json::from_str(json).unwrap_or_else(|error| {
                tracing::error!("outbox row {row} is unreadable, so everything is purged: {error}");
                Purge::everything()
            }));
        }
        self.purge(&merged).await?;
        self.forget(&rows.iter().map(|(row, _)| *row).collect::<Vec<_>>()).await;
        Ok(())
    }
}
