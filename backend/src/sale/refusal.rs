//! The reasons for which a buyer is refused.

use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};

use crate::{
    error::{Refusal, TOO_MANY},
    web::ApiResponse,
};

pub(super) const NOT_FOUND: Refusal = Refusal::new("voucher_not_found", "There is no such voucher.", "优惠券不存在");
pub(super) const NOT_STARTED: Refusal = Refusal::new("not_started", "The sale has not started.", "秒杀尚未开始！");
pub(super) const ENDED: Refusal = Refusal::new("ended", "The sale has ended.", "秒杀已经结束！");
pub(super) const SOLD_OUT: Refusal = Refusal::new("sold_out", "Sold out.", "库存不足");
pub(super) const ALREADY_BOUGHT: Refusal =
    Refusal::new("already_bought", "You have ordered this already.", "不能重复下单");
pub(super) const CAPTCHA_REQUIRED: Refusal =
    Refusal::new("captcha_required", "Solve the captcha first.", "请先完成验证");
pub(super) const PAUSED: Refusal = Refusal::new("paused", "The sale is paused.", "秒杀已暂停");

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
        let response = ApiResponse::refusal(StatusCode::TOO_MANY_REQUESTS, TOO_MANY);
        ([(header::RETRY_AFTER, self.time_left().as_secs() + 1)], response).into_response()
    }
}
