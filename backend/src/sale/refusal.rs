//! The reasons for which a buyer is refused.

use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};

use crate::{error::Refusal, web::ApiResponse};

pub(super) const NOT_FOUND: Refusal = Refusal { code: "voucher_not_found", message: "优惠券不存在" };
pub(super) const NOT_STARTED: Refusal = Refusal { code: "not_started", message: "秒杀尚未开始！" };
pub(super) const ENDED: Refusal = Refusal { code: "ended", message: "秒杀已经结束！" };
pub(super) const SOLD_OUT: Refusal = Refusal { code: "sold_out", message: "库存不足" };
pub(super) const ALREADY_BOUGHT: Refusal = Refusal { code: "already_bought", message: "不能重复下单" };
pub(super) const CAPTCHA_REQUIRED: Refusal = Refusal { code: "captcha_required", message: "请先完成验证" };
pub(super) const TOO_MANY: Refusal =
    Refusal { code: "too_many_attempts", message: "操作过于频繁，请稍后再试" };

/// A refusal that stays true until `expires`, unless the sale is purged first.
#[derive(Clone, Copy)]
pub(super) struct TimedRefusal {
    pub refusal: Refusal,
    pub expires: Instant,
}

impl TimedRefusal {
    pub(super) fn time_left(self) -> Duration {
        self.expires.saturating_duration_since(Instant::now())
    }
}

impl IntoResponse for TimedRefusal {
    fn into_response(self) -> Response {
        if self.refusal != TOO_MANY {
            return ApiResponse::from(self.refusal).into_response();
        }
        let response = ApiResponse::failure(StatusCode::TOO_MANY_REQUESTS, TOO_MANY.code, TOO_MANY.message);
        ([(header::RETRY_AFTER, self.time_left().as_secs() + 1)], response).into_response()
    }
}
