//! The Prometheus metrics of sales.

pub(crate) mod dashboard;

use std::{sync::atomic::AtomicBool, time::Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};

use super::{
    state::{RedisSnapshot, SaleRow},
    status::Status,
};
use crate::metrics::Metrics;

/// Only this many of the newest open sales get a `sale_stock` series.
const MAX_SERIES: usize = 20;
const MAX_ROWS: usize = 500;

pub(crate) struct SaleMetrics {
    attempts: Family<[(&'static str, &'static str); 1], Counter>,
    stock: Family<[(&'static str, i64); 1], Gauge>,
    queued: Gauge,
    /// The queued orders of the sales that have had none written for a while.
    pub stuck: Gauge,
    /// False while orders are stuck, and no sale has any written.
    pub is_writing: AtomicBool,
    pub written: Counter,
    dead_letters: Gauge,
    last_dead_letter: Mutex<Option<Instant>>,
    /// Whether the last sweep could read the database.
    pub has_database: AtomicBool,
    pub rebuilds: Counter,
    changes: Family<[(&'static str, &'static str); 1], Counter>,
    pub failing_webhooks: Gauge,
    table: Mutex<Table>,
}

/// The first sales, and how many there are.
#[derive(Default)]
struct Table {
    rows: Vec<(String, RedisSnapshot)>,
    count: usize,
}

impl SaleMetrics {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let metrics = Self {
            attempts: metrics.register("sale_attempts", "Attempts to buy, by outcome", Family::default()),
            stock: metrics.register("sale_stock", "Units left in the newest live sales", Family::default()),
            queued: metrics.register("orders_queued", "Accepted orders not yet in the database", Gauge::default()),
            stuck: metrics.register("orders_stuck", "Queued orders that are not being written", Gauge::default()),
            is_writing: AtomicBool::new(true),
            written: metrics.register("orders_written", "Orders that this backend wrote", Counter::default()),
            dead_letters: metrics.register("dead_letters", "Failed orders and malformed messages", Gauge::default()),
            rebuilds: metrics.register("sale_rebuilds", "Generations that this backend began", Counter::default()),
            changes: metrics.register("order_changes", "Orders that this backend gave a new status", Family::default()),
            failing_webhooks: metrics.register(
                "webhooks_failing",
                "Webhooks that this backend is retrying",
                Gauge::default(),
            ),
            last_dead_letter: Mutex::default(),
            has_database: AtomicBool::new(true),
            table: Mutex::default(),
        };
        Status::ALL[1..].iter().for_each(|&status| metrics.count_changes(status, 0));
        metrics
    }

    pub(super) fn count_changes(&self, status: Status, orders: usize) {
        self.changes.get_or_create(&[("status", status.name())]).inc_by(orders as u64);
    }

    pub(crate) fn count_attempt(&self, outcome: &'static str) {
        self.attempts.get_or_create(&[("outcome", outcome)]).inc();
    }

    /// Replaces the queue length, the stocks and the dashboard's rows with what a sweep found.
    pub(crate) fn update(&self, sales: &[(&SaleRow, RedisSnapshot)]) {
        self.queued.set(sales.iter().map(|(_, snapshot)| snapshot.pending).sum());
        self.stock.clear();
        for (row, snapshot) in sales.iter().filter(|(_, snapshot)| snapshot.open).take(MAX_SERIES) {
            self.stock.get_or_create(&[("voucher", row.voucher.0)]).set(snapshot.stock);
        }
        let (current, ended): (Vec<_>, Vec<_>) = sales.iter().partition(|(_, it)| it.now < it.settings.end);
        let rows = current.into_iter().chain(ended).take(MAX_ROWS).map(|(row, snapshot)| {
            (format!("{} (#{})", row.title.as_deref().unwrap_or_default(), row.voucher), snapshot)
        });
        *self.table.lock() = Table { rows: rows.collect(), count: sales.len() };
    }

    pub(super) fn set_dead_letters(&self, count: i64) {
        if self.dead_letters.set(count) < count {
            *self.last_dead_letter.lock() = Some(Instant::now());
        }
    }
}
