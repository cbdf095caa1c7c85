//! Users: logging in by SMS code or by password, staying logged in, profiles and bans.

mod account;
mod bans;
mod code;
mod config;
mod customers;
mod login;
mod password;
mod phone;
mod profile;
mod quota;
mod token;

use std::{sync::Arc, time::Duration};

pub(crate) use account::TABLES;
pub(crate) use config::LoginConfig;
pub(crate) use customers::{CUSTOMER_COLUMNS, Customer, CustomerRow, sought_user};
use http::HeaderMap;
pub(crate) use token::User;

use self::{
    account::Account,
    bans::{BANNED, Bans},
    code::Codes,
    password::Passwords,
    quota::Quotas,
    token::{Login, Tokens},
};
use crate::{
    app::App,
    cache::LocalCache,
    db::Id,
    error::Result,
    web::{ApiResponse, Routes, routes},
};

const BAN_CHECK: Duration = Duration::from_secs(1);

pub(crate) struct Users {
    app: Arc<App>,
    tokens: Tokens,
    bans: Bans,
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
        let users = Arc::new(Self {
            bans: Bans::default(),
            app: app.clone(),
            tokens: Tokens::new(app.redis.clone(), config),
            codes: Codes::new(app.redis.clone(), config)?,
            passwords: Passwords::default(),
            quotas: Quotas::new(app.redis.clone(), config),
            follows_binlog,
            names: app.caches.create("users", entries, ttl),
            profiles: app.caches.create("user_profiles", entries, ttl),
        });
        let checked = users.clone();
        app.tasks.repeat("checking for banned and deleted users", BAN_CHECK, move || bans::check(checked.clone()));
        Ok(users)
    }

    pub(crate) fn routes(self: &Arc<Self>) -> Routes {
        routes![self.clone() =>
            login::send_code, login::log_in, login::log_out, login::set_password,
            profile::me, profile::name, profile::profile,
            customers::list, customers::log_in, bans::ban, bans::unban,
        ]
    }

    /// Returns a new token.
    async fn log_in(&self, account: Account) -> Result<String> {
        if account.ban.is_some() { Err(BANNED.into()) } else { self.tokens.issue(&account.user).await }
    }

    /// Looks up the request's login token, which also extends the login. The middleware stores the result in the
    /// request's extensions, where the [`User`] extractor finds it. Public routes ignore it.
    pub(crate) async fn identify(&self, headers: &HeaderMap) -> Login {
        // An operator's token may look like a login token. It is a secret, so it must not be sent to Redis as a key.
        if self.app.auth.is_operator(headers) && token::in_authorization(headers).is_some() {
            return Login::NONE;
        }
        self.tokens.identify(headers).await.unless(|user| self.bans.contains(user.id))
    }
}
