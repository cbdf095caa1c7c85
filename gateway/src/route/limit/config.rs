//! A `[limits.NAME]` table.

use std::time::Duration;

use levee_shared::Networks;
use serde::Deserialize;

use super::rate::Rate;

const MAX_REFILL: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const MAX_KEYS_LIMIT: usize = 1 << 24;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct LimitConfig {
    /// How fast a bucket refills.
    pub rate: Rate,
    /// The tokens in a full bucket. Default: the number in `rate`.
    pub burst: Option<u32>,
    /// What requests are counted by. Each value has its own bucket. Default: `address`.
    #[serde(default)]
    pub by: By,
    /// Which requests cost a token. Default: `all`.
    #[serde(default)]
    pub count: Count,
    /// Whether each node has its own buckets, or the fleet shares them. Default: `node`.
    #[serde(default)]
    pub scope: Scope,
    /// Addresses and networks to which the limit does not apply. Default: none.
    #[serde(default)]
    pub exempt: Networks,
    /// The most buckets kept. Default: 65,536.
    #[serde(default = "max_keys")]
    pub max_keys: usize,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum By {
    #[default]
    Address,
    Header(String),
    Cookie(String),
    Parameter(String),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    #[default]
    All,
    /// A 404, a 410 or a guard's refusal.
    NotFound,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Node,
    /// Every node on the same Redis.
    Fleet,
}

pub(super) fn max_keys() -> usize {
    65_536
}

impl LimitConfig {
    pub fn burst(&self) -> u32 {
        self.burst.unwrap_or(self.rate.count())
    }

    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.burst() == 0 {
            return Err(("burst", "must be at least 1, or no request would pass".into()));
        }
        if self.rate.interval().saturating_mul(self.burst()) > MAX_REFILL {
            return Err(("burst", "would take more than 30 days to refill at this rate".into()));
        }
        if !(1..=MAX_KEYS_LIMIT).contains(&self.max_keys) {
            return Err(("max_keys", format!("must be between 1 and {MAX_KEYS_LIMIT}")));
        }
        match &self.by {
            // Cookie names are tokens, as header names are (RFC 6265 §4.1.1).
            By::Header(name) | By::Cookie(name) if http::HeaderName::try_from(name).is_err() => {
                Err(("by", format!("{name:?} cannot be the name of a header or cookie")))
            }
            _ => Ok(()),
        }
    }
}
