//! The whole `[upstreams.NAME]` table.
//!
//! [`UpstreamConfig`] is part of the released Rust interface and cannot gain a field, so the other keys are here.

use std::fmt;

use serde::Deserialize;
use serde::de::value::{self, MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use super::address::Address;
use super::balance::Balance;
use super::config::{MAX_CONCURRENCY, UpstreamConfig};

const MAX_WEIGHT: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UpstreamSettings {
    /// A server with a weight is listed here that many times.
    pub base: UpstreamConfig,
    /// What the servers speak. Default `"h1"`.
    pub protocol: Protocol,
    /// The most exchanges that wait for a slow client or may never end. Default 16,384.
    pub max_streams: usize,
    /// How a server is chosen for a request that `sticky` does not pin. Default `"round_robin"`.
    pub balance: Balance,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    H1,
    H2,
}

impl From<UpstreamConfig> for UpstreamSettings {
    fn from(base: UpstreamConfig) -> Self {
        Self { base, protocol: Protocol::H1, max_streams: 16_384, balance: Balance::RoundRobin }
    }
}

impl UpstreamSettings {
    /// The error is the offending key and the cause.
    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        if !(1..=MAX_CONCURRENCY).contains(&self.max_streams) {
            return Err(("max_streams", "must be from 1 to 1000000".into()));
        }
        self.base.validate()
    }
}

// `#[serde(flatten)]` would accept unknown keys, and errors would lose their line. So the table is read by
// `UpstreamConfig`, through a filter that takes this type's keys out.
impl<'de> Deserialize<'de> for UpstreamSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::from(UpstreamConfig::default()))
    }
}

impl<'de> Visitor<'de> for UpstreamSettings {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, table: A) -> Result<Self, A::Error> {
        let base = UpstreamConfig::deserialize(MapAccessDeserializer::new(Filter { table, settings: &mut self }))?;
        self.base = UpstreamConfig { servers: self.base.servers, backup: self.base.backup, ..base };
        Ok(self)
    }
}

struct Filter<'a, A> {
    table: A,
    settings: &'a mut UpstreamSettings,
}

/// Reads one key. It keeps the seed, which reads `UpstreamConfig`'s keys, if the key is not one of those.
struct KeySeed<S>(S);

enum Key<S, K> {
    Own(&'static str, S),
    Base(K),
}

const OWN_KEYS: [&str; 5] = ["servers", "backup", "protocol", "max_streams", "balance"];

/// An address, which ` weight=N` may follow.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Weighted(Vec<Address>);

impl TryFrom<String> for Weighted {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (address, weight) = text.rsplit_once(" weight=").unwrap_or((&text, "1"));
        if weight.trim().contains(' ') || address.trim().contains(' ') && !address.trim().starts_with("unix:") {
            return Err(
                "only a weight may follow, as in \"10.0.0.1:80 weight=9\". See also `backup` and `health_check`".into(),
            );
        }
        let weight = weight.trim().parse().ok().filter(|weight| (1..=MAX_WEIGHT).contains(weight));
        Ok(Self(vec![address.parse()?; weight.ok_or(format!("a weight is a whole number from 1 to {MAX_WEIGHT}"))?]))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Filter<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, mut seed: S) -> Result<Option<S::Value>, A::Error> {
        let Self { table, settings } = self;
        let addresses = |list: Vec<Weighted>| list.into_iter().flat_map(|weighted| weighted.0).collect();
        loop {
            let name;
            (name, seed) = match table.next_key_seed(KeySeed(seed))? {
                Some(Key::Own(name, unused)) => (name, unused),
                Some(Key::Base(key)) => return Ok(Some(key)),
                None => return Ok(None),
            };
            match name {
                "servers" => settings.base.servers = addresses(table.next_value()?),
                "backup" => settings.base.backup = addresses(table.next_value()?),
                "protocol" => settings.protocol = table.next_value()?,
                "max_streams" => settings.max_streams = table.next_value()?,
                _ => settings.balance = table.next_value()?,
            }
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.table.next_value_seed(seed)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for KeySeed<S> {
    type Value = Key<S, S::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        let name = String::deserialize(deserializer)?;
        if let Some(own) = OWN_KEYS.into_iter().find(|own| *own == name) {
            return Ok(Key::Own(own, self.0));
        }
        let key = self.0.deserialize(StrDeserializer::<value::Error>::new(&name));
        key.map(Key::Base)
            .map_err(|unknown| D::Error::custom(format!("{unknown}, `protocol`, `max_streams`, `balance`")))
    }
}
