//! The routes that pay, cancel, refund and redeem an order.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, State},
    response::{IntoResponse, Response},
};
use http::request::Parts;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    code,
    lookup::{Lookup, NO_ORDER},
    search,
    steps::{self, Actor, Step, Steps},
    view::{Order, OrderRow},
};
use crate::{
    admin::AdminWrite,
    db::{Id, Int},
    error::{Error, Refusal, Result},
    sale::status::Status,
    users::User,
    web::{AlsoForBuyers, ApiResponse, Json, PathId, Routes, check_text, require, routes},
};

const WRONG_AMOUNT: Refusal = Refusal::new("wrong_amount", "That is not the order's price.", "支付金额与订单不符");
const WRONG_CODE: Refusal = Refusal::new("wrong_code", "That code is wrong.", "核销码错误");
const REAL_CHECKOUT: Refusal =
    Refusal::new("real_checkout", "This order is paid for at its payUrl.", "该订单须通过其支付链接支付");

struct Actions {
    lookup: Arc<Lookup>,
    steps: Arc<Steps>,
}

pub(super) fn routes(lookup: Arc<Lookup>, steps: Arc<Steps>) -> Routes {
    let actions = Arc::new(Actions { lookup, steps });
    let routes = routes![actions.clone() => pay, cancel, refund, redeem, redeem_code];
    if actions.steps.views.has_pretend_checkout { routes.merge(routes![actions => pretend_to_pay]) } else { routes }
}

impl Actions {
    /// Takes a step, or else refuses by the status that the order has now. A payment that is repeated is no mistake.
    async fn take(&self, order: OrderRow, step: Step<'_>, actor: Actor) -> Result<Response> {
        if matches!(step, Step::Pay(_)) && order.is_overdue() {
            self.steps.take(&order, Step::Cancel("deadline"), &Actor::Buyer).await?;
        } else if let Some(response) = self.steps.take(&order, step, &actor).await? {
            return Ok(response);
        }
        match (self.steps.views.one(order.id).await?.ok_or(NO_ORDER)?, step) {
            (order, Step::Pay(reference)) if order.payment_reference.as_deref() == Some(reference) => {
                Ok(ApiResponse::data(self.steps.show(order, &actor)).into_response())
            }
            // Whatever became of the order, this is a second payment for it.
            (order, Step::Pay(_)) if order.payment_reference.is_some() => {
                Err(steps::refusal(Some(Status::Paid)).into())
            }
            (order, _) => Err(steps::refusal(order.status()).into()),
        }
    }

    async fn own(&self, id: Id, user: &User) -> Result<OrderRow> {
        Ok(Some(self.lookup.stored(id).await?).filter(|order| order.buyer.user_id == user.id).ok_or(NO_ORDER)?)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Payment {
    /// The payment's id in your payment service.
    #[schema(min_length = 1, max_length = 128)]
    reference: String,
    /// In the currency's smallest unit. It must be the order's price.
    amount: i64,
    /// If it is given, it must be the order's.
    currency: Option<String>,
}

#[utoipa::path(
    post, path = "/voucher-order/{orderId}/payment", summary = "Mark an order as paid. Repeating it changes nothing",
    request_body = Payment, responses((status = 200, body = Order)), security(("admin" = [])),
)]
async fn pay(
    write: AdminWrite,
    PathId(id): PathId,
    State(actions): State<Arc<Actions>>,
    Json(payment): Json<Payment>,
) -> Result<Response> {
    check_text("reference", &payment.reference, 1..=128)?;
    let order = actions.lookup.stored(id).await?;
    let is_right = order.price() == Some(Int(payment.amount))
        && payment.currency.is_none_or(|currency| currency.eq_ignore_ascii_case(order.currency()));
    if !is_right && order.status() != Some(Status::Cancelled) {
        return Err(WRONG_AMOUNT.into());
    }
    actions.take(order, Step::Pay(&payment.reference), Actor::Shop(write)).await
}

