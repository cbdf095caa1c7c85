//! Hourly limits on login codes and on failed logins, counted in Redis across all backends.

use std::{net::IpAddr, sync::LazyLock};

use levee_shared::{Redis, Script};

use super::{LoginConfig, phone::Phone};
use crate::{
    error::{Error, Result, TOO_MANY},
    web::subscriber,
};

const WINDOW_SECONDS: u32 = 3600;

static COUNT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("quota.lua")));

#[derive(Clone, Copy)]
pub(super) enum Quota<'a> {
    CodesTo(&'a Phone),
    CodesFrom(IpAddr),
    FailuresFor(&'a Phone),
    FailuresFrom(IpAddr),
}

pub(super) struct Quotas {
    redis: Redis,
    config: LoginConfig,
}

impl Quotas {
    pub(super) fn new(redis: Redis, config: &LoginConfig) -> Self {
        Self { redis, config: config.clone() }
    }

    /// Counts one use, or refuses if the quota is used up.
    pub(super) async fn take(&self, quota: Quota<'_>) -> Result<()> {
        if self.count(quota, 1).await? { Ok(()) } else { Err(TOO_MANY.into()) }
    }

    /// Runs a login check, and counts it against the quota if it is refused.
    ///
    /// It counts first and refunds afterwards, so that concurrent guesses cannot exceed the limit. An error is refunded
    /// like a success, so that an outage does not lock out the users who tried during it.
    pub(super) async fn limit_failures<T>(
        &self,
        quota: Quota<'_>,
        check: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.take(quota).await?;
        let outcome = check.await;
        if !matches!(outcome, Err(Error::Refused(_))) {
            self.count(quota, -1).await?;
        }
        outcome
    }

    async fn count(&self, quota: Quota<'_>, change: i8) -> Result<bool> {
        let (name, limit) = match quota {
            Quota::CodesTo(phone) => (format!("codes:{phone}"), self.config.codes_per_phone),
            Quota::CodesFrom(address) => (format!("codes:{}", subscriber(address)), self.config.codes_per_address),
            Quota::FailuresFor(phone) => (format!("failures:{phone}"), self.config.failures_per_phone),
            Quota::FailuresFrom(address) => {
                (format!("failures:{}", subscriber(address)), self.config.failures_per_address)
            }
        };
        let mut count = COUNT.key(self.redis.key(&format!("login:{name}")));
        Ok(count.arg(change).arg(limit).arg(WINDOW_SECONDS).invoke_async(&mut self.redis.clone()).await?)
    }
}
