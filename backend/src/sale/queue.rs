//! Reads accepted orders from the sales' Redis Streams, one stream for each sale.
//!
//! Delivery is at least once: a batch stays in its stream until it is acknowledged, and is handed to another worker
//! if that takes too long.

use std::{collections::VecDeque, sync::LazyLock, time::Duration};

use levee_shared::{Redis, Script};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use super::{keys::Keys, order::MAX_BATCH};
use crate::{db::Id, error::Result};

/// How long a worker waits for more orders before it reads, since a batch costs little more than a single order.
pub(super) const LINGER: Duration = Duration::from_millis(25);
/// How long a batch may stay unacknowledged before another worker claims it.
const CLAIM_AFTER: Duration = Duration::from_secs(2);

static TAKE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("queue/take.lua")));
static ACKNOWLEDGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("queue/acknowledge.lua")));

/// Messages from one stream.
pub(super) struct Batch {
    stream: String,
    entry_ids: Vec<String>,
    pub messages: Vec<Vec<u8>>,
}

pub(super) struct OrderQueue {
    redis: Redis,
    /// The sales whose streams have messages, served round-robin. Workers wait on this list and not on `XREAD BLOCK`,
    /// because on Redis Cluster one command cannot read streams in different slots.
    ready: Mutex<VecDeque<Id>>,
    wake: Notify,
}

impl OrderQueue {
    pub(super) fn new(redis: Redis) -> Self {
        Self { redis, ready: Mutex::default(), wake: Notify::new() }
    }

    /// Tells this backend's workers that the sale's stream has messages. Admission calls it for each order, and the
    /// sweep for messages that other backends left.
    pub(super) fn notify(&self, voucher: Id) {
        let mut ready = self.ready.lock();
        if !ready.contains(&voucher) {
            ready.push_back(voucher);
            self.wake.notify_one();
        }
    }

    /// Waits for a batch from any sale's stream.
    pub(super) async fn take(&self) -> Result<Batch> {
        loop {
            let voucher = self.next_ready().await;
            let stream = Keys::new(&self.redis, voucher).stream();
            let mut take = TAKE.key(&stream);
            take.arg(MAX_BATCH).arg(CLAIM_AFTER.as_millis() as u64);
            let taken: Vec<(String, Vec<u8>)> = take.invoke_async(&mut self.redis.clone()).await?;
            if taken.len() == MAX_BATCH {
                // The stream probably has more.
                self.notify(voucher);
            }
            if !taken.is_empty() {
                let (entry_ids, messages) = taken.into_iter().unzip();
                return Ok(Batch { stream, entry_ids, messages });
            }
        }
    }

    /// Deletes the batch from its stream. Call it only once the database or RabbitMQ has the messages.
    pub(super) async fn acknowledge(&self, batch: &Batch) -> Result<()> {
        Ok(ACKNOWLEDGE.key(&batch.stream).arg(&batch.entry_ids).invoke_async(&mut self.redis.clone()).await?)
    }

    async fn next_ready(&self) -> Id {
        loop {
            if let Some(voucher) = self.ready.lock().pop_front() {
                return voucher;
            }
            self.wake.notified().await;
            sleep(LINGER).await;
        }
    }
}
