//! A configuration as parsed TOML, which may come from several files.
//!
//! Positions count through all the files, one after the other. So an error finds its file and line wherever its key has
//! been merged to.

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
        let encloses =
            |outer: &str| key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let found = spans::keys(&self.table).into_iter().rfind(|found| encloses(&found.key));
        self.files.error(found.map(|found| found.span.start), Some(key.to_owned()), self.redact(cause.to_string()))
    }

    /// Valid values that are probably not what was meant, whichever program reads them.
    pub fn warnings(&self) -> Vec<ConfigError> {
        let keys = spans::keys(&self.table);
        let doubts = keys.iter().filter_map(|found| Some((found, hints::doubt(&found.key, found.text?)?)));
        doubts.map(|(found, doubt)| self.error_at(&found.key, doubt)).collect()
    }

    fn error_near(&self, position: Option<usize>, cause: String) -> ConfigError {
        self.files.error(position, position.and_then(|position| key_at(&self.table, position)), self.redact(cause))
    }

    fn redact(&self, cause: String) -> String {
        let spellings = |secret: &String| [secret.escape_debug().to_string(), secret.clone(), secret.trim().to_owned()];
        let secrets = self.secrets.iter().flat_map(spellings).filter(|secret| !secret.is_empty());
        secrets.fold(cause, |cause, secret| cause.replace(&secret, "***"))
    }
}

fn read(path: &Path) -> Result<String, ConfigError> {
    fs::read_to_string(path).map_err(|error| ConfigError::of_file(path, error))
}

fn key_at(table: &DeTable<'_>, position: usize) -> Option<String> {
    spans::keys(table).into_iter().rfind(|found| found.span.contains(&position)).map(|found| found.key)
}
