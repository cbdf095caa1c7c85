//! The transactional outbox. A write commits together with a row that says what to purge, so the purge happens even
//! if this backend dies or Redis is away.

mod purge;
mod relay;

use std::{collections::HashMap, sync::Arc};

use futures::future::BoxFuture;
use levee_shared::{Appender, Audience, PurgeLog, Redis};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
pub use purge::{CommittedWrite, Purge};
pub use relay::Relay;
use sqlx::QueryBuilder;

use crate::{
    db::{Db, Id, NewId, Tx, sql},
    error::{Error, Result},
    metrics::Metrics,
};

/// With this many purges overdue, writes are refused.
const MAX_OVERDUE: i64 = 100_000;

type Step = Arc<dyn Fn(Id) -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub struct Outbox {
    db: Db,
    backends: PurgeLog,
    gateways: Appender,
    steps: Mutex<HashMap<&'static str, Step>>,
    overdue: Gauge,
}

impl Outbox {
    pub fn new(db: Db, redis: Redis, backends: PurgeLog, metrics: &Metrics) -> Self {
        let help = "Committed writes whose purge is overdue";
        Self {
            db,
            backends,
            gateways: Appender::new(redis, Audience::Gateways),
            steps: Mutex::default(),
            overdue: metrics.register("outbox_overdue", help, Gauge::default()),
        }
    }

    /// Defines what [`Purge::with_step`] runs under this name. A step must be safe to run twice, on any backend.
    pub fn register_step<F>(&self, name: &'static str, step: impl Fn(Id) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.steps.lock().insert(name, Arc::new(move |id| Box::pin(step(id))));
    }

    /// Commits the transaction and purges. An error means that the commit failed; a failed purge is left to the relay.
    pub async fn commit(&self, mut tx: Tx, purge: Purge) -> Result<CommittedWrite> {
        if self.overdue() >= MAX_OVERDUE {
            return Err(Error::unavailable("writing", format!("{MAX_OVERDUE} purges are waiting for Redis")));
        }
        let row = self.enqueue(&mut tx, &purge).await?;
        tx.commit().await?;
        let purged = self.purge(&purge).await;
        match &purged {
            Ok(()) => self.remove_finished(&[row]).await,
            Err(error) => tracing::warn!("a write is committed, but its purge has to wait: {error}"),
        }
        Ok(CommittedWrite::new(purge, purged.is_ok()))
    }

    /// Adds a purge to a transaction, for the relay to carry out.
    pub async fn enqueue(&self, tx: &mut Tx, purge: &Purge) -> Result<Id> {
        let json = serde_json::to_string(purge).map_err(Error::internal)?;
        let insert = "INSERT INTO levee_outbox (purge_json) VALUES (?)";
        Ok(sql!(tx, |conn| sqlx::query(insert).bind(json).execute(conn).await?.new_id()))
    }

    /// Purges now, with no row to fall back on.
    ///
    /// The backends come first. The other way round, a gateway would refill from a backend that has not heard yet,
    /// and keep the old row for a whole lifetime.
    pub async fn purge(&self, purge: &Purge) -> Result<()> {
        for (name, id) in purge.steps() {
            let step = self.steps.lock().get(name).cloned();
            step.ok_or_else(|| Error::internal(format!("this backend does not know the outbox step {name}")))?(id)
                .await?;
        }
        let unavailable = |error| Error::unavailable("Redis", error);
        self.backends.purge(&purge.for_backends()).await.map_err(unavailable)?;
        self.gateways.purge(&purge.for_gateways()).await.map_err(unavailable)?;
        Ok(())
    }

    /// The writes whose purge was overdue when the relay last looked.
    pub fn overdue(&self) -> i64 {
        self.overdue.get()
    }

    /// Deletes rows whose purge is done. A row that stays is only purged again.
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
