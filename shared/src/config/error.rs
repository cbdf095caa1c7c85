//! An error in a configuration file, with its place.

use std::fmt;
use std::path::{Path, PathBuf};

/// An error in a configuration file. It never quotes the line itself, which may contain a password.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    pub(super) path: PathBuf,
    pub(super) line: Option<usize>,
    pub(super) key: Option<String>,
    pub(super) cause: String,
}

impl ConfigError {
    pub(super) fn of_file(path: &Path, cause: impl fmt::Display) -> Self {
        Self { path: path.to_owned(), line: None, key: None, cause: cause.to_string() }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if let Some(key) = &self.key {
            write!(f, ": {key}")?;
        }
        write!(f, ": {}", self.cause)
    }
}
