//! The routes that end in a purge: `/purge`, `/guards/{name}/ids` and `/databases/{name}/sync`. One invalid item rejects
//! the whole request.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::{MAX_ITEMS, parse, too_large};
use super::error::ApiError;
use crate::app::proxy::{Node, Purge};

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
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, ApiError> {
    let purge: Purge = parse(body)?;
    let Purge { urls, prefixes, hosts, groups, all } = &purge;
    let count = urls.len() + prefixes.len() + hosts.len() + groups.len() + usize::from(*all);
    check_count(count, r#"give "urls", "prefixes", "hosts", "groups" or "all": true"#)?;
    // A blank name usually comes from an unset variable in a script. A 200 would hide that nothing was purged.
    if groups.iter().any(|name| name.trim().is_empty()) {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "a group's name is blank"));
    }
    let folders = purge.folders().map_err(|cause| ApiError::new(StatusCode::BAD_REQUEST, cause))?;
    node.purge(&purge, peer.ip().to_canonical(), "admin API").await?;
    let mut purged = json!({ "urls": urls.len(), "groups": groups.len(), "all": all });
    if !folders.is_empty() {
        purged["prefixes"] = prefixes.len().into();
        purged["hosts"] = hosts.len().into();
        purged["folders"] = folders.iter().map(ToString::to_string).collect();
    }
    Ok(Json(json!({ "purged": purged })))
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

pub(super) async fn sync(State(node): State<Arc<Node>>, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    match node.databases().sync(&name).await {
        Some(Ok(())) => Ok(Json(json!({ "synced": name }))),
        Some(Err(cause)) => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause)),
        None => Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no database named {name:?}"))),
    }
}

fn check_count(items: usize, hint: &str) -> Result<(), ApiError> {
    match items {
        0 => Err(ApiError::new(StatusCode::BAD_REQUEST, format!("nothing to do: {hint}"))),
        1..=MAX_ITEMS => Ok(()),
        _ => Err(too_large()),
    }
}
