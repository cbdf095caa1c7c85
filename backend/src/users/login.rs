//! The routes that log a user in and out.

use std::sync::Arc;

use axum::{extract::State, response::IntoResponse};
use http::{HeaderMap, HeaderName, header};
use serde::Deserialize;

use super::{User, Users, account, password::Verification, phone::Phone, quota::Quota, token::COOKIE};
use crate::{
    error::{Error, Refusal, Result},
    web::{ApiResponse, ClientAddress, Json, Query, check_text},
};

const BAD_PASSWORD: Refusal = Refusal { code: "bad_password", message: "手机号或密码错误" };
const MAX_PASSWORD: usize = 128;

#[derive(Deserialize)]
pub(super) struct Recipient {
    phone: Option<String>,
}

pub(super) async fn send_code(
    State(users): State<Arc<Users>>,
    ClientAddress(address): ClientAddress,
    Query(recipient): Query<Recipient>,
) -> Result<ApiResponse> {
    let phone = Phone::parse(recipient.phone.as_deref())?;
    let check_quota = async {
        users.quotas.take(Quota::CodesFrom(address)).await?;
        users.quotas.take(Quota::CodesTo(&phone)).await
    };
    Ok(ApiResponse::data(users.codes.send(&phone, check_quota).await?))
}

#[derive(Deserialize)]
pub(super) struct Credentials {
    phone: Option<String>,
    code: Option<String>,
    password: Option<String>,
}

pub(super) async fn log_in(
    State(users): State<Arc<Users>>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    Json(credentials): Json<Credentials>,
) -> Result<impl IntoResponse> {
    let phone = Phone::parse(credentials.phone.as_deref())?;
    let code = credentials.code.unwrap_or_default();
    let attempt = async {
        match credentials.password {
            Some(password) if code.is_empty() => {
                users.quotas.limit_failures(Quota::FailuresFor(&phone), by_password(&users, &phone, password)).await
            }
            _ => {
                users.codes.redeem(&phone, &code).await?;
                account::find_or_register(&users.app, &phone).await
            }
        }
    };
    let user = users.quotas.limit_failures(Quota::FailuresFrom(address), attempt).await?;
    let token = users.tokens.issue(&user).await?;
    Ok((cookie(&token, &headers), ApiResponse::data(token)))
}

async fn by_password(users: &Users, phone: &Phone, password: String) -> Result<User> {
    check_text("password", &password, 0..=MAX_PASSWORD)?;
    let (user, stored) = account::find(&users.app.db, phone).await?.map(|found| (found.user, found.password)).unzip();
    let stored = stored.flatten().unwrap_or_default();
    let verification = users.passwords.check(password, stored.clone()).await?;
    let user = user.filter(|_| verification != Verification::Invalid).ok_or(BAD_PASSWORD)?;
    if let Verification::NeedsRehash(replacement) = verification {
        account::set_password(&users.app.db, user.id, &replacement, Some(&stored)).await?;
    }
    Ok(user)
}

pub(super) async fn log_out(_: User, State(users): State<Arc<Users>>, headers: HeaderMap) -> Result<impl IntoResponse> {
    users.tokens.revoke(&headers).await?;
    Ok((cookie("; Max-Age=0", &headers), ApiResponse::data(())))
}

#[derive(Deserialize)]
pub(super) struct NewPassword {
    password: String,
}

/// The old password is not asked for, since logging in by code is how a user who forgot it sets a new one.
pub(super) async fn set_password(
    user: User,
    State(users): State<Arc<Users>>,
    headers: HeaderMap,
    Json(new): Json<NewPassword>,
) -> Result<ApiResponse> {
    check_text("password", &new.password, 8..=MAX_PASSWORD)?;
    let hash = users.passwords.hash(new.password).await?;
    if !account::set_password(&users.app.db, user.id, &hash, None).await? {
        return Err(Error::Unauthorized("用户不存在"));
    }
    users.tokens.revoke_others(user.id, &headers).await?;
    Ok(ApiResponse::data(()))
}

/// `X-Forwarded-Proto` is accepted from anybody here, because a client that forges it only affects its own cookie.
fn cookie(value: &str, request: &HeaderMap) -> [(HeaderName, String); 1] {
    let over_tls = request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let secure = if over_tls { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{COOKIE}={value}; Path=/; HttpOnly; SameSite=Strict{secure}"))]
}
