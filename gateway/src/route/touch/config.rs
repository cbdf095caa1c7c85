//! A route's `touch`: a URL, or a table with one.

use std::fmt;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::app::http::client;
use crate::app::route::limit::Rate;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct TouchConfig {
    /// The URL to GET with the client's credential.
    pub url: String,
    /// The cookie to use as the credential if a request has no `Authorization`. Default: none.
    pub cookie: Option<String>,
    /// The minimum time between two touches for one credential. Default: 1 minute.
    #[serde(default = "every", with = "humantime_serde")]
    pub every: Duration,
    /// The maximum rate of touches for all credentials together. Default: 500 a second.
    #[serde(default = "rate")]
    pub rate: Rate,
}

fn every() -> Duration {
    Duration::from_secs(60)
}

fn rate() -> Rate {
    Rate::per_second(500)
}

impl TouchConfig {
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        client::parse_url(&self.url).map_err(|cause| ("url", cause))?;
        if let Some(name) = self.cookie.as_ref().filter(|name| http::HeaderName::try_from(*name).is_err()) {
            return Err(("cookie", format!("{name:?} cannot be the name of a cookie")));
        }
        if self.every.is_zero() || self.every > Duration::from_secs(24 * 60 * 60) {
            return Err(("every", "must be longer than 0s and at most 1d".into()));
        }
        Ok(())
    }
}

/// Implemented manually, because an untagged enum's error would not say which key of the table is wrong.
impl<'de> Deserialize<'de> for TouchConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<TouchConfig, D::Error> {
        deserializer.deserialize_any(UrlOrTable)
    }
}

struct UrlOrTable;

impl<'de> Visitor<'de> for UrlOrTable {
    type Value = TouchConfig;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a URL, or a table with a `url`")
    }

    fn visit_str<E: Error>(self, url: &str) -> Result<TouchConfig, E> {
        Ok(TouchConfig { url: url.into(), cookie: None, every: every(), rate: rate() })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<TouchConfig, A::Error> {
        TouchConfig::deserialize(MapAccessDeserializer::new(table))
    }
}
