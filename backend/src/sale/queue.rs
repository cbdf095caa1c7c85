//! Carries orders from the sales' streams to the ledger, directly or through RabbitMQ.
//!
//! A message leaves a queue only once the next place has it, so any of them may arrive twice.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use redis::Script;
use tokio::{sync::Notify, time::sleep};

use super::{Sales, keys::Keys, metrics::FailureLog, order::Order, store};
use crate::{db::Id, error::Result};

pub const BATCH: usize = 1000;
/// How long a writer lets orders gather, since a batch costs little more than one order.
pub const LINGER: Duration = Duration::from_millis(25);
/// How long a writer may keep a batch before another takes it over.
const CLAIM_AFTER: Duration = Duration::from_secs(2);
pub const RETRY_AFTER: Duration = Duration::from_millis(500);

static TAKE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("queue/take.lua")));
static ACKNOWLEDGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("queue/acknowledge.lua")));
static SETTLE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("writer/clear_pending.lua")));

/// The sales whose streams hold messages, each once, in turn. Admission and the sweep add them: on Cluster, no
/// blocking read can span sales.
#[derive(Default)]
pub struct Waiting {
    vouchers: Mutex<VecDeque<Id>>,
    added: Notify,
}

impl Waiting {
    pub fn add(&self, voucher: Id) {
        let mut vouchers = self.vouchers.lock();
        if !vouchers.contains(&voucher) {
            vouchers.push_back(voucher);
            self.added.notify_one();
        }
    }

    async fn next(&self) -> Id {
        loop {
            if let Some(voucher) = self.vouchers.lock().pop_front() {
                return voucher;
            }
            self.added.notified().await;
            sleep(LINGER).await;
        }
    }
}

impl Sales {
    pub(super) fn start_writers(self: &Arc<Self>) -> anyhow::Result<()> {
        let broker = self.config.broker().map_err(anyhow::Error::msg)?;
        for _ in 0..self.config.writers {
            let sales = self.clone();
            match &broker {
                Some(broker) => self.app.tasks.spawn(sales.work_through(broker.clone())),
                None => self.app.tasks.spawn(sales.work()),
            }
        }
        Ok(())
    }

    async fn work(self: Arc<Self>) {
        let mut failures = FailureLog::new("writing orders");
        loop {
            let written = async {
                let batch = self.take().await?;
                self.store(&batch.messages).await?;
                self.acknowledge(&batch).await
            };
            if !failures.note(written.await) {
                sleep(RETRY_AFTER).await;
            }
        }
    }

    /// Waits for a batch from any sale's stream.
    pub(super) async fn take(&self) -> Result<Batch> {
        loop {
            let voucher = self.waiting.next().await;
            let stream = Keys::new(&self.bulk, voucher).stream();
            let mut take = TAKE.key(&stream);
            take.arg(BATCH).arg(CLAIM_AFTER.as_millis() as u64);
            let taken: Vec<(String, Vec<u8>)> = take.invoke_async(&mut self.bulk.clone()).await?;
            if taken.len() == BATCH {
                self.waiting.add(voucher);
            }
            if !taken.is_empty() {
                let (entries, messages) = taken.into_iter().unzip();
                return Ok(Batch { stream, entries, messages });
            }
        }
    }

    pub(super) async fn acknowledge(&self, batch: &Batch) -> Result<()> {
        Ok(ACKNOWLEDGE.key(&batch.stream).arg(&batch.entries).invoke_async(&mut self.bulk.clone()).await?)
    }

    /// Returns once the database records what became of each message.
    pub(super) async fn store(&self, messages: &[impl AsRef<[u8]>]) -> Result<()> {
        let mut by_sale: BTreeMap<Id, Vec<Order>> = BTreeMap::new();
        for message in messages {
            match Order::parse(message.as_ref()) {
                Some(order) => by_sale.entry(order.voucher).or_default().push(order),
                None => store::set_aside(&self.app.db, message.as_ref()).await?,
            }
        }
        for (voucher, orders) in by_sale {
            for orders in orders.chunks(BATCH) {
                self.figures.written.inc_by(store::write(&self.app.db, voucher, orders).await?);
                let mut settle = SETTLE.key(Keys::new(&self.bulk, voucher).pending());
                settle.arg(orders.iter().map(Order::to_string).collect::<Vec<_>>());
                settle.invoke_async::<()>(&mut self.bulk.clone()).await?;
            }
        }
        Ok(())
    }

    /// Writes a sale's pending orders without waiting for any queue. Their messages then arrive as replays.
    pub(super) async fn drain(&self, voucher: Id) -> Result<()> {
        let (pending, mut cursor) = (Keys::new(&self.bulk, voucher).pending(), 0_u64);
        loop {
            let mut scan = redis::cmd("HSCAN");
            scan.arg(&pending).arg(cursor).arg("COUNT").arg(BATCH);
            let (next, found): (u64, BTreeMap<String, Vec<u8>>) = scan.query_async(&mut self.bulk.clone()).await?;
            self.store(&Vec::from_iter(found.into_values())).await?;
            cursor = next;
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}

pub struct Batch {
    stream: String,
    entries: Vec<String>,
    pub messages: Vec<Vec<u8>>,
}
