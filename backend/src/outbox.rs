//! The transactional outbox, which makes sure that every write is followed by its purge.
//!
//! A write commits together with a row in `levee_outbox` that says what to purge. The request then runs the purge and
//! deletes the row. If the backend dies first, or Redis is down, the row stays and a [`Relay`] finishes the job.

mod purge;
mod relay;

use std::{collections::HashMap, sync::Arc};

use futures::future::BoxFuture;
use levee_shared::{Appender, Audience, PurgeLog, Redis};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
pub(crate) use purge::{CommittedWrite, Purge};
pub(crate) use relay::Relay;
use sqlx::QueryBuilder;

use crate::{
    db::{Db, Id, NewId, Tx, sql},
    error::{Error, Result},
    metrics::Metrics,
};

/// With this many purges overdue, writes are refused.
const MAX_OVERDUE: i64 = 100_000;

/// Work that has to be done before a purge, such as copying a restock to Redis.
type Step = Arc<dyn Fn(Id) -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub(crate) struct Outbox {
    db: Db,
    backends: PurgeLog,
    gateways: Appender,
    steps: Mutex<HashMap<&'static str, Step>>,
    overdue: Gauge,
}

impl Outbox {
    pub(crate) fn new(db: Db, redis: Redis, backends: PurgeLog, metrics: &Metrics) -> Self {
        let help = "Committed writes whose purge is overdue";
        Self {
            db,
            backends,
            gateways: Appender::join(redis, Audience::Gateways),
            steps: Mutex::default(),
            overdue: metrics.register("outbox_overdue", help, Gauge::default()),
        }
    }

    /// Registers the step that [`Purge::with_step`] refers to by this name. It must be idempotent, since any backend
    /// may run it again.
    pub(crate) fn register_step<F>(&self, name: &'static str, step: impl Fn(Id) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.steps.lock().insert(name, Arc::new(move |id| Box::pin(step(id))));
    }

    /// Commits the transaction and then purges. An error means that the commit failed. A failed purge is not an error:
    /// the relay retries it.
    pub(crate) async fn commit(&self, mut tx: Tx, purge: Purge) -> Result<CommittedWrite> {
        if self.overdue() >= MAX_OVERDUE {
            return Err(Error::unavailable("writing", format!("{MAX_OVERDUE} purges are waiting for Redis")));
        }
        let rows = self.enqueue(&mut tx, &purge).await?;
        tx.commit().await?;
        Ok(self.finish(&rows, purge).await)
    }

    /// Runs the purge of a write that is committed, and deletes its rows.
    pub(crate) async fn finish(&self, rows: &[Id], purge: Purge) -> CommittedWrite {
        let purged = self.purge(&purge).await;
        match &purged {
            Ok(()) => self.remove_finished(rows).await,
            Err(error) => tracing::warn!("a write is committed, but its purge has to wait: {error}"),
        }
        CommittedWrite::new(purge, purged.is_ok())
    }

    /// Inserts the outbox rows in this transaction, and returns their ids. Unless the caller deletes them, a relay runs them.
    pub(crate) async fn enqueue(&self, tx: &mut Tx, purge: &Purge) -> Result<Vec<Id>> {
        let (insert, mut rows) = ("INSERT INTO levee_outbox (purge_json) VALUES (?)", Vec::new());
        for part in purge.parts() {
            let json = serde_json::to_string(&part).map_err(Error::internal)?;
            rows.push(sql!(tx, |conn| sqlx::query(insert).bind(json).execute(conn).await?.new_id()));
        }
        Ok(rows)
    }

    /// Runs a purge's steps and then the purge itself. It writes no outbox row, so nothing retries it if it fails.
    ///
    /// The backends are purged before the gateways. In the other order, a gateway could refill from a backend that
    /// still caches the old row, and keep it until it expires.
    pub(crate) async fn purge(&self, purge: &Purge) -> Result<()> {
        for (name, id) in purge.steps() {
            let step = self.steps.lock().get(name).cloned();
            step.ok_or_else(|| Error::internal(format!("this backend does not know the outbox step {name}")))?(id)
                .await?;
        }
        let unavailable = |error| Error::unavailable("Redis", error);
        self.backends.purge(&purge.for_backends()).await.map_err(unavailable)?;
        let for_gateways = purge.for_gateways();
        if !for_gateways.is_empty() {
            self.gateways.purge(&for_gateways).await.map_err(unavailable)?;
        }
        Ok(())
    }

    /// Leaves the gateways' purge log, so that no roll call waits for this backend.
    pub(crate) async fn leave(&self) {
        self.gateways.leave().await;
    }

    /// How many purges were overdue at the relay's last poll.
    pub(crate) fn overdue(&self) -> i64 {
        self.overdue.get()
    }

    /// Deletes the rows of finished purges. A failure is only logged, since repeating a purge is harmless.
    async fn remove_finished(&self, rows: &[Id]) {
        if let Err(error) = self.delete(rows).await {
            tracing::warn!("cannot clear the outbox: {error}");
        }
    }

    async fn delete(&self, rows: &[Id]) -> sqlx::Result<()> {
        sql!(self.db, |conn| {
            let mut delete = QueryBuilder::new("DELETE FROM levee_outbox WHERE id IN (");
            let mut list = delete.separated(", ");
            for row in rows {
                list.push_bind(*row);
            }
            delete.push(")").build().persistent(rows.len() == 1).execute(conn).await.map(drop)
        })
    }
}
