//! The whole `[limits.NAME]` table. [`LimitConfig`] is part of the released Rust interface, so it cannot hold the keys
//! and values that were added later.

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
    /// It counts 401s. `base.count` is then `NotFound`, which is charged in the same way.
    pub counts_unauthorized: bool,
    pub if_absent: IfAbsent,
}

/// What a request is counted by if it lacks the header or the cookie.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IfAbsent {
    #[default]
    Address,
    /// It is not counted.
    Skip,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Counted {
    #[default]
    All,
    NotFound,
    Unauthorized,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    rate: Rate,
    burst: Option<u32>,
    #[serde(default, deserialize_with = "one_or_many")]
    by: Vec<Part>,
    #[serde(default)]
    if_absent: IfAbsent,
    #[serde(default)]
    count: Counted,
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
        Self { base, also_by: Vec::new(), is_by_user: false, counts_unauthorized: false, if_absent: IfAbsent::Address }
    }
}

impl From<Table> for LimitSettings {
    fn from(Table { rate, burst, mut by, if_absent, count, scope, exempt, max_keys }: Table) -> Self {
        let (counts_unauthorized, count) =
            (count == Counted::Unauthorized, if count == Counted::All { Count::All } else { Count::NotFound });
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
        Self { base, also_by: parts.collect(), is_by_user, counts_unauthorized, if_absent }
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
