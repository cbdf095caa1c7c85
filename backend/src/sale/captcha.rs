//! The captcha of a sale that requires one.
//!
//! A buyer who types the digits in an image gets a *private path*: a random, short-lived last segment for the buy URL,
//! which only works for that buyer and that sale.

mod image;

use std::sync::{Arc, LazyLock};

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use levee_shared::{Redis, Script};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    admission::{ScriptRunner, buyer_script},
    keys::Keys,
};
use crate::{
    error::{Error, Refusal, Result},
    users::User,
    web::{ApiResponse, Json, PathId, Routes, routes},
};

const WRONG: Refusal = Refusal::new("bad_captcha", "Those are not the digits in the picture.", "验证码错误");
const DIGITS: usize = 5;
const CAPTCHA_SECONDS: u32 = 300;
const PATH_SECONDS: u32 = 60;

static ISSUE: LazyLock<Script> = LazyLock::new(|| buyer_script(include_str!("captcha/issue.lua")));
static VERIFY: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("captcha/verify.lua")));

pub(super) fn routes(redis: Redis, scripts: Arc<ScriptRunner>) -> Routes {
    routes![scripts => issue].merge(routes![redis => verify])
}

/// Returns the image as a `data:` URL, because an `<img>` cannot send an `Authorization` header.
#[utoipa::path(
    get, path = "/voucher-order/captcha/{id}", summary = "A captcha, as the data: URL of a PNG",
    responses((status = 200, body = String)), security(("user" = [])),
)]
async fn issue(user: User, PathId(voucher): PathId, State(scripts): State<Arc<ScriptRunner>>) -> Result<Response> {
    let digits = [(); DIGITS].map(|()| rand::random_range(0..10));
    let (mut call, keys) = scripts.prepare(&ISSUE, voucher, user.id);
    call.key(keys.of_buyer("captcha", user.id)).arg(&digits.map(|digit| b'0' + digit)[..]).arg(CAPTCHA_SECONDS);
    if let Err(refused) = scripts.run(&call, voucher, user.id).await? {
        return Ok(refused.into_response());
    }
    let png = image::draw(&digits, &mut rand::rng()).map_err(Error::internal)?;
    Ok(ApiResponse::data(format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png))).into_response())
}

#[derive(Deserialize, ToSchema)]
struct Solution {
    answer: String,
}

/// Returns a private path if the answer is right.
#[utoipa::path(
    post, path = "/voucher-order/path/{id}", summary = "Answer a captcha, and get a private path to buy with",
    request_body = Solution, responses((status = 200, body = String)), security(("user" = [])),
)]
async fn verify(
    user: User,
    PathId(voucher): PathId,
    State(mut redis): State<Redis>,
    Json(solution): Json<Solution>,
) -> Result<ApiResponse> {
    let keys = Keys::new(&redis, voucher);
    let path = hex::encode(rand::random::<[u8; 16]>());
    let mut call = VERIFY.key(keys.of_buyer("captcha", user.id));
    call.key(keys.of_buyer("path", user.id)).arg(solution.answer.trim()).arg(&path).arg(PATH_SECONDS);
    if call.invoke_async(&mut redis).await? { Ok(ApiResponse::data(path)) } else { Err(WRONG.into()) }
}
