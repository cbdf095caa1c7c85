//! A `[guards.NAME]` table.

use std::time::Duration;

use serde::Deserialize;

use super::ids::Ids;
use crate::app::http::{FixedResponse, client};

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct GuardConfig {
    /// The URL that lists the existing ids, one per line.
    pub source: String,
    /// What kind of ids they are. Default: `text`.
    #[serde(default)]
    pub ids: Ids,
    /// Whether the download carries the admin token. Default: false.
    #[serde(default)]
    pub send_admin_token: bool,
    /// The response for an absent id. Default: a plain 404.
    pub refusal: Option<FixedResponse>,
    /// Whether the guard is checked before the Redis tier instead of after it. Default: false.
    #[serde(default)]
    pub before_redis: bool,
    /// The time between rebuilds. Default: 5 minutes.
    #[serde(default = "rebuild_every", with = "humantime_serde")]
    pub rebuild_every: Duration,
    /// The share of absent ids that get through. Default: 0.001.
    #[serde(default = "false_positive_rate")]
    pub false_positive_rate: f64,
    /// The most ids that the list may have. A longer list fails to load. Default: 50 million.
    #[serde(default = "max_ids")]
    pub max_ids: u64,
    /// The time limit for each read from the source. Default: 10 seconds.
    #[serde(default = "timeout", with = "humantime_serde")]
    pub timeout: Duration,
}

fn rebuild_every() -> Duration {
    Duration::from_secs(300)
}

fn false_positive_rate() -> f64 {
    0.001
}

fn max_ids() -> u64 {
    50_000_000
}

fn timeout() -> Duration {
    Duration::from_secs(10)
}

impl GuardConfig {
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        client::parse_url(&self.source).map_err(|cause| ("source", cause))?;
        if let Some(refusal) = &self.refusal {
            refusal.validate().map_err(|cause| ("refusal", cause))?;
        }
        if self.rebuild_every < Duration::from_millis(100) {
            return Err(("rebuild_every", "must be at least 100ms".into()));
        }
        if !(0.000_001..=0.5).contains(&self.false_positive_rate) {
            return Err(("false_positive_rate", "must be between 0.000001 and 0.5; 0.001 means 0.1%".into()));
        }
        if self.max_ids == 0 {
            return Err(("max_ids", "must be at least 1".into()));
        }
        if self.timeout.is_zero() {
            return Err(("timeout", "must be longer than 0s".into()));
        }
        Ok(())
    }
}
