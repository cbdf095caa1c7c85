//! The `[login]` table of the configuration.

use std::time::Duration;

use levee_shared::{Redis, RedisConfig};
use serde::Deserialize;

use crate::web::is_http_url;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoginConfig {
    /// A URL that is sent `{"phone": …, "code": …}` by POST, and delivers the code.
    pub sms_webhook: Option<String>,
    /// Without a webhook, write codes to the log. Whoever reads the log can then log in as anybody.
    pub log_codes: bool,
    /// The countries that codes are sent to, such as 86 and 44. By default all.
    pub country_codes: Vec<u16>,
    /// How long a login lasts after its last request.
    #[serde(with = "humantime_serde")]
    pub ttl: Duration,
    /// The prefix of the Redis keys for codes and tokens. By default `login:`, preceded by `redis.prefix` if that has
    /// been changed.
    pub key_prefix: Option<String>,
    /// The most codes sent to one phone in an hour.
    pub codes_per_phone: u32,
    /// The most codes asked for from one address in an hour.
    pub codes_per_address: u32,
    /// The most wrong passwords for one phone in an hour.
    pub failures_per_phone: u32,
    /// The most wrong codes and passwords from one address in an hour.
    pub failures_per_address: u32,
}

impl Default for LoginConfig {
    fn default() -> Self {
        Self {
            sms_webhook: None,
            log_codes: false,
            country_codes: Vec::new(),
            ttl: Duration::from_mins(30),
            key_prefix: None,
            codes_per_phone: 10,
            codes_per_address: 60,
            failures_per_phone: 10,
            failures_per_address: 100,
        }
    }
}

impl LoginConfig {
    /// hmdp's login keys have no installation prefix, and only an installation with the default `redis.prefix` shares
    /// them. Any other needs its own: a token holds a user id, which means a different user in another database.
    pub(crate) fn key_prefix(&self, redis: &Redis) -> String {
        match &self.key_prefix {
            Some(prefix) => prefix.clone(),
            None if redis.prefix() == RedisConfig::default().prefix => "login:".into(),
            None => redis.key("login:"),
        }
    }

    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        if !self.sms_webhook.as_deref().is_none_or(is_http_url) {
            return Err(("sms_webhook", "must be an http:// or https:// URL".into()));
        }
        if !(Duration::from_secs(1)..=Duration::from_hours(365 * 24)).contains(&self.ttl) {
            return Err(("ttl", "must be from a second to a year".into()));
        }
        if self.key_prefix.as_ref().is_some_and(|prefix| prefix.contains(['{', '}'])) {
            return Err(("key_prefix", "must not hold braces, which choose a slot in Redis Cluster".into()));
        }
        Ok(())
    }
}
