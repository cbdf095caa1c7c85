//! Hourly limits on sending codes and on guessing, counted in Redis for all backends.

use std::{net::IpAddr, sync::LazyLock};

use ipnet::Ipv6Net;
use levee_shared::Redis;
use redis::Script;

use super::{LoginConfig, phone::Phone};
use crate::error::{Error, Refusal, Result};

const TOO_MANY: Refusal = Refusal { code: "too_many_attempts", message: "操作过于频繁，请稍后再试" };
const WINDOW_SECONDS: u32 = 3600;

static COUNT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("quota.lua")));

#[derive(Clone, Copy)]
pub enum Quota<'a> {
    CodesTo(&'a Phone),
    CodesFrom(IpAddr),
    FailuresFor(&'a Phone),
    FailuresFrom(IpAddr),
}

pub struct Quotas {
    redis: Redis,
    config: LoginConfig,
}

impl Quotas {
    pub fn new(redis: Redis, config: &LoginConfig) -> Self {
        Self { redis, config: config.clone() }
    }

    /// Counts one use.
    pub async fn take(&self, quota: Quota<'_>) -> Result<()> {
        if self.count(quota, 1).await? { Ok(()) } else { Err(TOO_MANY.into()) }
    }

    /// Counts a guess before it is checked, so that guesses made together cannot pass the limit. Only a refused one
    /// stays counted: an outage must not lock out those who tried during it.
    pub async fn limit_failures<T>(&self, quota: Quota<'_>, check: impl Future<Output = Result<T>>) -> Result<T> {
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
            Quota::CodesFrom(address) => {
                (format!("codes:{}", subscriber_address(address)), self.config.codes_per_address)
            }
            Quota::FailuresFor(phone) => (format!("failures:{phone}"), self.config.failures_per_phone),
            Quota::FailuresFrom(address) => {
                (format!("failures:{}", subscriber_address(address)), self.config.failures_per_address)
            }
        };
        let mut count = COUNT.key(self.redis.key(&format!("login:{name}")));
        Ok(count.arg(change).arg(limit).arg(WINDOW_SECONDS).invoke_async(&mut self.redis.clone()).await?)
    }
}

/// An IPv6 subscriber holds a whole /64.
fn subscriber_address(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Net::new_assert(address, 64).network().into(),
        address => address,
    }
}
