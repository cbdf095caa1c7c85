//! Why Redis cannot be used, worded for the operator.

use std::io;

use redis::{ConnectionAddr, ErrorKind, RedisError};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RedisFailure {
    /// The configuration is wrong, so retrying will not help.
    #[error("{0}")]
    Misconfigured(String),
    #[error("{0}")]
    Unreachable(String),
}

impl RedisFailure {
    pub fn is_misconfigured(&self) -> bool {
        matches!(self, Self::Misconfigured(_))
    }

    pub(super) fn at(server: &ConnectionAddr, error: &RedisError) -> Self {
        if error.kind() == ErrorKind::AuthenticationFailed || error.code() == Some("WRONGPASS") {
            Self::Misconfigured(format!("Redis at {server} refused the login: wrong password or user name"))
        } else if error.code() == Some("NOAUTH") {
            Self::Misconfigured(format!(
                "Redis at {server} wants a password: put it in the URL, in `redis.password` or in LEVEE_REDIS_PASSWORD \
                 (for a sentinel, `redis.sentinel_password`)"
            ))
        } else if error.code() == Some("NOPERM") {
            Self::Misconfigured(format!("the ACL user may not do what Levee needs at {server}: {error}"))
        } else {
            Self::Unreachable(format!("Redis at {server} cannot be reached: {error}"))
        }
    }

    /// Combines several servers' failures into one. A configuration error wins, since it is the more useful to report.
    pub(super) fn combine(failures: Vec<Self>) -> Self {
        let invalid = failures.iter().find(|failure| failure.is_misconfigured()).cloned();
        invalid
            .unwrap_or_else(|| Self::Unreachable(failures.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")))
    }
}

impl From<RedisFailure> for RedisError {
    fn from(failure: RedisFailure) -> Self {
        io::Error::new(io::ErrorKind::NotConnected, failure).into()
    }
}
