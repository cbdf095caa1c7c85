//! The `[sale]` table of the configuration.

use std::time::Duration;

use lapin::uri::AMQPUri;
use serde::Deserialize;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SaleConfig {
    /// How many batches of orders this backend writes at once. With 0 it leaves the writing to other backends.
    pub writers: u8,
    /// The RabbitMQ that carries orders from Redis to the writers. Without it they read from Redis.
    pub amqp: Option<String>,
    /// How many attempts one user may make on one sale in `attempt_window`. Buying too early, buying with a wrong
    /// private path and requesting a captcha each count as one.
    pub attempts: u32,
    #[serde(with = "humantime_serde")]
    pub attempt_window: Duration,
}

impl Default for SaleConfig {
    fn default() -> Self {
        Self { writers: 2, amqp: None, attempts: 20, attempt_window: Duration::from_secs(5) }
    }
}

impl SaleConfig {
    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.attempts == 0 {
            return Err(("attempts", "must be at least 1".into()));
        }
        if !(Duration::from_secs(1)..=Duration::from_hours(24)).contains(&self.attempt_window) {
            return Err(("attempt_window", "must be from 1s to 24h".into()));
        }
        self.amqp_uri().map(drop).map_err(|cause| ("amqp", cause.into()))
    }

    /// Parses `amqp`. The parser's error is replaced, because it would quote the URL with its password.
    pub(super) fn amqp_uri(&self) -> Result<Option<AMQPUri>, &'static str> {
        let parsed = self.amqp.as_deref().map(str::parse).transpose();
        parsed.map_err(|_| "must look like amqp://user:password@host:5672/%2f, or amqps://…")
    }
}
