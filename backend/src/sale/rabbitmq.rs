//! RabbitMQ between the streams and the ledger. Each writer has one connection, on which it relays and consumes.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties,
    options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions},
    types::{FieldTable, ShortString},
    uri::AMQPUri,
};
use tokio::time::{sleep, timeout};

use super::queue::{BATCH, LINGER, RETRY_AFTER};
use crate::sale::{Sales, metrics::FailureLog};

/// For connecting, and for the confirms of one batch.
const TIMEOUT: Duration = Duration::from_secs(5);
const HEARTBEAT_SECONDS: u16 = 5;
const PERSISTENT: u8 = 2;
/// How long a rebuild waits for orders that only RabbitMQ still has.
const LAST_ORDERS: Duration = Duration::from_secs(2);

struct Queue {
    /// Closed when dropped, which returns every unacknowledged message to the queue.
    _connection: Connection,
    channel: Channel,
    name: ShortString,
}

impl Queue {
    async fn connect(mut uri: AMQPUri, prefix: &str) -> anyhow::Result<Self> {
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let place = format!("cannot use RabbitMQ at {}:{}", uri.authority.host, uri.authority.port);
        let connect = async {
            let connection = Connection::connect_uri(uri, ConnectionProperties::default()).await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(Default::default()).await?;
            let queue =
                Self { _connection: connection, channel, name: ShortString::try_new(format!("{prefix}orders"))? };
            queue.declare().await?;
            anyhow::Ok(queue)
        };
        timeout(TIMEOUT, connect).await.map_err(anyhow::Error::from).flatten().context(place)
    }

    /// Returns how many messages wait for a consumer.
    async fn declare(&self) -> lapin::Result<u32> {
        let declare =
            self.channel.queue_declare(self.name.clone(), QueueDeclareOptions::durable(), FieldTable::default());
        Ok(declare.await?.message_count())
    }

    /// Returns once every message is safely in the queue.
    async fn publish(&self, messages: &[Vec<u8>]) -> anyhow::Result<()> {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let mut confirms = Vec::new();
        for message in messages {
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            confirms
                .push(self.channel.basic_publish("".into(), self.name.clone(), options, message, properties).await?);
        }
        for confirm in confirms {
            ensure!(matches!(confirm.await?, Confirmation::Ack(None)), "RabbitMQ refused or returned an order");
        }
        Ok(())
    }
}

impl Sales {
    pub(super) async fn work_through(self: Arc<Self>, uri: AMQPUri) {
        let mut failures = FailureLog::new("passing orders through RabbitMQ");
        loop {
            let Err(error) = async {
                let queue = Queue::connect(uri.clone(), self.redis.prefix()).await?;
                failures.note(anyhow::Ok(()));
                tokio::select! {
                    ended = self.relay(&queue) => ended,
                    ended = self.consume(&queue) => ended,
                }
            }
            .await;
            failures.note(Err(format!("{error:#}")));
            sleep(RETRY_AFTER).await;
        }
    }

    /// Ends only when RabbitMQ fails. A batch that is dropped on the way is claimed from the stream again.
    async fn relay(&self, queue: &Queue) -> anyhow::Result<Infallible> {
        let mut failures = FailureLog::new("relaying orders");
        loop {
            let relayed = match self.take().await {
                Ok(batch) => {
                    timeout(TIMEOUT, queue.publish(&batch.messages)).await.context("RabbitMQ confirms nothing")??;
                    self.acknowledge(&batch).await
                }
                Err(error) => Err(error),
            };
            if !failures.note(relayed) {
                sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn consume(&self, queue: &Queue) -> anyhow::Result<Infallible> {
        queue.channel.basic_qos(BATCH as u16, Default::default()).await?;
        let consume =
            queue.channel.basic_consume(queue.name.clone(), "".into(), Default::default(), Default::default());
        let mut batches = consume.await?.try_ready_chunks(BATCH);
        let mut failures = FailureLog::new("writing orders");
        while let Some(batch) = batches.next().await {
            let batch = batch.map_err(|error| error.1)?;
            let messages: Vec<_> = batch.iter().map(|delivery| &delivery.data).collect();
            while !failures.note(self.store(&messages).await) {
                sleep(RETRY_AFTER).await;
            }
            if let Some(last) = batch.last() {
                last.ack(BasicAckOptions { multiple: true }).await?;
            }
            sleep(LINGER).await;
        }
        bail!("RabbitMQ cancelled the consumer")
    }

    /// After Redis has lost a sale, gives the orders that RabbitMQ still holds a moment to be written. Any that come
    /// later belong to an old generation, and fail.
    pub(in crate::sale) async fn wait_for_broker(&self) {
        let Ok(Some(uri)) = self.config.broker() else { return };
        let emptied = async {
            let queue = Queue::connect(uri, self.redis.prefix()).await?;
            while queue.declare().await? > 0 {
                sleep(LINGER).await;
            }
            // Messages that a writer is working on are not counted.
            sleep(RETRY_AFTER).await;
            anyhow::Ok(())
        };
        if !matches!(timeout(LAST_ORDERS, emptied).await, Ok(Ok(()))) {
            tracing::warn!("a sale is rebuilt while RabbitMQ may still hold some of its orders; those will fail");
        }
    }
}