#[utoipa::path(
    post, path = "/voucher-order/{orderId}/pretend-payment",
    summary = "Only with --demo-data: mark your order as paid, with no money",
    responses((status = 200, body = Order)), security(("user" = [])),
)]
async fn pretend_to_pay(user: User, PathId(id): PathId, State(actions): State<Arc<Actions>>) -> Result<Response> {
    let order = Some(actions.own(id, &user).await?).filter(|order| order.pay_url.is_none()).ok_or(REAL_CHECKOUT)?;
    actions.take(order, Step::Pay("pretend"), Actor::Buyer).await
}

/// A login is looked for first, so that a buyer's token is not counted as a guess at the admin token.
enum BuyerOrShop {
    Buyer(User),
    Shop(AdminWrite),
}

impl<S: Sync> FromRequestParts<S> for BuyerOrShop {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let no_login = match User::from_request_parts(parts, state).await {
            Ok(user) => return Ok(Self::Buyer(user)),
            Err(error) => error,
        };
        parts.extensions.insert(AlsoForBuyers);
        match AdminWrite::from_request_parts(parts, state).await {
            Err(Error::Unauthorized(_)) => Err(no_login),
            write => write.map(Self::Shop),
        }
    }
}

#[utoipa::path(
    post, path = "/voucher-order/{orderId}/cancel",
    summary = "Cancel an unpaid order, and put its unit on sale again", responses((status = 200, body = Order)),
    security(("user" = []), ("admin" = [])),
)]
async fn cancel(who: BuyerOrShop, PathId(id): PathId, State(actions): State<Arc<Actions>>) -> Result<Response> {
    match who {
        BuyerOrShop::Buyer(user) => {
            actions.take(actions.own(id, &user).await?, Step::Cancel("buyer"), Actor::Buyer).await
        }
        BuyerOrShop::Shop(write) => {
            actions.take(actions.lookup.stored(id).await?, Step::Cancel("operator"), Actor::Shop(write)).await
        }
    }
}

#[utoipa::path(
    post, path = "/voucher-order/{orderId}/refund",
    summary = "Mark a paid order as refunded, and put its unit on sale again",
    responses((status = 200, body = Order)), security(("admin" = [])),
)]
async fn refund(write: AdminWrite, PathId(id): PathId, State(actions): State<Arc<Actions>>) -> Result<Response> {
    actions.take(actions.lookup.stored(id).await?, Step::Refund, Actor::Shop(write)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Redemption {
    /// As the buyer shows it. Case, spaces and hyphens make no difference.
    code: Option<String>,
}

#[utoipa::path(
    post, path = "/voucher-order/{orderId}/redeem",
    summary = "Mark a paid order as used. A code, if it is given, must be its own", request_body = Option<Redemption>,
    responses((status = 200, body = Order)), security(("admin" = [])),
)]
async fn redeem(
    write: AdminWrite,
    PathId(id): PathId,
    State(actions): State<Arc<Actions>>,
    Json(Redemption { code }): Json<Redemption>,
) -> Result<Response> {
    let order = actions.lookup.stored(id).await?;
    if order.status() == Some(Status::Paid) && code.is_some_and(|typed| Some(code::canonical(&typed)) != order.code) {
        return Err(WRONG_CODE.into());
    }
    actions.take(order, Step::Redeem, Actor::Shop(write)).await
}

#[utoipa::path(
    post, path = "/voucher-order/redeem", summary = "Mark the paid order that has this code as used",
    request_body = Redemption, responses((status = 200, body = Order)), security(("admin" = [])),
)]
async fn redeem_code(
    write: AdminWrite,
    State(actions): State<Arc<Actions>>,
    Json(Redemption { code }): Json<Redemption>,
) -> Result<Response> {
    let id = search::by_code(&actions.steps.db, &require("code", code)?).await?.ok_or(WRONG_CODE)?;
    actions.take(actions.lookup.stored(id).await?, Step::Redeem, Actor::Shop(write)).await
}
