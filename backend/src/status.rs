//! Health probes, the Prometheus endpoint, and statistics for a gateway's dashboard.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{extract::State, response::IntoResponse};
use http::{StatusCode, header};
use levee_shared::cdc::{Follower, Severity};
use prometheus_client::metrics::gauge::Gauge;
use redis::streams::StreamInfoGroupsReply;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    app::App,
    db::sql,
    error::Result,
    sale::{SaleMetrics, dashboard},
    web::{Admin, ApiResponse, Routes, routes},
};

/// Well within the time that a gateway waits for the statistics.
const ENDED_SALES_TIMEOUT: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Status {
    app: Arc<App>,
    sales: Arc<SaleMetrics>,
    /// With `follow_binlog`: the follower, and the gauge of its lag.
    binlog: Option<(Arc<Follower>, Gauge)>,
}

impl Status {
    pub(crate) fn new(app: &Arc<App>, sales: Arc<SaleMetrics>, follower: Option<Arc<Follower>>) -> Self {
        let help = "For how long a change in SQL may have gone unpurged";
        let binlog =
            follower.map(|follower| (follower, app.metrics.register("binlog_lag_seconds", help, Gauge::default())));
        Self { app: app.clone(), sales, binlog }
    }
}

pub(crate) fn routes(status: Status) -> Routes {
    routes![Arc::new(status) => alive, ready, metrics, stats]
}

#[utoipa::path(get, path = "/healthz", summary = "Whether the process runs")]
async fn alive() -> ApiResponse {
    ApiResponse::data(())
}

/// The backend is ready if the database responds and orders are being written. Redis's state is only reported, since
/// browsing works without it.
#[utoipa::path(get, path = "/readyz", summary = "Whether it should get traffic")]
async fn ready(State(status): State<Arc<Status>>) -> ApiResponse {
    let Status { app, sales, binlog } = &*status;
    if binlog.as_ref().is_some_and(|(follower, _)| !follower.has_tried()) {
        return ApiResponse::failure(
            StatusCode::SERVICE_UNAVAILABLE,
            "unavailable",
            "the binary log is not followed yet",
        );
    }
    let ping = async { sql!(app.db, |conn| sqlx::query("SELECT 1").execute(conn).await.map(drop)) };
    if !matches!(timeout(PROBE_TIMEOUT, ping).await, Ok(Ok(()))) {
        return ApiResponse::failure(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "the database does not answer");
    }
    if !sales.is_writing.load(Relaxed) {
        return ApiResponse::failure(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "orders are not being written");
    }
    ApiResponse::data(json!({ "redis": app.redis.is_up() }))
}

#[utoipa::path(
    get, path = "/metrics", summary = "Metrics",
    responses((status = 200, description = "Prometheus's text format", content_type = "text/plain")),
)]
async fn metrics(State(status): State<Arc<Status>>) -> Result<impl IntoResponse> {
    let Status { app, binlog, .. } = &*status;
    if let Some((follower, lag)) = binlog {
        lag.set(follower.status().lag_seconds as i64);
    }
    app.caches.stats().await;
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, content_type)], app.metrics.render()?))
}

/// Uses the format that the dashboard reads from any upstream, so it has no `success` envelope.
#[utoipa::path(
    get, path = "/internal/stats", summary = "Statistics for a gateway's dashboard",
    responses((status = 200, description = "Figures, tables and warnings", content_type = "application/json")),
    security(("admin" = [])),
)]
async fn stats(_: Admin, State(status): State<Arc<Status>>) -> axum::Json<Value> {
    let Status { app, sales, binlog } = &*status;
    let mut warnings = dashboard::warnings(sales);
    if !app.redis.is_up() {
        warnings.push("The backend cannot reach Redis: logins and sales fail.".to_owned());
    }
    if let overdue @ 1.. = app.outbox.overdue() {
        warnings.push(format!("{overdue} writes have not been purged yet, so readers may get older versions."));
    }
    if levee_shared::task_restarts() > 0 {
        warnings.push("A backend's background task has failed and was restarted. Its log has the cause.".to_owned());
    }
    let ended = timeout(ENDED_SALES_TIMEOUT, dashboard::ended_sales(&app.db)).await.ok().and_then(sqlx::Result::ok);
    let ([queued, dead_letters], table) = dashboard::figures(sales, app.redis.is_up(), &ended.unwrap_or_default());
    let mut gauges = vec![queued, dead_letters, json!({ "label": "Overdue purges", "value": app.outbox.overdue() })];
    if let Some(status) = binlog.as_ref().map(|(follower, _)| follower.status()) {
        gauges.push(json!({ "label": "Binlog lag in seconds", "value": status.lag_seconds.round() }));
        warnings.extend(status.trouble().map(|cause| format!("Changes in SQL may not be purged: {cause}")));
        warnings.extend(status.findings.iter().filter(|it| it.severity != Severity::Warning).map(|it| it.to_string()));
    }
    axum::Json(json!({ "cache": app.caches.stats().await, "figures": gauges, "tables": [table], "warnings": warnings }))
}

/// Warns if hmdp has left unwritten orders in its queue, `stream.orders`, which Levee does not read.
pub(crate) async fn warn_of_hmdp_orders(app: &App) {
    if let Ok(true) = has_hmdp_orders(app).await {
        tracing::warn!(
            "hmdp's stream.orders holds orders that it has not written to the database; \
             run hmdp until it has, or their buyers lose them"
        );
    }
}

/// hmdp never deletes a message. So an order is unwritten if it is pending in the consumer group, or comes after the
/// group's last delivered id.
async fn has_hmdp_orders(app: &App) -> redis::RedisResult<bool> {
    const STREAM: &str = "stream.orders";
    let redis = &mut app.redis.clone();
    let mut last = redis::cmd("XREVRANGE");
    let last: Vec<redis::Value> = last.arg(STREAM).arg(&["+", "-", "COUNT", "1"]).query_async(redis).await?;
    let Some(last) = last.into_iter().next() else { return Ok(false) };
    let (last_id, _fields): (String, redis::Value) = redis::from_redis_value(last)?;
    let info: StreamInfoGroupsReply = redis::cmd("XINFO").arg("GROUPS").arg(STREAM).query_async(redis).await?;
    Ok(!info.groups.iter().any(|group| group.pending == 0 && group.last_delivered_id == last_id))
}
