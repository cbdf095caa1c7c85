//! The `[log]` table.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use levee_shared::{LogConfig, LogFormat, LogLevel};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LogSettings {
    /// Whether to log one line for every request. By default only with `file` or the combined format.
    access: Option<bool>,
    pub format: AccessFormat,
    pub level: LogLevel,
    /// Where the access log goes instead of standard error.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AccessFormat {
    #[default]
    Text,
    Json,
    /// That of Apache and nginx. Lines other than the access log's are then text.
    Combined,
}

impl From<LogConfig> for LogSettings {
    fn from(LogConfig { access, format, level }: LogConfig) -> Self {
        let format = if format == LogFormat::Json { AccessFormat::Json } else { AccessFormat::Text };
        Self { access: Some(access), format, level, file: None }
    }
}

impl LogSettings {
    /// The keys that the backend has too.
    pub(crate) fn base(&self) -> LogConfig {
        let format = if self.format == AccessFormat::Json { LogFormat::Json } else { LogFormat::Text };
        LogConfig { access: self.access.unwrap_or(!self.is_released()), format, level: self.level }
    }

    /// Whether [`base`](Self::base) says all of it.
    pub(crate) fn is_released(&self) -> bool {
        self.file.is_none() && self.format != AccessFormat::Combined
    }

    /// Does not create the file, since `levee check` may run as another user than the gateway.
    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        match &self.file {
            Some(file) if file.is_dir() || file.parent().is_some_and(|folder| !folder.join(".").is_dir()) => {
                Err(("file", format!("{} is not a file in a folder that exists", file.display())))
            }
            _ => Ok(()),
        }
    }

    /// `None` for standard error.
    pub(crate) fn open(&self) -> Result<Option<File>, String> {
        let Some(path) = self.file.as_ref().filter(|_| self.base().access) else { return Ok(None) };
        let file = File::options().append(true).create(true).mode(0o640).open(path);
        file.map(Some).map_err(|error| format!("log.file: cannot open {}: {error}", path.display()))
    }
}
