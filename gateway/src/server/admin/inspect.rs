//! The read-only routes: `/stats`, `/metrics` and `/explain`.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::body::parse;
use super::error::ApiError;
use crate::app::proxy::{Diagnosis, Node, Question};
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

pub(super) async fn explain_url(
    State(node): State<Arc<Node>>,
    Query(ExplainQuery { url }): Query<ExplainQuery>,
) -> Result<Json<Diagnosis>, ApiError> {
    explain(&node, &Question { url, ..Question::default() }).await
}

/// Headers and cookies come in a body, because proxies log queries.
pub(super) async fn explain_request(
    State(node): State<Arc<Node>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Diagnosis>, ApiError> {
    explain(&node, &parse(body)?).await
}

async fn explain(node: &Node, question: &Question) -> Result<Json<Diagnosis>, ApiError> {
    node.explain(question).await.map(Json).map_err(|cause| ApiError::new(StatusCode::BAD_REQUEST, cause))
}
