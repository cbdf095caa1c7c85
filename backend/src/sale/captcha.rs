//! A picture of digits, whose answer earns one buyer a short-lived private path to one sale.

mod image;

use std::sync::{Arc, LazyLock};

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use redis::Script;
use serde::Deserialize;

use super::{Sales, admission::gated, keys::Keys};
use crate::{
    error::{Error, Refusal, Result},
    users::User,
    web::{ApiResponse, Json, PathId},
};

const WRONG: Refusal = Refusal { code: "bad_captcha", message: "验证码错误" };
const DIGITS: usize = 5;
const CAPTCHA_SECONDS: u32 = 300;
const PATH_SECONDS: u32 = 60;

static POSE: LazyLock<Script> = LazyLock::new(|| gated(include_str!("captcha/issue.lua")));
static SOLVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("captcha/verify.lua")));

/// A `data:` URL, since an `<img>` cannot send the token.
pub async fn pose(user: User, PathId(voucher): PathId, State(sales): State<Arc<Sales>>) -> Result<Response> {
    let digits = [(); DIGITS].map(|()| rand::random_range(0..10));
    let keys = Keys::new(&sales.redis, voucher);
    let mut call = sales.through_gate(&POSE, &keys, user.id);
    call.key(keys.of_buyer("captcha", user.id)).arg(&digits.map(|digit| b'0' + digit)[..]).arg(CAPTCHA_SECONDS);
    if let Err(refused) = sales.ask(&call, voucher, user.id).await? {
        return Ok(refused.into_response());
    }
    let png = image::draw(&digits, &mut rand::rng()).map_err(Error::internal)?;
    Ok(ApiResponse::data(format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png))).into_response())
}

#[derive(Deserialize)]
pub struct Solution {
    answer: String,
}

pub async fn solve(
    user: User,
    PathId(voucher): PathId,
    State(sales): State<Arc<Sales>>,
    Json(solution): Json<Solution>,
) -> Result<ApiResponse> {
    let keys = Keys::new(&sales.redis, voucher);
    let path = hex::encode(rand::random::<[u8; 16]>());
    let mut call = SOLVE.key(keys.of_buyer("captcha", user.id));
    call.key(keys.of_buyer("path", user.id)).arg(solution.answer.trim()).arg(&path).arg(PATH_SECONDS);
    if call.invoke_async(&mut sales.redis.clone()).await? { Ok(ApiResponse::data(path)) } else { Err(WRONG.into()) }
}
