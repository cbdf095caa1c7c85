//! The two routes that write to the purge log: `/purge` and `/guards/{name}/ids`. One invalid item rejects the whole
//! request.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::error::ApiError;
use crate::app::proxy::Node;

pub(super) const MAX_BODY: usize = 1 << 20;
const MAX_ITEMS: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Purge {
    urls: Vec<String>,
    groups: Vec<String>,
    all: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewIds {
    ids: Vec<Id>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an id must be a string or a whole number")]
enum Id {
    Text(String),
    Number(u64),
}

pub(super) async fn purge(
    State(node): State<Arc<Node>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, ApiError> {
    let Purge { urls, groups, all } = parse(body)?;
    check_count(urls.len() + groups.len() + usize::from(all), "give \"urls\", \"groups\" or \"all\": true")?;
    // A blank name usually comes from an unset variable in a script. A 200 would hide that nothing was purged.
    if groups.iter().any(|name| name.trim().is_empty()) {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "a group's name is blank"));
    }
    node.purge(&urls, &groups, all).await?;
    Ok(Json(json!({ "purged": { "urls": urls.len(), "groups": groups.len(), "all": all } })))
}

pub(super) async fn add_ids(
    State(node): State<Arc<Node>>,
    Path(guard): Path<String>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, ApiError> {
    let NewIds { ids } = parse(body)?;
    check_count(ids.len(), "give at least one id")?;
    let ids = ids.into_iter().map(|id| match id {
        Id::Text(text) => text,
        Id::Number(number) => number.to_string(),
    });
    let ids: Vec<_> = ids.collect();
    node.add_ids(&guard, &ids).await?;
    Ok(Json(json!({ "added": ids.len() })))
}

/// Parses the body as JSON regardless of `Content-Type`, because `curl -d` labels it as a form.
fn parse<T: DeserializeOwned>(body: Result<Bytes, BytesRejection>) -> Result<T, ApiError> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        status => ApiError::new(status, rejection.body_text()),
    })?;
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    // serde would also fill a struct from an array, by position.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "the body must be a JSON object"));
    }
    serde_json::from_slice(body)
        .map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, format!("malformed body: {error}")))
}

fn check_count(items: usize, hint: &str) -> Result<(), ApiError> {
    match items {
        0 => Err(ApiError::new(StatusCode::BAD_REQUEST, format!("nothing to do: {hint}"))),
        1..=MAX_ITEMS => Ok(()),
        _ => Err(too_large()),
    }
}

fn too_large() -> ApiError {
    let cause = format!("one request may hold {MAX_ITEMS} items and {} MiB; send several", MAX_BODY >> 20);
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
}
