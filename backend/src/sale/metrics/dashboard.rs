//! What a gateway's dashboard shows of the sales: warnings, two numbers and a table.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use serde_json::{Value, json};

use super::{MAX_ROWS, SaleMetrics, Table};
use crate::db::{Db, Id, Int, sql};

/// How long the dashboard warns of a new dead letter.
const DEAD_LETTER_WARNING: Duration = Duration::from_hours(1);
const UNKNOWN: &str = "unknown";

/// A sale that has left Redis: its id, its title and the stock that is left.
pub(crate) type EndedSale = (Id, String, Int);

/// The newest hundred. Their orders are not counted, because that may take long.
pub(crate) async fn ended_sales(db: &Db) -> sqlx::Result<Vec<EndedSale>> {
    let select = "SELECT v.id, v.title, s.stock FROM levee_sale l JOIN tb_voucher v ON v.id = l.voucher_id
                  JOIN tb_seckill_voucher s ON s.voucher_id = v.id
                  WHERE l.live = 0 AND l.generation > 0 ORDER BY l.voucher_id DESC LIMIT 100";
    sql!(db, |conn| sqlx::query_as(select).fetch_all(conn).await)
}

/// What the dashboard should warn of.
pub(crate) fn warnings(metrics: &SaleMetrics) -> Vec<String> {
    let (stuck, dead) = (metrics.stuck.get(), metrics.dead_letters.get());
    let is_recent = metrics.last_dead_letter.lock().is_some_and(|at| at.elapsed() < DEAD_LETTER_WARNING);
    let warnings = [
        (!metrics.has_database.load(Relaxed), "The backend cannot read its database.".into()),
        (stuck > 0, format!("Orders are not being written, and {stuck} are waiting. The backends' logs say why.")),
        (dead > 0 && is_recent, format!("Accepted orders could not be written. There are {dead} dead letters.")),
        (
            metrics.failing_webhooks.get() > 0,
            "A webhook is not taking its events. They wait, and the backends' logs say why.".into(),
        ),
    ];
    warnings.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

/// The dashboard's two numbers and its table of sales, as of the last sweep. What cannot be read now is unknown.
pub(crate) fn figures(metrics: &SaleMetrics, has_redis: bool, ended: &[EndedSale]) -> ([Value; 2], Value) {
    let known = |is_known: bool, figure: Value| if is_known { figure } else { UNKNOWN.into() };
    let gauges = [
        ("Queued orders", &metrics.queued, has_redis),
        ("Dead letters", &metrics.dead_letters, metrics.has_database.load(Relaxed)),
    ]
    .map(|(label, gauge, is_known)| json!({ "label": label, "value": known(is_known, gauge.get().into()) }));
    let Table { rows, count } = &*metrics.table.lock();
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
