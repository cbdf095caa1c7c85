//! Login tokens. They are stored in Redis in hmdp's format, so that each program accepts the other's.

use std::time::Duration;

use axum::extract::FromRequestParts;
use chrono::Utc;
use http::{HeaderMap, StatusCode, header, request::Parts};
use levee_shared::Redis;
use serde::Serialize;
use sqlx::FromRow;
use utoipa::ToSchema;

use super::LoginConfig;
use crate::{
    db::Id,
    error::{Error, Refusal, Result},
};

pub(super) const COOKIE: &str = "levee_token";
pub(super) const NOT_LOGGED_IN: Error =
    Error::Rejected(StatusCode::UNAUTHORIZED, Refusal::new("unauthorized", "Please log in first.", "请先登录"));
/// The most logins that one user can have. A new one beyond that revokes the oldest.
const MAX_LOGINS: isize = 20;
/// Use extends a login at most this often within its lifetime, so that most requests write nothing to Redis.
const EXTENSIONS_PER_TTL: u32 = 100;
/// How much longer than a new token the list of a user's tokens lives. Use extends a token, but not the list.
const LIST_EXTRA_SECONDS: i64 = 30 * 24 * 3600;

/// A user's public fields. As an extractor it gives the logged-in user, or rejects the request.
#[derive(Clone, FromRow, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct User {
    pub id: Id,
    pub nick_name: Option<String>,
    pub icon: Option<String>,
}

/// The request's user, or why there is none.
#[derive(Clone)]
pub(crate) struct Login(Result<User>);

impl Login {
    pub(super) const NONE: Self = Self(Err(NOT_LOGGED_IN));

    pub(super) fn unless(self, is_void: impl FnOnce(&User) -> bool) -> Self {
        if self.0.as_ref().is_ok_and(is_void) { Self::NONE } else { self }
    }
}

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get::<Login>().map_or(Err(NOT_LOGGED_IN), |login| login.0.clone())
    }
}

pub(super) struct Tokens {
    redis: Redis,
    key_prefix: String,
    ttl: Duration,
}

impl Tokens {
    pub(super) fn new(redis: Redis, config: &LoginConfig) -> Self {
        Self { key_prefix: format!("{}token:", config.key_prefix(&redis)), redis, ttl: config.ttl }
    }

    pub(super) async fn issue(&self, user: &User) -> Result<String> {
        let token = hex::encode(rand::random::<[u8; 16]>());
        let key = self.key(&token);
        let fields = [
            ("id", user.id.to_string()),
            ("nickName", user.nick_name.clone().unwrap_or_default()),
            ("icon", user.icon.clone().unwrap_or_default()),
        ];
        let mut store = redis::pipe();
        store.atomic().hset_multiple(&key, &fields).expire(&key, self.ttl_seconds());
        store.exec_async(&mut self.redis.clone()).await?;

        let list = self.list_key(user.id);
        let mut push = redis::pipe();
        push.atomic().lpush(&list, &token).ignore().lrange(&list, MAX_LOGINS, -1);
        push.ltrim(&list, 0, MAX_LOGINS - 1).ignore().expire(&list, self.ttl_seconds() + LIST_EXTRA_SECONDS).ignore();
        let (oldest,): (Vec<String>,) = push.query_async(&mut self.redis.clone()).await?;
        self.delete(oldest).await?;

        let (holders, now) = (self.holders_key(), Utc::now().timestamp());
        let mut note = redis::pipe();
        note.zadd(&holders, user.id.0, now).zrembyscore(&holders, 0, now - self.ttl_seconds() - LIST_EXTRA_SECONDS);
        note.expire(&holders, self.ttl_seconds() + LIST_EXTRA_SECONDS).exec_async(&mut self.redis.clone()).await?;
        Ok(token)
    }

    pub(super) async fn revoke(&self, headers: &HeaderMap) -> Result<()> {
        self.delete(vec![request_token(headers).ok_or(NOT_LOGGED_IN)?.to_owned()]).await
    }

