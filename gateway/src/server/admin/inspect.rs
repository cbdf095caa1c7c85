//! The read-only routes: `/stats`, `/metrics` and `/explain`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::error::ApiError;
use crate::app::proxy::{Explanation, Node};
use crate::app::server::dashboard::{Reports, Stats};

#[derive(Deserialize)]
pub(super) struct StatsQuery {
    node: Option<String>,
}

pub(super) async fn stats(
    State(reports): State<Arc<Reports>>,
    Query(query): Query<StatsQuery>,
) -> Result<Json<Stats>, ApiError> {
    reports.stats(query.node).await.map(Json).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "no node has that id"))
}

pub(super) async fn metrics(State(reports): State<Arc<Reports>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], reports.metrics())
}

#[derive(Deserialize)]
pub(super) struct ExplainQuery {
    #[serde(default)]
    url: String,
}

pub(super) async fn explain(
    State(node): State<Arc<Node>>,
    Query(query): Query<ExplainQuery>,
) -> Result<Json<Explanation>, ApiError> {
    node.explain(&query.url).await.map(Json).map_err(|cause| ApiError::new(StatusCode::BAD_REQUEST, cause))
}
