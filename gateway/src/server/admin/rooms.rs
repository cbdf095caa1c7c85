//! The routes that show and steer waiting rooms.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::parse;
use super::error::ApiError;
use crate::app::proxy::Node;
use crate::app::route::limit::Rate;
use crate::app::route::room::{Change, Mode, Room};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewRate {
    rate: Rate,
}

pub(super) async fn list(State(node): State<Arc<Node>>) -> Json<Value> {
    Json(json!({ "rooms": node.rooms() }))
}

pub(super) async fn show(State(node): State<Arc<Node>>, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    Ok(Json(json!(find(&node, &name)?.status())))
}

pub(super) async fn change(
    State(node): State<Arc<Node>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Path((name, action)): Path<(String, String)>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, ApiError> {
    let room = find(&node, &name)?;
    let change = match &*action {
        "pause" => Change::Mode(Mode::Paused),
        "resume" => Change::Mode(Mode::Open),
        "open" => Change::OpenNow,
        "close" => Change::Mode(Mode::Closed),
        "sold-out" | "sold_out" => Change::Mode(Mode::SoldOut),
        "rate" => Change::Rate(parse::<NewRate>(body)?.rate),
        _ => {
            return Err(ApiError::new(
                StatusCode::NOT_FOUND,
                "a room takes pause, resume, open, close, sold-out and rate",
            ));
        }
    };
    tracing::info!(client = %peer.ip().to_canonical(), room = room.name, "the admin API asks a room to {change}");
    let partly = |cause| {
        ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("only this node has the change until Redis is back: {cause}"),
        )
    };
    room.change(change).await.map_err(partly)?;
    Ok(Json(json!(room.status())))
}

fn find(node: &Node, name: &str) -> Result<Arc<Room>, ApiError> {
    let missing = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no room named {name:?}"));
    node.snapshot.load().rooms.find(name).ok_or_else(missing)
}
