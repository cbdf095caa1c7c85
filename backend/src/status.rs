//! Health probes, the Prometheus endpoint, and statistics for a gateway's dashboard.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header};
use redis::streams::StreamInfoGroupsReply;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    app::App,
    db::sql,
    error::Result,
    sale::SaleMetrics,
    web::{Admin, ApiResponse},
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn routes(app: &Arc<App>, sales: Arc<SaleMetrics>) -> Router {
    Router::new()
        .route("/healthz", get(async || ApiResponse::data(())))
        .route("/readyz", get(ready).with_state((app.clone(), sales.clone())))
        .route("/metrics", get(metrics))
        .route("/internal/stats", get(stats).with_state((app.clone(), sales)))
        .with_state(app.clone())
}

/// The backend is ready if the database responds and orders are being written. Redis's state is only reported, since
/// browsing works without it.
async fn ready(State((app, sales)): State<(Arc<App>, Arc<SaleMetrics>)>) -> ApiResponse {
    let ping = async { sql!(app.db, |conn| sqlx::query("SELECT 1").execute(conn).await.map(drop)) };
    if !matches!(timeout(PROBE_TIMEOUT, ping).await, Ok(Ok(()))) {
        return ApiResponse::failure(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "the database does not answer");
    }
    if !sales.is_writing.load(Relaxed) {
        return ApiResponse::failure(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "orders are not being written");
    }
    ApiResponse::data(json!({ "redis": app.redis.is_up() }))
}

async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse> {
    app.caches.stats().await;
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, content_type)], app.metrics.render()?))
}

/// Uses the format that the dashboard reads from any upstream, so it has no `success` envelope.
async fn stats(_: Admin, State((app, sales)): State<(Arc<App>, Arc<SaleMetrics>)>) -> axum::Json<Value> {
    let mut warnings = Vec::new();
    if !app.redis.is_up() {
        warnings.push("The backend cannot reach Redis: logins and sales fail.".to_owned());
    }
    if let stuck @ 1.. = sales.stuck.get() {
        warnings.push(format!("Orders are not being written, and {stuck} are waiting. The backends' logs say why."));
    }
    if levee_shared::task_restarts() > 0 {
        warnings.push("A backend's background task has failed and was restarted. Its log has the cause.".to_owned());
    }
    let ([queued, dead_letters], table) = sales.dashboard();
    let gauges = [queued, dead_letters, json!({ "label": "Overdue purges", "value": app.outbox.overdue() })];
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
