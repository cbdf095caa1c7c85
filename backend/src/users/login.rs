//! The routes that log a user in and out.

use std::sync::Arc;

use axum::{extract::State, response::IntoResponse};
use http::{HeaderMap, HeaderName, header};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{
    User, Users,
    account::{self, Account, Identity},
    password::Verification,
    phone::Phone,
    quota::Quota,
    token::{COOKIE, NOT_LOGGED_IN},
};
use crate::{
    error::{Refusal, Result},
    web::{ApiResponse, ClientAddress, Json, Query, check_text},
};

const BAD_PASSWORD: Refusal = Refusal::new("bad_password", "Wrong phone number or password.", "手机号或密码错误");
const MAX_PASSWORD: usize = 128;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Recipient {
    phone: Option<String>,
}

#[utoipa::path(
    post, path = "/user/code", summary = "Send a login code to a phone", params(Recipient),
    responses((status = 200, body = Object)),
)]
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

#[derive(Deserialize, ToSchema)]
pub(super) struct Credentials {
    phone: Option<String>,
    code: Option<String>,
    password: Option<String>,
}

#[utoipa::path(
    post, path = "/user/login", summary = "Log in by code or password, and get a token", request_body = Credentials,
    responses((status = 200, body = String)),
)]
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
                account::find_or_register(&users.app, Identity::Phone(&phone), None).await
            }
        }
    };
    let account = users.quotas.limit_failures(Quota::FailuresFrom(address), attempt).await?;
    let token = users.log_in(account).await?;
    Ok((cookie(&token, &headers), ApiResponse::data(token)))
}

async fn by_password(users: &Users, phone: &Phone, password: String) -> Result<Account> {
    check_text("password", &password, 0..=MAX_PASSWORD)?;
    let account = account::find(&users.app.db, Identity::Phone(phone)).await?;
    let stored = account.as_ref().and_then(|account| account.password.clone()).unwrap_or_default();
    let verification = users.passwords.check(password, stored.clone()).await?;
    let account = account.filter(|_| verification != Verification::Invalid).ok_or(BAD_PASSWORD)?;
    if let Verification::NeedsRehash(replacement) = verification {
        account::set_password(&users.app.db, account.user.id, &replacement, Some(&stored)).await?;
    }
    Ok(account)
}

#[utoipa::path(post, path = "/user/logout", summary = "End this login", security(("user" = [])))]
pub(super) async fn log_out(_: User, State(users): State<Arc<Users>>, headers: HeaderMap) -> Result<impl IntoResponse> {
    users.tokens.revoke(&headers).await?;
    Ok((cookie("; Max-Age=0", &headers), ApiResponse::data(())))
}

#[derive(Deserialize, ToSchema)]
pub(super) struct NewPassword {
    #[schema(min_length = 8, max_length = 128)]
    password: String,
}

/// The old password is not asked for, since logging in by code is how a user who forgot it sets a new one.
#[utoipa::path(
    put, path = "/user/password", summary = "Set a password, and end the user's other logins",
    request_body = NewPassword, security(("user" = [])),
)]
pub(super) async fn set_password(
    user: User,
    State(users): State<Arc<Users>>,
    headers: HeaderMap,
    Json(new): Json<NewPassword>,
) -> Result<ApiResponse> {
    check_text("password", &new.password, 8..=MAX_PASSWORD)?;
    let hash = users.passwords.hash(new.password).await?;
    if !account::set_password(&users.app.db, user.id, &hash, None).await? {
        return Err(NOT_LOGGED_IN);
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
