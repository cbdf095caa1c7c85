//! The whole `[redis]` table: a [`RedisConfig`], and the keys that were added after that type was released.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use super::RedisConfig;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Table")]
pub struct RedisSettings {
    pub base: RedisConfig,
    /// Whether entries are kept over a restart or failover, where that is safe. Default `true`.
    pub roll_call: bool,
    /// The greatest age of an entry that a gateway without a lease serves when the origin fails too. Default none.
    pub stale_if_cut_off: Option<Duration>,
}

impl From<RedisConfig> for RedisSettings {
    fn from(base: RedisConfig) -> Self {
        Self { base, roll_call: true, stale_if_cut_off: None }
    }
}

/// Lists every key again, because with `#[serde(flatten)]` an error would lose its key and line.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    url: Option<String>,
    sentinels: Vec<String>,
    primary: Option<String>,
    cluster: Vec<String>,
    username: Option<String>,
    password: Option<String>,
    sentinel_password: Option<String>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    prefix: Option<String>,
    #[serde(with = "humantime_serde")]
    timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    cut_off_ttl: Option<Duration>,
    size: Option<ByteSize>,
    log_length: Option<usize>,
    acknowledge: Option<bool>,
    roll_call: Option<bool>,
    #[serde(with = "humantime_serde")]
    stale_if_cut_off: Option<Duration>,
}

impl From<Table> for RedisSettings {
    fn from(table: Table) -> Self {
        let default = Self::from(RedisConfig::default());
        let base = RedisConfig {
            url: table.url,
            sentinels: table.sentinels,
            primary: table.primary,
            cluster: table.cluster,
            username: table.username,
            password: table.password,
            sentinel_password: table.sentinel_password,
            ca_file: table.ca_file,
            cert_file: table.cert_file,
            key_file: table.key_file,
            prefix: table.prefix.unwrap_or(default.base.prefix),
            timeout: table.timeout.unwrap_or(default.base.timeout),
            cut_off_ttl: table.cut_off_ttl.unwrap_or(default.base.cut_off_ttl),
            size: table.size.unwrap_or(default.base.size),
            log_length: table.log_length.unwrap_or(default.base.log_length),
            acknowledge: table.acknowledge.unwrap_or(default.base.acknowledge),
        };
        Self { base, roll_call: table.roll_call.unwrap_or(default.roll_call), stale_if_cut_off: table.stale_if_cut_off }
    }
}
