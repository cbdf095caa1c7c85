//! The whole `[upstreams.NAME]` table.
//!
//! [`UpstreamConfig`] is part of the released Rust interface and cannot gain a field, so the other keys are here.

use std::fmt;

use serde::Deserialize;
use serde::de::value::{self, MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use super::config::{MAX_CONCURRENCY, UpstreamConfig};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UpstreamSettings {
    pub base: UpstreamConfig,
    /// What the servers speak. Default `"h1"`.
    pub protocol: Protocol,
    /// The most exchanges that wait for a slow client or may never end. Default 16,384.
    pub max_streams: usize,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    H1,
    H2,
}

impl From<UpstreamConfig> for UpstreamSettings {
    fn from(base: UpstreamConfig) -> Self {
        Self { base, protocol: Protocol::H1, max_streams: 16_384 }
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
        self.base = UpstreamConfig::deserialize(MapAccessDeserializer::new(Filter { table, settings: &mut self }))?;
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
    Protocol(S),
    MaxStreams(S),
    Base(K),
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Filter<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, mut seed: S) -> Result<Option<S::Value>, A::Error> {
        loop {
            match self.table.next_key_seed(KeySeed(seed))? {
                Some(Key::Protocol(unused)) => (self.settings.protocol, seed) = (self.table.next_value()?, unused),
                Some(Key::MaxStreams(unused)) => (self.settings.max_streams, seed) = (self.table.next_value()?, unused),
                Some(Key::Base(key)) => return Ok(Some(key)),
                None => return Ok(None),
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
        match String::deserialize(deserializer)?.as_str() {
            "protocol" => Ok(Key::Protocol(self.0)),
            "max_streams" => Ok(Key::MaxStreams(self.0)),
            other => match self.0.deserialize(StrDeserializer::<value::Error>::new(other)) {
                Ok(key) => Ok(Key::Base(key)),
                Err(unknown) => Err(D::Error::custom(format!("{unknown}, `protocol`, `max_streams`"))),
            },
        }
    }
}
