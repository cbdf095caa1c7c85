//! The outbox relay: retries the purges that the writing requests did not finish. Every backend runs one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Outbox, Purge};
use crate::{
    db::{Id, Int, sql},
    error::Result,
};

const INTERVAL: Duration = Duration::from_millis(500);
const BATCH: u32 = 200;

pub(crate) struct Relay {
    outbox: Arc<Outbox>,
    /// The highest row id at the previous poll. Rows up to it are overdue. Newer rows are left for now, because the
    /// requests that wrote them are probably still purging.
    newest_seen: Id,
}

impl Relay {
    /// Every row that exists at start-up counts as overdue.
    pub(crate) fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, newest_seen: Id(i64::MAX) }
    }

    /// Polls the outbox table until the backend shuts down.
    pub(crate) async fn run(mut self) {
        let mut failing = false;
        loop {
            let outcome = self.relay_overdue().await;
            match &outcome {
                Err(error) if !failing => tracing::warn!("the outbox relay has to wait: {error}"),
                Ok(()) if failing => tracing::info!("the outbox relay has caught up"),
                _ => {}
            }
            failing = outcome.is_err();
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn relay_overdue(&mut self) -> Result<()> {
        let count = "SELECT COUNT(CASE WHEN id <= ? THEN 1 END), MAX(id) FROM levee_outbox";
        let (Int(overdue), newest): (Int, Option<Id>) =
            sql!(self.outbox.db, |conn| sqlx::query_as(count).bind(self.newest_seen).fetch_one(conn).await?);
        let up_to = std::mem::replace(&mut self.newest_seen, newest.unwrap_or(Id(0)));
        self.outbox.overdue.set(overdue);

        let (mut after, mut outcome) = (Id(-1), Ok(()));
        for _ in 0..overdue.unsigned_abs().div_ceil(BATCH.into()) {
            let rows = self.read(after, up_to).await?;
            after = rows.last().map_or(up_to, |(row, _)| *row);
            let (plain, with_steps): (Vec<_>, _) = rows.into_iter().partition(|(_, purge)| purge.steps().is_empty());
            self.finish(plain).await?;
            // A step can fail for reasons of its own, and must not block the other rows. So stop at a failure only if
            // Redis itself is down, which shows as a lost lease.
            for row in with_steps {
                match self.finish(vec![row]).await {
                    Err(error) if self.outbox.backends.is_leased(Instant::now()) => outcome = Err(error),
                    finished => finished?,
                }
            }
        }
        outcome
    }

    async fn read(&self, after: Id, up_to: Id) -> Result<Vec<(Id, Purge)>> {
        let select = "SELECT id, purge_json FROM levee_outbox WHERE id > ? AND id <= ? ORDER BY id LIMIT ?";
        let rows: Vec<(Id, String)> = sql!(self.outbox.db, |conn| {
            sqlx::query_as(select).bind(after).bind(up_to).bind(BATCH).fetch_all(conn).await?
        });
        let parse = |(row, json): (Id, String)| {
            let purge = serde_json::from_str(&json).unwrap_or_else(|error| {
                tracing::error!("outbox row {row} is unreadable, so everything is purged: {error}");
                Purge::everything()
            });
            (row, purge)
        };
        Ok(rows.into_iter().map(parse).collect())
    }

    /// Merges these rows into one purge, runs it, and deletes them.
    async fn finish(&self, rows: Vec<(Id, Purge)>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let (rows, purges): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let mut merged = Purge::default();
        purges.into_iter().for_each(|purge| merged.merge(purge));
        self.outbox.purge(&merged).await?;
        self.outbox.remove_finished(&rows).await;
        self.outbox.overdue.set((self.outbox.overdue() - rows.len() as i64).max(0));
        Ok(())
    }
}
