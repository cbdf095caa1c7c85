//! A `[databases.NAME]` table.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

use levee_shared::cdc::{DatabaseUrl, Engine, Source, Table};
use serde::Deserialize;

use super::rules::TableRules;
use super::template::Template;
use crate::app::proxy::url::split_url;
use crate::app::route::guard::GuardConfig;
use crate::app::route::validate::look_up;

const MAX_TABLES: usize = 500;
const MAX_TEMPLATES: usize = 32;
/// PostgreSQL's limit on a name is 63 bytes, and the default slot's has a prefix.
const MAX_NAME: usize = 50;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DatabaseConfig {
    url: String,
    #[serde(default)]
    tables: Vec<TableConfig>,
    /// The longest that a sync waits.
    #[serde(default = "default_sync_timeout", with = "humantime_serde")]
    pub(super) sync_timeout: Duration,
    /// PostgreSQL only. Each is `levee_NAME` by default.
    slot: Option<String>,
    publication: Option<String>,
    /// The files in `url` are relative to this.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct TableConfig {
    name: String,
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default)]
    urls: Vec<String>,
    guard: Option<GuardRule>,
    /// Groups that all of the table's pages are in. They are purged, in place of everything, when rows cannot be named.
    #[serde(default)]
    table_groups: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct GuardRule {
    name: String,
    id: String,
}

/// The dotted path of the offending key within the table, and the cause.
type InvalidKey = (String, String);

/// Long enough for a dead leader to be replaced.
fn default_sync_timeout() -> Duration {
    Duration::from_secs(5)
}

impl DatabaseConfig {
    pub(crate) fn validate(&self, name: &str, guards: &BTreeMap<String, GuardConfig>) -> Result<(), InvalidKey> {
        if self.sync_timeout.is_zero() || self.sync_timeout > Duration::from_secs(60) {
            return Err(("sync_timeout".into(), "must be more than zero and at most a minute".into()));
        }
        for (index, table) in self.tables.iter().enumerate() {
            if let Some(guard) = &table.guard {
                look_up(guards, &guard.name, "guard").map_err(|cause| (format!("tables.{index}.guard"), cause))?;
            }
        }
        self.compile(name).map(drop)
    }

    pub(crate) fn compile(&self, name: &str) -> Result<(Source, Vec<TableRules>), InvalidKey> {
        let url = DatabaseUrl::parse(&self.url, &self.folder).map_err(|cause| ("url".into(), cause))?;
        let is_plain = |name: &str, others: &[u8]| {
            name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || others.contains(&byte))
        };
        if !(1..=MAX_NAME).contains(&name.len()) || !is_plain(name, b"_-") {
            return Err((
                "url".into(),
                format!("a database's name has up to {MAX_NAME} small letters, digits, _ and -"),
            ));
        }
        let [slot, publication] =
            [("slot", &self.slot), ("publication", &self.publication)].map(|(key, given)| match given {
                None => Ok(format!("levee_{}", name.replace('-', "_"))),
                Some(_) if url.engine != Engine::Postgres => Err((key.to_owned(), "is only for PostgreSQL".to_owned())),
                Some(given) if (1..=63).contains(&given.len()) && is_plain(given, b"_") => Ok(given.clone()),
                Some(_) => Err((key.to_owned(), "must be up to 63 small letters, digits and _".to_owned())),
            });
        if !(1..=MAX_TABLES).contains(&self.tables.len()) {
            return Err(("tables".into(), format!("give from 1 to {MAX_TABLES} [[databases.{name}.tables]]")));
        }
        let compile = |(index, table): (usize, &TableConfig)| {
            table.compile().map_err(|(key, cause)| (format!("tables.{index}.{key}"), cause))
        };
        let (tables, rules) = self.tables.iter().enumerate().map(compile).collect::<Result<_, _>>()?;
        Ok((Source { name: name.into(), url, tables, slot: slot?, publication: publication? }, rules))
    }
}

impl TableConfig {
    fn compile(&self) -> Result<(Table, TableRules), (&'static str, String)> {
        if self.name.split('.').any(str::is_empty) || self.name.contains(['"', '`', '\0', '*']) {
            return Err(("name", "must be one TABLE or SCHEMA.TABLE, without quotes".into()));
        }
        if !(1..=MAX_TEMPLATES).contains(&(self.groups.len() + self.urls.len() + usize::from(self.guard.is_some()))) {
            return Err((
                "name",
                format!("a table needs from 1 to {MAX_TEMPLATES} templates in `groups`, `urls` and `guard`"),
            ));
        }
        if self.table_groups.iter().any(|group| group.trim().is_empty() || group.contains(['{', '}'])) {
            return Err((
                "table_groups",
                "these are plain names, because they are for when no row can be named".into(),
            ));
        }
        let mut columns = Vec::new();
        let mut parse = |key, text: &String| Template::parse(text, &mut columns).map_err(|cause| (key, cause));
        let groups = self.groups.iter().map(|text| parse("groups", text)).collect::<Result<_, _>>()?;
        let urls: Vec<_> = self.urls.iter().map(|text| parse("urls", text)).collect::<Result<_, _>>()?;
        let guard =
            self.guard.as_ref().map(|guard| Ok((guard.name.clone(), parse("guard", &guard.id)?))).transpose()?;
        let example = vec![Some("1".to_owned()); columns.len()];
        for url in urls.iter().filter_map(|url| url.fill(&example)) {
            split_url(&url).map_err(|cause| ("urls", cause))?;
            if url.contains("/:") {
                return Err(("urls", "a column is written {id}, and not :id".into()));
            }
            if url.contains('*') {
                return Err(("urls", "a * is no wildcard here: to purge many pages, give them a group".into()));
            }
        }
        if guard.as_ref().is_some_and(|(_, id)| id.constant().is_some()) {
            return Err(("guard", "the id must name a column, as in \"{id}\"".into()));
        }
        let named =
            (&self.groups, &self.urls, &self.table_groups, self.guard.as_ref().map(|guard| (&guard.name, &guard.id)));
        let table = Table { name: self.name.clone(), columns, rules: format!("{named:?}") };
        Ok((table, TableRules { groups, urls, guard, table_groups: self.table_groups.clone(), unfit_id: Once::new() }))
    }
}

/// Leaves out the URL, which may contain a password.
impl fmt::Debug for DatabaseConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DatabaseConfig").field("tables", &self.tables).finish_non_exhaustive()
    }
}
