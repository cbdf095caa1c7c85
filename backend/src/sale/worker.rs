//! The background task that moves orders from the Redis Streams to the database. A backend runs `sale.writers` of them.
//!
//! Each hop acknowledges a message only after the next hop has stored it. So a crash can duplicate a message, but
//! cannot lose one.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::bail;
use futures::{StreamExt, TryStreamExt};
use lapin::options::BasicAckOptions;
use tokio::time::sleep;

use super::{
    order::MAX_BATCH,
    queue::{LINGER, OrderQueue},
    rabbitmq::{RabbitMq, Session},
    writer::OrderWriter,
};
use crate::failure_log::FailureLog;

const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Worker {
    pub queue: Arc<OrderQueue>,
    pub writer: Arc<OrderWriter>,
}

impl Worker {
    /// Runs until the backend shuts down, and retries after any failure.
    pub(super) async fn run(self, rabbitmq: Option<RabbitMq>) {
        match rabbitmq {
            None => self.run_direct().await,
            Some(rabbitmq) => self.run_through(&rabbitmq).await,
        }
    }

    /// From the streams straight to the database.
    async fn run_direct(&self) {
        let mut failures = FailureLog::new("writing orders");
        loop {
            let written = async {
                let batch = self.queue.take().await?;
                self.writer.write(&batch.messages).await?;
                self.queue.acknowledge(&batch).await
            };
            if !failures.record(written.await) {
                sleep(RETRY_AFTER).await;
            }
        }
    }

    /// Publishes and consumes on separate connections. Under a memory or disk alarm RabbitMQ stops reading from any
    /// connection that publishes, and the consumers are what ends the alarm.
    async fn run_through(&self, rabbitmq: &RabbitMq) {
        tokio::join!(
            stay_connected("passing orders to RabbitMQ", rabbitmq, |session| self.publish(session)),
            stay_connected("taking orders from RabbitMQ", rabbitmq, |session| self.consume(session)),
        );
    }

    /// From the streams to RabbitMQ. Returns only when RabbitMQ fails; the unconfirmed batch then stays in its stream,
    /// to be claimed again.
    async fn publish(&self, session: Session) -> anyhow::Result<Infallible> {
        let mut failures = FailureLog::new("relaying orders");
        loop {
            let relayed = match self.queue.take().await {
                Ok(batch) => {
                    session.publish(&batch.messages).await?;
                    self.queue.acknowledge(&batch).await
                }
                Err(error) => Err(error),
            };
            if !failures.record(relayed) {
                sleep(RETRY_AFTER).await;
            }
        }
    }

    /// From RabbitMQ to the database. Returns only when RabbitMQ fails.
    async fn consume(&self, session: Session) -> anyhow::Result<Infallible> {
        let mut batches = session.consume(MAX_BATCH as u16).await?.try_ready_chunks(MAX_BATCH);
        let mut failures = FailureLog::new("writing orders");
        while let Some(batch) = batches.next().await {
            let batch = batch.map_err(|error| error.1)?;
            let messages: Vec<_> = batch.iter().map(|delivery| &delivery.data).collect();
            while !failures.record(self.writer.write(&messages).await) {
                sleep(RETRY_AFTER).await;
            }
            if let Some(last) = batch.last() {
                last.ack(BasicAckOptions { multiple: true }).await?;
            }
            sleep(LINGER).await;
        }
        bail!("RabbitMQ cancelled the consumer")
    }
}

/// Runs `work` on a new connection each time that it fails.
async fn stay_connected<F>(job: &'static str, rabbitmq: &RabbitMq, work: impl Fn(Session) -> F)
where
    F: Future<Output = anyhow::Result<Infallible>>,
{
    let mut failures = FailureLog::new(job);
    loop {
        let Err(error) = async {
            let session = rabbitmq.connect().await?;
            failures.record(anyhow::Ok(()));
            work(session).await
        }
        .await;
        failures.record(Err(format!("{error:#}")));
        sleep(RETRY_AFTER).await;
    }
}
