//! Reads a TOML file, and reports an error with its file, line and key.

mod document;
mod error;
mod hints;
mod spans;
mod substitute;

use std::path::Path;

use serde::de::DeserializeOwned;

pub use self::document::{ConfigDocument, ConfigFiles};
pub use self::error::ConfigError;

pub fn read_config<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T, ConfigError> {
    ConfigFiles::read(path.as_ref())?.main()?.deserialize()
}

impl ConfigError {
    /// An error found after parsing, at a key such as `routes.2.upstream` (lists count from 0). If the file does not
    /// have that key, the line is that of the enclosing table.
    pub fn at(path: impl AsRef<Path>, key: impl AsRef<str>, cause: impl std::fmt::Display) -> Self {
        let (path, key) = (path.as_ref(), key.as_ref());
        let files = ConfigFiles::read(path).ok();
        let Some(mut document) = files.as_ref().and_then(|files| files.main().ok()) else {
            return Self { key: Some(key.to_owned()), ..Self::of_file(path, cause) };
        };
        // This finds the secrets that `cause` must not show. Its errors were reported when the file was first read.
        let _ = document.substitute();
        document.error_at(key, cause)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        routes: Vec<Route>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Route {
        path: String,
    }

    const TWO_ROUTES: &str = "[[routes]]\npath = '/a'\n\n[[routes]]\npath = '/b'\n";

    fn parse(text: &str) -> Result<File, ConfigError> {
        ConfigFiles::of(Path::new("levee.toml"), text.into()).main()?.deserialize()
    }

    fn line_of_key(text: &str, key: &str) -> Option<usize> {
        ConfigFiles::of(Path::new(""), text.into()).main().unwrap().error_at(key, "").line
    }

    fn message(text: &str) -> String {
        parse(text).unwrap_err().to_string()
    }

    #[test]
    fn an_error_is_reported_with_its_line_and_key() {
        assert!(message(&TWO_ROUTES.replace("'/b'", "7")).starts_with("levee.toml:5: routes.1.path: invalid type"));
        assert!(message(&format!("{TWO_ROUTES}tll = 1")).starts_with("levee.toml:6: routes.1.tll: unknown field"));
        assert_eq!(message(&format!("{TWO_ROUTES}[[routes]]")), "levee.toml:6: routes.2: missing field `path`");
    }

    #[test]
    fn a_syntax_error_does_not_quote_the_line() {
        let message = message("\npassword = \"hunter2\n");
        assert!(message.starts_with("levee.toml:2") && !message.contains("hunter2"), "{message}");
    }

    #[test]
    fn a_key_is_found_at_its_line_or_at_its_table() {
        assert_eq!(line_of_key(TWO_ROUTES, "routes.1.path"), Some(5));
        assert_eq!(line_of_key(TWO_ROUTES, "routes.1.upstream"), Some(4));
        assert_eq!(line_of_key(TWO_ROUTES, "routes_elsewhere"), None);
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = format!("\u{feff}{}", TWO_ROUTES.replace('\n', " \r\n"));
        assert_eq!(parse(&saved).unwrap(), parse(TWO_ROUTES).unwrap());
        assert_eq!(line_of_key(&saved, "routes.1.path"), Some(5));
    }
}
