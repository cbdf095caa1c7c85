//! The admin API, on a listener of its own.

mod access;
mod purge;
mod refusal;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use access::check_exposure;

use crate::gateway::Gateway;
pub(crate) use refusal::Refusal;

pub async fn serve(listener: TcpListener, gateway: Arc<Gateway>, stop: CancellationToken) {
    if let Err(error) = axum::serve(listener, router(gateway)).with_graceful_shutdown(stop.cancelled_owned()).await {
        tracing::error!(%error, "the admin API stopped");
    }
}

fn router(gateway: Arc<Gateway>) -> Router {
    let guarded = Router::new()
        .route("/purge", post(purge::purge))
        .route("/guards/{name}/ids", post(purge::add_ids))
        .layer(DefaultBodyLimit::max(purge::MAX_BODY))
        .with_state(gateway.clone())
        .route_layer(from_fn_with_state(gateway.clone(), access::admit));
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .with_state(gateway)
        .merge(guarded)
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "the admin API has no such route"))
}

async fn readiness(State(gateway): State<Arc<Gateway>>) -> (StatusCode, &'static str) {
    if gateway.is_ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}
