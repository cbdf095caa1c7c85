//! The buy request: accepts an order in Redis, or refuses it. `admission/admit.lua` makes the decision.

mod refusal_cache;
mod script_runner;

use std::sync::{Arc, LazyLock};

use axum::{
    Router,
    extract::{Path, State, rejection::PathRejection},
    response::{IntoResponse, Response},
    routing::post,
};
use redis::Script;

pub(super) use self::{
    refusal_cache::RefusalCache,
    script_runner::{ScriptRunner, buyer_script},
};
use super::{
    metrics::SaleMetrics,
    order_ids::OrderIds,
    purge::sale_group,
    queue::OrderQueue,
    refusal::{SOLD_OUT, TimedRefusal},
};
use crate::{
    db::Id,
    error::{Error, Result},
    users::User,
    web::{ApiResponse, CacheableResponse, PathId},
};

static ADMIT: LazyLock<Script> = LazyLock::new(|| buyer_script(include_str!("admission/admit.lua")));

/// The id of the accepted order, or why the buyer was refused.
type Decision = Result<Id, TimedRefusal>;

pub(super) struct Admission {
    pub refusals: Arc<RefusalCache>,
    pub ids: Arc<OrderIds>,
    pub scripts: Arc<ScriptRunner>,
    pub queue: Arc<OrderQueue>,
    pub metrics: Arc<SaleMetrics>,
}

impl Admission {
    pub(super) fn routes(self) -> Router {
        Router::new()
            .route("/voucher-order/seckill/{id}", post(buy))
            .route("/voucher-order/seckill/{id}/{path}", post(buy_by_path))
            .with_state(Arc::new(self))
    }

    /// Decides one attempt to buy, and counts it. `path` is the buyer's private path from a captcha, or empty.
    async fn attempt(&self, voucher: Id, buyer: Id, path: &str) -> Result<Decision> {
        let decision = self.decide(voucher, buyer, path).await;
        self.metrics.count_attempt(match &decision {
            Ok(Ok(_)) => "accepted",
            Ok(Err(refused)) => refused.refusal.code,
            Err(_) => "error",
        });
        decision
    }

    async fn decide(&self, voucher: Id, buyer: Id, path: &str) -> Result<Decision> {
        if let Some(refused) = self.refusals.get(voucher, buyer).await {
            return Ok(Err(refused));
        }
        let order = self.ids.next().await?;
        let (mut call, keys) = self.scripts.prepare(&ADMIT, voucher, buyer);
        call.key(keys.buyers()).key(keys.pending()).key(keys.stream()).key(keys.of_buyer("path", buyer));
        call.arg(buyer.0).arg(order.0).arg(voucher.0).arg(path);
        Ok(self.scripts.run(&call, voucher, buyer).await?.map(|()| {
            self.queue.notify(voucher);
            order
        }))
    }
}

async fn buy(user: User, PathId(voucher): PathId, State(admission): State<Arc<Admission>>) -> Result<Response> {
    let decision = admission.attempt(voucher, user.id, "").await?;
    let mut response = respond(decision);
    // "Sold out" is true for everybody, so a gateway may repeat it to other buyers until a restock purges the group.
    if let Err(refused @ TimedRefusal { refusal: SOLD_OUT, .. }) = decision
        && let seconds @ 1.. = refused.time_left().as_secs()
    {
        response.headers_mut().insert("levee-repeat", seconds.into());
        response.headers_mut().insert("cache-groups", CacheableResponse::group_list(&[sale_group(voucher)])?);
    }
    Ok(response)
}

/// Buys through the private path from a captcha. No other buyer uses this URL, so `Levee-Repeat` would be useless.
async fn buy_by_path(
    user: User,
    PathId(voucher): PathId,
    path: Result<Path<(String, String)>, PathRejection>,
    State(admission): State<Arc<Admission>>,
) -> Result<Response> {
    let Path((_, path)) = path.map_err(|error| Error::invalid("path", error))?;
    Ok(respond(admission.attempt(voucher, user.id, &path).await?))
}

fn respond(decision: Decision) -> Response {
    decision.map(|order| ApiResponse::data(order.to_string())).into_response()
}
