//! The optional RabbitMQ queue between the Redis Streams and the database.

use std::time::Duration;

use anyhow::{Context, ensure};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Consumer,
    options::{BasicPublishOptions, QueueDeclareOptions},
    types::{FieldTable, ShortString},
    uri::AMQPUri,
};
use tokio::time::{sleep, timeout};

/// The limit for connecting, and for publishing one batch with its confirms.
const TIMEOUT: Duration = Duration::from_secs(5);
const HEARTBEAT_SECONDS: u16 = 5;
/// AMQP's delivery mode for a message that survives a restart of the broker.
const PERSISTENT: u8 = 2;

/// How long [`RabbitMq::wait_until_empty`] waits in all.
const EMPTY_TIMEOUT: Duration = Duration::from_secs(2);
const EMPTY_POLL_INTERVAL: Duration = Duration::from_millis(25);
/// The time allowed for messages that a worker has received but not yet written. The queue's length leaves them out.
const IN_FLIGHT_WAIT: Duration = Duration::from_millis(500);

/// The broker's address and the queue's name.
#[derive(Clone)]
pub(super) struct RabbitMq {
    uri: AMQPUri,
    queue: String,
}

impl RabbitMq {
    /// `prefix` is the Redis key prefix, so that installations that share a broker get separate queues.
    pub(super) fn new(mut uri: AMQPUri, prefix: &str) -> Self {
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        Self { uri, queue: format!("{prefix}orders") }
    }

    /// Connects, turns on publisher confirms and declares the queue.
    pub(super) async fn connect(&self) -> anyhow::Result<Session> {
        let connect = async {
            let connection = Connection::connect_uri(self.uri.clone(), ConnectionProperties::default()).await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(Default::default()).await?;
            let session =
                Session { _connection: connection, channel, queue: ShortString::try_new(self.queue.clone())? };
            session.declare().await?;
            anyhow::Ok(session)
        };
        let session = timeout(TIMEOUT, connect).await.map_err(anyhow::Error::from).flatten();
        session
            .with_context(|| format!("cannot use RabbitMQ at {}:{}", self.uri.authority.host, self.uri.authority.port))
    }

    /// Waits briefly for the workers to write what is in the queue, and logs a warning if they do not.
    pub(super) async fn wait_until_empty(&self) {
        let emptied = async {
            let session = self.connect().await?;
            while session.declare().await? > 0 {
                sleep(EMPTY_POLL_INTERVAL).await;
            }
            sleep(IN_FLIGHT_WAIT).await;
            anyhow::Ok(())
        };
        if !matches!(timeout(EMPTY_TIMEOUT, emptied).await, Ok(Ok(()))) {
            tracing::warn!("a sale is rebuilt while RabbitMQ may still hold some of its orders; those will fail");
        }
    }
}

/// One connection with one channel. Dropping it closes the connection, which requeues every unacknowledged message.
pub(super) struct Session {
    _connection: Connection,
    channel: Channel,
    queue: ShortString,
}

impl Session {
    /// Returns once RabbitMQ has confirmed every message.
    pub(super) async fn publish(&self, messages: &[Vec<u8>]) -> anyhow::Result<()> {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let publish = async {
            let mut confirms = Vec::new();
            for message in messages {
                let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
                let sent = self.channel.basic_publish("".into(), self.queue.clone(), options, message, properties);
                confirms.push(sent.await?);
            }
            for confirm in confirms {
                ensure!(matches!(confirm.await?, Confirmation::Ack(None)), "RabbitMQ refused or returned an order");
            }
            Ok(())
        };
        timeout(TIMEOUT, publish).await.context("RabbitMQ confirms nothing")?
    }

    /// Starts a consumer that holds at most `prefetch` unacknowledged messages.
    pub(super) async fn consume(&self, prefetch: u16) -> lapin::Result<Consumer> {
        self.channel.basic_qos(prefetch, Default::default()).await?;
        self.channel.basic_consume(self.queue.clone(), "".into(), Default::default(), Default::default()).await
    }

    /// Creates the queue if it is missing, and returns how many messages are ready for delivery.
    async fn declare(&self) -> lapin::Result<u32> {
        let declare =
            self.channel.queue_declare(self.queue.clone(), QueueDeclareOptions::durable(), FieldTable::default());
        Ok(declare.await?.message_count())
    }
}
