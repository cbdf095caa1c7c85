//! The captcha of a sale that requires one.
//!
//! A buyer who types the digits in an image gets a *private path*: a random, short-lived last segment for the buy URL,
//! which only works for that buyer and that sale.

mod image;

use std::sync::{Arc, LazyLock};

use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use levee_shared::{Redis, Script};
use serde::Deserialize;

use super::{
    admission::{ScriptRunner, buyer_script},
    keys::Keys,
};
use crate::{
    error::{Error, Refusal, Result},
    users::User,
    web::{ApiResponse, Json, PathId},
};

const WRONG: Refusal = Refusal { code: "bad_captcha", message: "验证码错误" };
const DIGITS: usize = 5;
const CAPTCHA_SECONDS: u32 = 300;
const PATH_SECONDS: u32 = 60;

static ISSUE: LazyLock<Script> = LazyLock::new(|| buyer_script(include_str!("captcha/issue.lua")));
static VERIFY: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("captcha/verify.lua")));

pub(super) fn routes(redis: Redis, scripts: Arc<ScriptRunner>) -> Router {
    Router::new()
        .route("/voucher-order/captcha/{id}", get(issue).with_state(scripts))
        .route("/voucher-order/path/{id}", post(verify).with_state(redis))
}

/// Returns the image as a `data:` URL, because an `<img>` cannot send an `Authorization` header.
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

#[derive(Deserialize)]
struct Solution {
    answer: String,
}

/// Returns a private path if the answer is right.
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
