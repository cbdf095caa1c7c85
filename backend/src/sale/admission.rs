//! Buying: the local marks, then the one script that decides.

mod refusal_cache;

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use axum::{
    extract::{Path, State, rejection::PathRejection},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use redis::{Script, ScriptInvocation};
pub use refusal_cache::Marks;

use super::{ENDED, Sales, keys::Keys, sale_group};
use crate::{
    db::Id,
    error::{Error, Refusal, Result},
    users::User,
    web::{ApiResponse, CacheableResponse, PathId},
};

const NOT_STARTED: Refusal = Refusal { code: "not_started", message: "秒杀尚未开始！" };
const SOLD_OUT: Refusal = Refusal { code: "sold_out", message: "库存不足" };
const ALREADY_BOUGHT: Refusal = Refusal { code: "already_bought", message: "不能重复下单" };
const CAPTCHA_REQUIRED: Refusal = Refusal { code: "captcha_required", message: "请先完成验证" };
const TOO_MANY: Refusal = Refusal { code: "too_many_attempts", message: "操作过于频繁，请稍后再试" };

/// How long a sale that is missing or over is taken to stay so, since only a change by hand alters that.
const UNSOLD_FOR: Duration = Duration::from_secs(1);

static ADMIT: LazyLock<Script> = LazyLock::new(|| gated(include_str!("admission/admit.lua")));
static TIME: LazyLock<Script> = LazyLock::new(|| Script::new("return redis.call('TIME')"));

/// A refusal, and until when it holds unless the sale is purged.
#[derive(Clone, Copy)]
pub struct Refused {
    refusal: Refusal,
    until: Instant,
}

impl Refused {
    fn time_left(self) -> Duration {
        self.until.saturating_duration_since(Instant::now())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        if self.refusal != TOO_MANY {
            return ApiResponse::from(self.refusal).into_response();
        }
        let answer = ApiResponse::failure(StatusCode::TOO_MANY_REQUESTS, TOO_MANY.code, TOO_MANY.message);
        ([(header::RETRY_AFTER, self.time_left().as_secs() + 1)], answer).into_response()
    }
}

pub async fn buy(user: User, PathId(voucher): PathId, State(sales): State<Arc<Sales>>) -> Result<Response> {
    let outcome = sales.attempt(voucher, user.id, "").await?;
    let mut response = answer(outcome);
    if let Err(refused @ Refused { refusal: SOLD_OUT, .. }) = outcome
        && let seconds @ 1.. = refused.time_left().as_secs()
    {
        response.headers_mut().insert("levee-repeat", seconds.into());
        response.headers_mut().insert("cache-groups", CacheableResponse::group_list(&[sale_group(voucher)])?);
    }
    Ok(response)
}

/// Nobody else has this URL, so the gateway is not asked to repeat anything.
pub async fn buy_by_path(
    user: User,
    PathId(voucher): PathId,
    path: Result<Path<(String, String)>, PathRejection>,
    State(sales): State<Arc<Sales>>,
) -> Result<Response> {
    let Path((_, path)) = path.map_err(|error| Error::invalid("path", error))?;
    Ok(answer(sales.attempt(voucher, user.id, &path).await?))
}

fn answer(outcome: Result<Id, Refused>) -> Response {
    outcome.map(|order| ApiResponse::data(order.to_string())).into_response()
}

/// Redis's clock, which is the one that `admit.lua` reads.
pub async fn time(State(sales): State<Arc<Sales>>) -> Result<ApiResponse> {
    let mut ask = TIME.prepare_invoke();
    let (seconds, micros): (i64, i64) =
        ask.key(sales.redis.key("time")).invoke_async(&mut sales.app.redis.clone()).await?;
    Ok(ApiResponse::data(seconds * 1000 + micros / 1000))
}

/// A script that starts with `gate.lua`.
pub fn gated(source: &str) -> Script {
    Script::new(&[include_str!("admission/gate.lua"), source].concat())
}

impl Sales {
    async fn attempt(self: &Arc<Self>, voucher: Id, buyer: Id, path: &str) -> Result<Result<Id, Refused>> {
        let outcome = self.admit(voucher, buyer, path).await;
        self.figures.attempted(match &outcome {
            Ok(Ok(_)) => "accepted",
            Ok(Err(refused)) => refused.refusal.code,
            Err(_) => "error",
        });
        outcome
    }

    async fn admit(self: &Arc<Self>, voucher: Id, buyer: Id, path: &str) -> Result<Result<Id, Refused>> {
        if let Some(refused) = self.marks.find(voucher, buyer).await {
            return Ok(Err(refused));
        }
        let order = self.ids.next().await?;
        let keys = Keys::new(&self.redis, voucher);
        let mut call = self.through_gate(&ADMIT, &keys, buyer);
        call.key(keys.buyers()).key(keys.pending()).key(keys.stream()).key(keys.of_buyer("path", buyer));
        call.arg(buyer.0).arg(order.0).arg(voucher.0).arg(path);
        Ok(self.ask(&call, voucher, buyer).await?.map(|()| {
            self.waiting.add(voucher);
            order
        }))
    }

    /// Starts a call of a [`gated`] script with the keys and arguments that the gate takes.
    pub(super) fn through_gate<'a>(&self, script: &'a Script, keys: &Keys, buyer: Id) -> ScriptInvocation<'a> {
        let mut call = script.key(&keys.sale);
        call.key(keys.of_buyer("attempts", buyer));
        call.arg(self.config.attempts).arg(self.config.attempt_window.as_millis() as u64);
        call
    }

    /// Runs a [`gated`] script, opens the sale if need be, and marks a refusal that will last.
    pub(super) async fn ask(
        self: &Arc<Self>,
        call: &ScriptInvocation<'_>,
        voucher: Id,
        buyer: Id,
    ) -> Result<Result<(), Refused>> {
        for _ in 0..3 {
            let (position, started) = (self.marks.position(), Instant::now());
            let (word, millis): (String, i64) = call.invoke_async(&mut self.redis.clone()).await?;
            let lasts = Duration::from_millis(millis.try_into().unwrap_or_default());
            let (refusal, lasts) = match word.as_str() {
                "accepted" => return Ok(Ok(())),
                "sold_out" => (SOLD_OUT, lasts.min(refusal_cache::LIFETIME)),
                "already_bought" => (ALREADY_BOUGHT, lasts),
                "too_many" => (TOO_MANY, lasts),
                "not_started" => (NOT_STARTED, lasts),
                "captcha_required" => (CAPTCHA_REQUIRED, lasts),
                "ended" => (ENDED, UNSOLD_FOR),
                _ => match self.join_opening(voucher).await {
                    Ok(()) => continue,
                    Err(Error::Refused(refusal)) => (refusal, UNSOLD_FOR),
                    Err(error) => return Err(error),
                },
            };
            let refused = Refused { refusal, until: started + lasts };
            self.marks.remember(voucher, buyer, refused, position).await;
            return Ok(Err(refused));
        }
        Err(Error::unavailable("the sale", format!("sale {voucher} is closed again and again")))
    }
}
