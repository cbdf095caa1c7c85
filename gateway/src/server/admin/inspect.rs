//! The routes that only read.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::error::Refusal;
use crate::app::proxy::{Explanation, Node};
use crate::app::server::dashboard::{Figures, Stats};

#[derive(Deserialize)]
pub(super) struct Scope {
    node: Option<String>,
}

pub(super) async fn stats(
    State(figures): State<Arc<Figures>>,
    Query(scope): Query<Scope>,
) -> Result<Json<Stats>, Refusal> {
    figures.stats(scope.node).await.map(Json).ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "no node has that id"))
}

pub(super) async fn metrics(State(figures): State<Arc<Figures>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], figures.metrics())
}

#[derive(Deserialize)]
pub(super) struct Question {
    #[serde(default)]
    url: String,
}

pub(super) async fn explain(
    State(node): State<Arc<Node>>,
    Query(question): Query<Question>,
) -> Result<Json<Explanation>, Refusal> {
    node.explain(&question.url).await.map(Json).map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause))
}