    /// Revokes all of the user's tokens, except the one in this request.
    pub(super) async fn revoke_others(&self, user: Id, headers: &HeaderMap) -> Result<()> {
        let read = redis::Cmd::lrange(self.list_key(user), 0, -1);
        let mut tokens: Vec<String> = read.query_async(&mut self.redis.clone()).await?;
        tokens.retain(|token| Some(token.as_str()) != request_token(headers));
        self.delete(tokens).await
    }

    pub(super) async fn revoke_all(&self, user: Id) -> Result<()> {
        self.revoke_others(user, &HeaderMap::new()).await?;
        Ok(redis::Cmd::zrem(self.holders_key(), user.0).exec_async(&mut self.redis.clone()).await?)
    }

    /// About a thousand of the users who may have a login, and the cursor for the next. The first cursor is 0.
    pub(super) async fn holders(&self, cursor: u64) -> Result<(u64, Vec<Id>)> {
        let mut scan = redis::cmd("ZSCAN");
        scan.arg(self.holders_key()).arg(cursor).arg("COUNT").arg(1000);
        let (next, found): (u64, Vec<(i64, f64)>) = scan.query_async(&mut self.redis.clone()).await?;
        Ok((next, found.into_iter().map(|(user, _)| Id(user)).collect()))
    }

    /// Deletes the tokens one at a time, since on Redis Cluster they are in different slots.
    async fn delete(&self, tokens: Vec<String>) -> Result<()> {
        for token in tokens {
            redis::cmd("DEL").arg(self.key(&token)).exec_async(&mut self.redis.clone()).await?;
        }
        Ok(())
    }

    pub(super) async fn identify(&self, headers: &HeaderMap) -> Login {
        match request_token(headers) {
            Some(token) => Login(self.look_up(token).await),
            None => Login::NONE,
        }
    }

    async fn look_up(&self, token: &str) -> Result<User> {
        let key = self.key(token);
        let mut read = redis::pipe();
        read.cmd("HMGET").arg(&key).arg(&["id", "nickName", "icon"]).pttl(&key);
        let ((id, nick_name, icon), left_ms): ((Option<String>, _, _), i64) =
            read.query_async(&mut self.redis.clone()).await?;
        let id = id.and_then(|id| id.parse().ok()).ok_or(NOT_LOGGED_IN)?;
        if Duration::from_millis(left_ms.max(0) as u64).abs_diff(self.ttl) > self.ttl / EXTENSIONS_PER_TTL {
            // A durable Redis syncs its file for every write, so the request does not wait. If it fails, the next retries.
            let (extend, mut redis) = (redis::Cmd::expire(key, self.ttl_seconds()), self.redis.clone());
            tokio::spawn(async move { extend.exec_async(&mut redis).await });
        }
        Ok(User { id, nick_name, icon })
    }

    fn key(&self, token: &str) -> String {
        format!("{}{token}", self.key_prefix)
    }

    /// The key of a user's tokens, newest first. Some may have expired.
    fn list_key(&self, user: Id) -> String {
        self.redis.key(&format!("login:of:{user}"))
    }

    /// The key of a sorted set: the users who have such a list, by the time of their latest login.
    fn holders_key(&self) -> String {
        self.redis.key("login:users")
    }

    fn ttl_seconds(&self) -> i64 {
        self.ttl.as_secs().cast_signed()
    }
}

fn is_token(text: &&str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The token in `Authorization`, bare or after `Bearer`.
pub(super) fn in_authorization(headers: &HeaderMap) -> Option<&str> {
    let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let in_header = authorization.map(|value| match value.split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim_start(),
        _ => value,
    });
    in_header.filter(is_token)
}

/// That token, or else the one in the cookie.
fn request_token(headers: &HeaderMap) -> Option<&str> {
    // Split as bytes, because another cookie in the same header may not be valid UTF-8.
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    let in_cookies =
        cookies.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(COOKIE)?.strip_prefix('='));
    // Only the first cookie of that name counts, because it is the one that a gateway's limit goes by.
    in_authorization(headers).or_else(|| in_cookies.take(1).find(is_token))
}
