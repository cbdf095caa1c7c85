//! The errors that a request can end in. `web::response` maps them to HTTP statuses.

use std::fmt::Display;

use http::StatusCode;
use sqlx::mysql::MySqlDatabaseError;

use crate::db::failover;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal by a business rule, such as "sold out". It is sent with status 200, because hmdp's web client shows the
/// message only for that status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}")]
pub(crate) struct Refusal {
    pub code: &'static str,
    pub english: &'static str,
    pub chinese: &'static str,
}

impl Refusal {
    pub(crate) const fn new(code: &'static str, english: &'static str, chinese: &'static str) -> Self {
        Self { code, english, chinese }
    }
}

pub(crate) const TOO_MANY: Refusal =
    Refusal::new("too_many_attempts", "Too many attempts. Wait a little.", "操作过于频繁，请稍后再试");

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Malformed input; the text names the field.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthorized(&'static str),
    /// A refusal that has an HTTP status of its own.
    #[error("{1}")]
    Rejected(StatusCode, Refusal),
    #[error("the request's body is larger than {0} bytes")]
    TooLarge(usize),
    /// A dependency is down. The client is told which one; the cause is only logged.
    #[error("{what} is unavailable: {cause}")]
    Unavailable { what: &'static str, cause: String },
    /// A row holds a value of the wrong type. The cause is only logged.
    #[error("{0}")]
    UnreadableRow(String),
    /// An unexpected error, such as a bug. The cause is only logged.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub(crate) fn invalid(field: &str, cause: impl Display) -> Self {
        Self::Invalid(format!("{field}: {cause}"))
    }

    pub(crate) fn unavailable(what: &'static str, cause: impl Display) -> Self {
        Self::Unavailable { what, cause: cause.to_string() }
    }

    pub(crate) fn internal(cause: impl Display) -> Self {
        Self::Internal(cause.to_string())
    }
}

impl From<redis::RedisError> for Error {
    fn from(error: redis::RedisError) -> Self {
        Self::unavailable("Redis", error)
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{ColumnDecode, Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};

        let is_transient = match &error {
            ColumnDecode { .. } => return Self::UnreadableRow(error.to_string()),
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed => true,
            Database(cause) => match cause.try_downcast_ref::<MySqlDatabaseError>() {
                Some(mysql) if failover::retire_connections_if_read_only(mysql.number()) => true,
                // Too many connections, shutting down, lock timeout, deadlock, interrupted, killed.
                Some(mysql) => matches!(mysql.number(), 1040 | 1053 | 1205 | 1213 | 1317 | 1927),
                // SQLITE_BUSY, and the same during recovery.
                None => matches!(cause.code().as_deref(), Some("5" | "261")),
            },
            _ => false,
        };
        if is_transient { Self::unavailable("the database", error) } else { Self::internal(error) }
    }
}
