//! What the gateway and the backend both use: the purge log, the Redis connection, the lock, following a database,
//! and process helpers.
//!
//! This crate exists for Levee's two programs, and is not meant as a library for others. The one supported entry of
//! each program is its `cli::run`: `levee::cli::run` and `levee_backend::cli::run`.

#![warn(unreachable_pub)]

#[doc(hidden)]
pub mod cdc;
mod config;
mod http_server;
mod language;
mod lock;
mod log;
mod logging;
mod networks;
mod redis;
mod supervisor;
mod token;
mod trust;

pub use crate::config::{ConfigError, read_config};
pub use crate::lock::Lock;
pub use crate::log::{
    Appender, Audience, Event, Group, LEASE, LogStatus, Position, PurgeError, PurgeLog, Record, Stamp,
};
pub use crate::logging::{LogConfig, LogFormat, LogLevel, init_logging};
pub use crate::networks::Networks;
pub use crate::redis::{Redis, RedisConfig, RedisFailure};
pub use crate::token::{AdminToken, TokenError};
// Only for the two programs, and free to change.
#[doc(hidden)]
pub use crate::{
    config::{ConfigDocument, ConfigFiles},
    http_server::serve_http,
    language::Language,
    logging::{dropped_log_lines, finish, flush_logs, start_logging},
    redis::{RedisSettings, Script, ScriptInvocation},
    supervisor::{restart_on_panic, supervise, task_restarts},
    trust::verifier_for,
};
