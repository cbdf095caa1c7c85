//! `GET /time`, for countdowns. It reports Redis's clock, because that is the one by which `admit.lua` opens a sale.

use std::sync::LazyLock;

use axum::extract::State;
use levee_shared::{Redis, Script};

use crate::{
    error::Result,
    web::{ApiResponse, Routes, routes},
};

static TIME: LazyLock<Script> = LazyLock::new(|| Script::new("return redis.call('TIME')"));

pub(super) fn routes(redis: Redis) -> Routes {
    routes![redis => time]
}

#[utoipa::path(
    get, path = "/time", summary = "The clock by which sales open, in Unix milliseconds",
    responses((status = 200, body = i64)),
)]
async fn time(State(mut redis): State<Redis>) -> Result<ApiResponse> {
    // The key is never read. On Redis Cluster it routes the script to a single node.
    let (seconds, micros): (i64, i64) = TIME.key(redis.key("time")).invoke_async(&mut redis).await?;
    Ok(ApiResponse::data(seconds * 1000 + micros / 1000))
}
