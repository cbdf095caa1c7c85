//! The configuration file. Every key is optional.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use chrono_tz::Tz;
use levee_shared::{LogConfig, Networks, RedisConfig, RedisSettings};
use serde::Deserialize;

use crate::{
    cache::CacheConfig,
    sale::{SaleConfig, Webhooks},
    time::TimeZones,
    users::LoginConfig,
};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub listen: SocketAddr,
    /// `sqlite://FILE` or `mysql://USER:PASSWORD@HOST/NAME`.
    pub database: String,
    /// The most connections to the database.
    pub database_connections: u32,
    /// Purge what is changed directly in SQL, by following the binary log of MySQL or MariaDB.
    pub follow_binlog: bool,
    /// The time zone of the times in requests and responses. By default the machine's.
    pub time_zone: Option<Tz>,
    /// For a database that hmdp wrote: the zone of its server. By default the same as `time_zone`.
    pub database_time_zone: Option<Tz>,
    /// The gateways, whose `X-Forwarded-For` is trusted. By default loopback.
    pub trusted_proxies: Networks,
    pub redis: RedisSettings,
    pub log: LogConfig,
    pub cache: CacheConfig,
    pub login: LoginConfig,
    pub sale: SaleConfig,
    pub webhooks: Webhooks,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8081).into(),
            database: "sqlite://levee.db".into(),
            database_connections: 16,
            follow_binlog: false,
            time_zone: None,
            database_time_zone: None,
            trusted_proxies: vec!["127.0.0.0/8".to_owned(), "::1".to_owned()].try_into().unwrap_or_default(),
            redis: RedisConfig::from_url("redis://127.0.0.1:6379").into(),
            log: LogConfig::default(),
            cache: CacheConfig::default(),
            login: LoginConfig::default(),
            sale: SaleConfig::default(),
            webhooks: Webhooks::default(),
        }
    }
}

impl Config {
    /// Returns the first invalid setting, as its dotted key and the reason.
    pub(crate) fn validate(&self) -> Result<(), (String, String)> {
        let under = |table: &'static str| move |(key, cause)| (format!("{table}.{key}"), cause);
        if self.database_connections < 2 {
            return Err(("database_connections".into(), "must be at least 2".into()));
        }
        self.redis.base.validate().map_err(under("redis"))?;
        self.cache.validate().map_err(under("cache"))?;
        self.sale.validate().map_err(under("sale"))?;
        self.webhooks.validate()?;
        self.login.validate().map_err(under("login"))
    }

    pub(crate) fn zones(&self) -> anyhow::Result<TimeZones> {
        let shop = match self.time_zone {
            Some(zone) => zone,
            None => machine_zone().context("cannot tell this machine's time zone; set time_zone")?,
        };
        Ok(TimeZones { shop, database: self.database_time_zone.unwrap_or(shop) })
    }
}

/// `TZ` overrides the machine's setting, as it does for other programs. It holds a zone's name or file, perhaps after a
/// colon, or a fixed offset in whole hours such as `CST-8`. An empty one means UTC.
fn machine_zone() -> anyhow::Result<Tz> {
    let variable = std::env::var("TZ").ok();
    let name = match variable.as_deref().map(|text| text.trim_start_matches(':')) {
        None | Some("/etc/localtime") => iana_time_zone::get_timezone()?,
        Some("") => return Ok(Tz::UTC),
        Some(text) => text.rsplit_once("/zoneinfo/").map_or(text, |(_, name)| name).to_owned(),
    };
    // `Etc/GMT-8` has the same sign as POSIX's `CST-8`.
    let hours = name.trim_start_matches(|letter: char| letter.is_ascii_alphabetic()).parse::<i8>();
    let name = hours.map_or(name, |hours| format!("Etc/GMT{hours:+}"));
    name.parse().with_context(|| format!("{name:?} is not a name like Asia/Shanghai"))
}
