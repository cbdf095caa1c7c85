//! The routes by which a buyer reads their orders.

use std::sync::Arc;

use axum::extract::State;

use super::{lookup::Lookup, view::Order};
use crate::{
    error::Result,
    users::User,
    web::{ApiResponse, PathId, Routes, routes},
};

pub(super) fn routes(lookup: Arc<Lookup>) -> Routes {
    routes![lookup => by_id, list_own, for_voucher]
}

#[utoipa::path(
    get, path = "/voucher-order/{orderId}", summary = "One of your orders", responses((status = 200, body = Order)),
    security(("user" = [])),
)]
async fn by_id(user: User, PathId(id): PathId, State(lookup): State<Arc<Lookup>>) -> Result<ApiResponse> {
    lookup.by_id(user.id, id).await.map(ApiResponse::data)
}

#[utoipa::path(
    get, path = "/voucher-order/of/me", summary = "Your newest 200 orders",
    responses((status = 200, body = Vec<Order>)), security(("user" = [])),
)]
async fn list_own(user: User, State(lookup): State<Arc<Lookup>>) -> Result<ApiResponse> {
    lookup.of_buyer(user.id).await.map(ApiResponse::data)
}

#[utoipa::path(
    get, path = "/voucher-order/of/me/{voucherId}", summary = "Your latest order for a voucher, if you have one",
    responses((status = 200, body = Order)), security(("user" = [])),
)]
async fn for_voucher(user: User, PathId(voucher): PathId, State(lookup): State<Arc<Lookup>>) -> Result<ApiResponse> {
    lookup.for_voucher(user.id, voucher).await.map(ApiResponse::data)
}
