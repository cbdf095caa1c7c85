//! The routes that log a user in and out.

use std::sync::Arc;

use axum::{extract::State, response::IntoResponse};
use http::{HeaderMap, HeaderName, header};
use serde::Deserialize;

use super::{User, Users, account, password::Verdict, phone::Phone, quota::Quota, token::COOKIE};
use crate::{
    error::{Error, Refusal, Result},
    web::{Answer, ClientAddress, Json, Query, check_text},
};

const BAD_PASSWORD: Refusal = Refusal { code: "bad_password", message: "手机号或密码错误" };
const MAX_PASSWORD: usize = 128;

#[derive(Deserialize)]
pub struct Recipient {
    phone: Option<String>,
}

pub async fn send_code(
    State(users): State<Arc<Users>>,
    ClientAddress(address): ClientAddress,
    Query(recipient): Query<Recipient>,
) -> Result<Answer> {
    let phone = Phone::parse(recipient.phone.as_deref())?;
    let allowed = async {
        users.quotas.take(Quota::CodesFrom(address)).await?;
        users.quotas.take(Quota::CodesTo(&phone)).await
    };
    Ok(Answer::data(users.codes.send(&phone, allowed).await?))
}

#[derive(Deserialize)]
pub struct Credentials {
    phone: Option<String>,
    code: Option<String>,
    password: Option<String>,
}

pub async fn log_in(
    State(users): State<Arc<Users>>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    Json(given): Json<Credentials>,
) -> Result<impl IntoResponse> {
    let phone = Phone::parse(given.phone.as_deref())?;
    let code = given.code.unwrap_or_default();
    let attempt = async {
        match given.password {
            Some(password) if code.is_empty() => {
                users.quotas.guess(Quota::FailuresFor(&phone), by_password(&users, &phone, password)).await
            }
            _ => {
                users.codes.redeem(&phone, &code).await?;
                account::find_or_register(&users.app, &phone).await
            }
        }
    };
    let user = users.quotas.guess(Quota::FailuresFrom(address), attempt).await?;
    let token = users.tokens.issue(&user).await?;
    Ok((cookie(&token, &headers), Answer::data(token)))
}

async fn by_password(users: &Users, phone: &Phone, password: String) -> Result<User> {
    check_text("password", &password, 0..=MAX_PASSWORD)?;
    let (user, stored) = account::find(&users.app.db, phone).await?.map(|found| (found.user, found.password)).unzip();
    let stored = stored.flatten().unwrap_or_default();
    let verdict = users.passwords.check(password, stored.clone()).await?;
    let user = user.filter(|_| verdict != Verdict::Wrong).ok_or(BAD_PASSWORD)?;
    if let Verdict::Outdated(replacement) = verdict {
        account::set_password(&users.app.db, user.id, &replacement, Some(&stored)).await?;
    }
    Ok(user)
}

pub async fn log_out(_: User, State(users): State<Arc<Users>>, headers: HeaderMap) -> Result<impl IntoResponse> {
    users.tokens.revoke(&headers).await?;
    Ok((cookie("; Max-Age=0", &headers), Answer::data(())))
}

#[derive(Deserialize)]
pub struct NewPassword {
    password: String,
}

/// The old password is not asked for, since logging in by code is how a user who forgot it sets a new one.
pub async fn set_password(
    user: User,
    State(users): State<Arc<Users>>,
    headers: HeaderMap,
    Json(new): Json<NewPassword>,
) -> Result<Answer> {
    check_text("password", &new.password, 8..=MAX_PASSWORD)?;
    let hash = users.passwords.hash(new.password).await?;
    if !account::set_password(&users.app.db, user.id, &hash, None).await? {
        return Err(Error::Unauthorized("用户不存在"));
    }
    users.tokens.revoke_others(user.id, &headers).await?;
    Ok(Answer::data(()))
}

/// `X-Forwarded-Proto` needs no trust here: by lying, a client only loses its own cookie.
fn cookie(value: &str, request: &HeaderMap) -> [(HeaderName, String); 1] {
    let over_tls = request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let secure = if over_tls { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{COOKIE}={value}; Path=/; HttpOnly; SameSite=Strict{secure}"))]
}
