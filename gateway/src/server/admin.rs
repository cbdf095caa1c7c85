//! The admin API, which has its own listener.

mod auth;
mod body;
mod error;
mod inspect;
mod purge;
mod rooms;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use levee_shared::serve_http;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use self::auth::check_exposure;
use self::error::ApiError;
use super::dashboard::{self, Dashboard};
use crate::app::proxy::Node;

const MAX_CONNECTIONS: u64 = 256;

/// `public_port` is part of this node's name on the dashboard.
pub(crate) async fn serve(listener: TcpListener, node: Arc<Node>, public_port: u16, stop: CancellationToken) {
    let dashboard = dashboard::start(node.clone(), public_port);
    let router = router(node, &dashboard);
    // An eighth at most, so that its clients cannot use up the site's file descriptors.
    let open_files = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    serve_http(listener, router, (open_files / 8).clamp(4, MAX_CONNECTIONS) as usize, stop).await;
    dashboard.shut_down().await;
}

fn router(node: Arc<Node>, dashboard: &Dashboard) -> Router {
    let protected = Router::new()
        .route("/purge", post(purge::purge))
        .route("/guards/{name}/ids", post(purge::add_ids))
        .route("/databases/{name}/sync", post(purge::sync))
        .route("/rooms", get(rooms::list))
        .route("/rooms/{name}", get(rooms::show))
        .route("/rooms/{name}/{action}", post(rooms::change))
        .route("/explain", get(inspect::explain_url).post(inspect::explain_request))
        .layer(DefaultBodyLimit::max(body::MAX_BODY))
        .with_state(node.clone())
        .route("/stats", get(inspect::stats))
        .route("/metrics", get(inspect::metrics))
        .with_state(dashboard.reports())
        .route_layer(from_fn_with_state(node.clone(), auth::authorize));
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .with_state(node)
        .merge(dashboard::asset_routes())
        .merge(protected)
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "the admin API has no such route"))
}

async fn readiness(State(node): State<Arc<Node>>) -> (StatusCode, &'static str) {
    if node.is_ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}
