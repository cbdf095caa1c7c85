//! Users: logging in by SMS code or by password, staying logged in, and profiles.

mod account;
mod code;
mod config;
mod login;
mod password;
mod phone;
mod profile;
mod quota;
mod token;

use std::sync::Arc;

pub(crate) use account::TABLES;
use axum::{
    Router,
    routing::{get, post, put},
};
pub(crate) use config::LoginConfig;
use http::HeaderMap;
pub(crate) use token::User;

use self::{
    code::Codes,
    password::Passwords,
    quota::Quotas,
    token::{Login, Tokens},
};
use crate::{app::App, cache::LocalCache, db::Id, web::ApiResponse};

pub(crate) struct Users {
    app: Arc<App>,
    tokens: Tokens,
    codes: Codes,
    passwords: Passwords,
    quotas: Quotas,
    follows_binlog: bool,
    names: LocalCache<Id, Option<User>>,
    profiles: LocalCache<Id, ApiResponse>,
}

impl Users {
    pub(crate) fn new(app: &Arc<App>, config: &LoginConfig, follows_binlog: bool) -> anyhow::Result<Arc<Self>> {
        let (entries, ttl) = (app.caches.config.entries, app.caches.config.local_ttl);
        Ok(Arc::new(Self {
            app: app.clone(),
            tokens: Tokens::new(app.redis.clone(), config),
            codes: Codes::new(app.redis.clone(), config)?,
            passwords: Passwords::default(),
            quotas: Quotas::new(app.redis.clone(), config),
            follows_binlog,
            names: app.caches.create("users", entries, ttl),
            profiles: app.caches.create("user_profiles", entries, ttl),
        }))
    }

    pub(crate) fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/user/code", post(login::send_code))
            .route("/user/login", post(login::log_in))
            .route("/user/logout", post(login::log_out))
            .route("/user/password", put(login::set_password))
            .route("/user/me", get(profile::me))
            .route("/user/{id}", get(profile::name))
            .route("/user/info/{id}", get(profile::profile))
            .with_state(self.clone())
    }

    /// Looks up the request's login token, which also extends the login. The middleware stores the result in the
    /// request's extensions, where the [`User`] extractor finds it. Public routes ignore it.
    pub(crate) async fn identify(&self, headers: &HeaderMap) -> Login {
        self.tokens.identify(headers, self.app.auth.admin_token.as_ref()).await
    }
}
