//! The whole `[limits.NAME]` table. [`LimitConfig`] is part of the released Rust interface, and its `by` can hold neither
//! the user nor a list.

use std::fmt;

use levee_shared::Networks;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::config::{self, By, Count, LimitConfig, Scope};
use super::rate::Rate;
use crate::app::route::auth::USER_HEADER;

const MAX_PARTS: usize = 8;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(from = "Table")]
pub(crate) struct LimitSettings {
    /// Its `by` is one of the values that requests are counted by: the path parameter, if that is among them.
    pub base: LimitConfig,
    /// The other values.
    pub also_by: Vec<By>,
    /// One of them is the verified user, so the limit applies after `auth`.
    pub is_by_user: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    rate: Rate,
    burst: Option<u32>,
    #[serde(default, deserialize_with = "one_or_many")]
    by: Vec<Part>,
    #[serde(default)]
    count: Count,
    #[serde(default)]
    scope: Scope,
    #[serde(default)]
    exempt: Networks,
    #[serde(default = "config::max_keys")]
    max_keys: usize,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Part {
    Address,
    User,
    Header(String),
    Cookie(String),
    Parameter(String),
}

impl From<LimitConfig> for LimitSettings {
    fn from(base: LimitConfig) -> Self {
        Self { base, also_by: Vec::new(), is_by_user: false }
    }
}

impl From<Table> for LimitSettings {
    fn from(Table { rate, burst, mut by, count, scope, exempt, max_keys }: Table) -> Self {
        let is_by_user = by.contains(&Part::User);
        by.sort_by_key(|part| !matches!(part, Part::Parameter(_)));
        let mut parts = by.into_iter().map(|part| match part {
            Part::Address => By::Address,
            Part::User => By::Header(USER_HEADER.into()),
            Part::Header(name) => By::Header(name),
            Part::Cookie(name) => By::Cookie(name),
            Part::Parameter(name) => By::Parameter(name),
        });
        let base = LimitConfig { rate, burst, by: parts.next().unwrap_or_default(), count, scope, exempt, max_keys };
        Self { base, also_by: parts.collect(), is_by_user }
    }
}

impl LimitSettings {
    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.also_by.iter().any(|by| matches!(by, By::Parameter(_))) {
            return Err(("by", "may have only one parameter".into()));
        }
        let mut each = self.also_by.iter().chain([&self.base.by]);
        each.try_for_each(|by| LimitConfig { by: by.clone(), ..self.base.clone() }.validate())
    }
}

/// Not an untagged enum, whose error would not name the valid values.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Part>, D::Error> {
    struct Parts;

    impl<'de> Visitor<'de> for Parts {
        type Value = Vec<Part>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("\"address\", \"user\", a table such as { header = \"X-Key\" }, or a list of those")
        }

        fn visit_str<E: Error>(self, name: &str) -> Result<Vec<Part>, E> {
            Ok(vec![Part::deserialize(name.into_deserializer())?])
        }

        fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Vec<Part>, A::Error> {
            let part = Part::deserialize(MapAccessDeserializer::new(&mut table))?;
            match table.next_key::<String>()? {
                Some(_) => Err(Error::custom("to count by several values, list a table for each")),
                None => Ok(vec![part]),
            }
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<Part>, A::Error> {
            let parts = Vec::deserialize(SeqAccessDeserializer::new(list))?;
            let fits = (1..=MAX_PARTS).contains(&parts.len());
            fits.then_some(parts).ok_or_else(|| Error::custom(format!("needs from 1 to {MAX_PARTS} values")))
        }
    }

    deserializer.deserialize_any(Parts)
}
