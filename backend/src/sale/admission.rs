//! The buy request: accepts an order in Redis, or refuses it. `admission/admit.lua` makes the decision.

mod refusal_cache;
mod script_runner;

use std::sync::{Arc, LazyLock};

use axum::{
    extract::{Path, State, rejection::PathRejection},
    response::{IntoResponse, Response},
};
use levee_shared::Script;

pub(super) use self::{
    refusal_cache::RefusalCache,
    script_runner::{ScriptRunner, buyer_script},
};
use super::{
    busy::BusySales,
    metrics::SaleMetrics,
    order_ids::OrderIds,
    plain::PlainVouchers,
    purge::sale_group,
    queue::OrderQueue,
    recent_orders::RecentOrders,
    refusal::{NOT_FOUND, SOLD_OUT, TimedRefusal},
    state::SaleReader,
};
use crate::{
    db::Id,
    error::{Error, Result},
    users::User,
    web::{ApiResponse, CacheableResponse, PathId, Routes, routes},
};

static ADMIT: LazyLock<Script> = LazyLock::new(|| buyer_script(include_str!("admission/admit.lua")));

/// The id of the accepted order, or why the buyer was refused.
type Decision = Result<Id, TimedRefusal>;

pub(super) struct Admission {
    pub refusals: Arc<RefusalCache>,
    pub ids: Arc<OrderIds>,
    pub scripts: Arc<ScriptRunner>,
    pub queue: Arc<OrderQueue>,
    pub reader: Arc<SaleReader>,
    pub busy: Arc<BusySales>,
    pub recent: Arc<RecentOrders>,
    pub plain: PlainVouchers,
    pub metrics: Arc<SaleMetrics>,
}

impl Admission {
    pub(super) fn routes(self) -> Routes {
        routes![Arc::new(self) => buy, buy_by_path]
    }

    /// Decides one attempt to buy, and counts it. `path` is the buyer's private path from a captcha, or empty.
    async fn attempt(&self, voucher: Id, buyer: Id, path: &str) -> Result<Decision> {
        let decision = match self.decide(voucher, buyer, path).await {
            Ok(Err(refused @ TimedRefusal { refusal: NOT_FOUND, .. })) => match self.plain.buy(voucher, buyer).await {
                Err(Error::Refused(refusal)) => Ok(Err(TimedRefusal { refusal, ..refused })),
                ordered => ordered.map(Ok),
            },
            decision => decision,
        };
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
        // Marking first means that other backends find the order even if this one dies. A made-up id gets no mark.
        if self.reader.with_cached(voucher, |_| ()).is_some() {
            self.busy.mark(voucher).await;
        }
        if let Err(refused) = self.scripts.run(&call, voucher, buyer).await? {
            return Ok(Err(refused));
        }
        self.queue.notify(voucher);
        self.recent.insert(order, voucher);
        // The sale may be new, or the first mark may have been removed while the script waited for a rebuild.
        self.busy.mark(voucher).await;
        Ok(Ok(order))
    }
}

#[utoipa::path(
    post, path = "/voucher-order/seckill/{id}", summary = "Order a voucher, and get the order's id",
    responses((status = 200, body = String)), security(("user" = [])),
)]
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
#[utoipa::path(
    post, path = "/voucher-order/seckill/{id}/{path}", summary = "Order by a captcha's private path",
    responses((status = 200, body = String)), security(("user" = [])),
)]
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
