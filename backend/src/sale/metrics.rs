//! The Prometheus metrics of sales, and their part of the dashboard.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use serde_json::{Value, json};

use super::{
    state::{RedisSnapshot, SaleRow},
    status::Status,
};
use crate::{
    db::{Db, Id, Int, sql},
    metrics::Metrics,
};

/// Only this many of the newest open sales get a `sale_stock` series.
const MAX_SERIES: usize = 20;
const MAX_ROWS: usize = 500;
/// How long the dashboard warns of a new dead letter.
const DEAD_LETTER_WARNING: Duration = Duration::from_hours(1);
const UNKNOWN: &str = "unknown";

/// A sale that has left Redis: its id, its title and the stock that is left.
pub(crate) type EndedSale = (Id, String, Int);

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

    /// The newest hundred. Their orders are not counted, because that may take long.
    pub(crate) async fn ended_sales(db: &Db) -> sqlx::Result<Vec<EndedSale>> {
        let select = "SELECT v.id, v.title, s.stock FROM levee_sale l JOIN tb_voucher v ON v.id = l.voucher_id
                      JOIN tb_seckill_voucher s ON s.voucher_id = v.id
                      WHERE l.live = 0 AND l.generation > 0 ORDER BY l.voucher_id DESC LIMIT 100";
        sql!(db, |conn| sqlx::query_as(select).fetch_all(conn).await)
    }

    /// What the dashboard should warn of.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let (stuck, dead) = (self.stuck.get(), self.dead_letters.get());
        let is_recent = self.last_dead_letter.lock().is_some_and(|at| at.elapsed() < DEAD_LETTER_WARNING);
        let warnings = [
            (!self.has_database.load(Relaxed), "The backend cannot read its database.".into()),
            (stuck > 0, format!("Orders are not being written, and {stuck} are waiting. The backends' logs say why.")),
            (dead > 0 && is_recent, format!("Accepted orders could not be written. There are {dead} dead letters.")),
            (
                self.failing_webhooks.get() > 0,
                "A webhook is not taking its events. They wait, and the backends' logs say why.".into(),
            ),
        ];
        warnings.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }

    /// The dashboard's two numbers and its table of sales, as of the last sweep. What cannot be read now is unknown.
    pub(crate) fn dashboard(&self, has_redis: bool, ended: &[EndedSale]) -> ([Value; 2], Value) {
        let known = |is_known: bool, figure: Value| if is_known { figure } else { UNKNOWN.into() };
        let gauges = [
            ("Queued orders", &self.queued, has_redis),
            ("Dead letters", &self.dead_letters, self.has_database.load(Relaxed)),
        ]
        .map(|(label, gauge, is_known)| json!({ "label": label, "value": known(is_known, gauge.get().into()) }));
        let Table { rows, count } = &*self.table.lock();
        let rows = rows.iter().map(|(name, it)| {
            let time = match it.now {
                now if now < it.settings.begin => "not started",
                now if now < it.settings.end => "running",
                _ => "ended",
            };
            let figures = [it.stock.into(), it.buyers.into(), it.pending.into(), time.into()];
            Vec::from_iter(
                [name.as_str().into()].into_iter().chain(figures.map(|figure| known(has_redis && it.open, figure))),
            )
        });
        let ended = ended.iter().map(|(Id(id), title, Int(stock))| {
            vec![format!("{title} (#{id})").into(), json!(stock), "see the console".into(), 0.into(), "ended".into()]
        });
        let title = match count.saturating_sub(MAX_ROWS) {
            0 => "Sales".to_owned(),
            more => format!("Sales ({more} more are in the console)"),
        };
        let columns = ["Sale", "Stock left", "Orders", "Queued", "Time"];
        (gauges, json!({ "title": title, "columns": columns, "rows": Vec::from_iter(rows.chain(ended)) }))
    }
}
