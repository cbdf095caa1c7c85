//! A configuration as parsed TOML, which may come from several files.
//!
//! Positions count through all the files, one after the other. So an error finds its file and line wherever its key has
//! been merged to.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use super::error::ConfigError;
use super::{hints, spans, substitute};

/// The texts of the main file and of those that it includes.
pub struct ConfigFiles(Vec<File>);

struct File {
    path: PathBuf,
    text: String,
    /// The position of its first byte.
    offset: usize,
}

pub struct ConfigDocument<'a> {
    files: &'a ConfigFiles,
    pub table: DeTable<'a>,
    /// The values that came from the environment or a file. No error shows them.
    secrets: Vec<String>,
}

impl ConfigFiles {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Ok(Self::of(path, read(path)?))
    }

    pub(super) fn of(path: &Path, text: String) -> Self {
        Self(vec![File { path: path.to_owned(), text, offset: 0 }])
    }

    pub fn add(&mut self, path: &Path) -> Result<(), ConfigError> {
        let offset = self.0.last().map_or(0, |last| last.offset + last.text.len() + 1);
        self.0.push(File { path: path.to_owned(), text: read(path)?, offset });
        Ok(())
    }

    /// The folder that relative paths start from.
    pub fn folder(&self) -> &Path {
        self.0[0].path.parent().unwrap_or(Path::new(""))
    }

    pub fn main(&self) -> Result<ConfigDocument<'_>, ConfigError> {
        Ok(ConfigDocument { files: self, table: self.parse(&self.0[0])?, secrets: Vec::new() })
    }

    /// The files that were [added](Self::add), in their order.
    pub fn added(&self) -> Result<Vec<DeTable<'_>>, ConfigError> {
        self.0[1..].iter().map(|file| self.parse(file)).collect()
    }

    fn parse<'a>(&self, file: &'a File) -> Result<DeTable<'a>, ConfigError> {
        let (table, errors) = DeTable::parse_recoverable(&file.text);
        let table = spans::shift(table.into_inner(), file.offset);
        let Some(error) = errors.first() else { return Ok(table) };
        let position = file.offset + error.span().map_or(0, |span| span.start);
        Err(self.error(Some(position), key_at(&table, position), error.message()))
    }

    pub fn error(&self, position: Option<usize>, key: Option<String>, cause: impl fmt::Display) -> ConfigError {
        let file = self.0.iter().rfind(|file| file.offset <= position.unwrap_or(0)).unwrap_or(&self.0[0]);
        let line_at =
            |position| 1 + file.text.bytes().take(position - file.offset).filter(|byte| *byte == b'\n').count();
        ConfigError { line: position.map(line_at), key, ..ConfigError::of_file(&file.path, cause) }
    }
}

impl ConfigDocument<'_> {
    pub fn deserialize<T: DeserializeOwned>(&mut self) -> Result<T, ConfigError> {
        self.substitute()?;
        T::deserialize(Deserializer::from(Spanned::new(0..0, self.table.clone()))).map_err(|error| {
            let position = error.span().map(|span| span.start);
            self.error_near(position, hints::improve(error.message()))
        })
    }

    pub(super) fn substitute(&mut self) -> Result<(), ConfigError> {
        substitute::in_table(&mut self.table, self.files.folder(), &mut self.secrets)
            .map_err(|(position, cause)| self.error_near(Some(position), cause))
    }

    /// For a key such as `routes.2.upstream`. If the document does not have it, the line is that of the enclosing table.
    pub fn error_at(&self, key: &str, cause: impl fmt::Display) -> ConfigError {
        self.files.error(position_of(key, &self.positions()), Some(key.to_owned()), self.redact(cause.to_string()))
    }

    /// The valid values that are probably not what was meant: `more`, each a key and a text, and those that would be
    /// doubtful in either program. A line that several routes inherit is reported once.
    pub fn warnings(&self, more: Vec<(String, String)>) -> Vec<ConfigError> {
        let (keys, positions, mut seen) = (spans::keys(&self.table), self.positions(), HashSet::new());
        let own = keys.iter().filter_map(|found| Some((found.key.clone(), hints::doubt(&found.key, found.text?)?)));
        let placed = own.chain(more).map(|(key, doubt)| (position_of(&key, &positions), key, doubt));
        let distinct = placed.filter(|(position, _, doubt)| seen.insert((*position, doubt.clone())));
        distinct.map(|(position, key, doubt)| self.files.error(position, Some(key), self.redact(doubt))).collect()
    }

    fn positions(&self) -> HashMap<String, usize> {
        spans::keys(&self.table).into_iter().map(|found| (found.key, found.span.start)).collect()
    }

    fn error_near(&self, position: Option<usize>, cause: String) -> ConfigError {
        self.files.error(position, position.and_then(|position| key_at(&self.table, position)), self.redact(cause))
    }

    fn redact(&self, mut cause: String) -> String {
        let spellings = |secret: &String| {
            [secret.escape_debug().to_string(), secret.trim().into(), secret.trim().to_ascii_lowercase()]
        };
        let mut secrets: Vec<_> = self.secrets.iter().flat_map(spellings).filter(|secret| !secret.is_empty()).collect();
        // The longest first, since one may hold another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        for secret in secrets {
            // A very short one would also match parts of the message itself.
            let quote = if secret.len() < 4 { "\"" } else { "" };
            cause = cause.replace(&format!("{quote}{secret}{quote}"), &format!("{quote}***{quote}"));
        }
        cause
    }
}

fn position_of(key: &str, positions: &HashMap<String, usize>) -> Option<usize> {
    let mut outwards = std::iter::successors(Some(key), |key| key.rsplit_once('.').map(|(table, _)| table));
    outwards.find_map(|key| positions.get(key).copied())
}

fn read(path: &Path) -> Result<String, ConfigError> {
    fs::read_to_string(path).map_err(|error| ConfigError::of_file(path, error))
}

fn key_at(table: &DeTable<'_>, position: usize) -> Option<String> {
    spans::keys(table).into_iter().rfind(|found| found.span.contains(&position)).map(|found| found.key)
}
