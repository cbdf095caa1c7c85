//! Reads a TOML file, and reports an error with its file, line and key.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// An error in a configuration file. It never quotes the line itself, which may contain a password.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    path: PathBuf,
    line: Option<usize>,
    key: Option<String>,
    cause: String,
}

pub fn read_config<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T, ConfigError> {
    let path = path.as_ref().to_owned();
    match fs::read_to_string(&path) {
        Ok(text) => parse(path, &text),
        Err(error) => Err(ConfigError { path, line: None, key: None, cause: error.to_string() }),
    }
}

fn parse<T: DeserializeOwned>(path: PathBuf, text: &str) -> Result<T, ConfigError> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map(|span| span.start);
        let key = offset.and_then(|offset| {
            key_spans(text).into_iter().rfind(|span| (span.start..span.end).contains(&offset)).map(|span| span.key)
        });
        ConfigError { path, line: offset.map(|offset| line_of(text, offset)), key, cause: error.message().to_owned() }
    })
}

impl ConfigError {
    /// An error found after parsing, at a key such as `routes.2.upstream` (lists count from 0). If the file does not
    /// have that key, the line is that of the enclosing table.
    pub fn at(path: impl AsRef<Path>, key: impl AsRef<str>, cause: impl fmt::Display) -> Self {
        let (path, key) = (path.as_ref().to_owned(), key.as_ref());
        let line = fs::read_to_string(&path).ok().and_then(|text| line_of_key(&text, key));
        Self { path, line, key: Some(key.to_owned()), cause: cause.to_string() }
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

/// The byte range of a key and its value in the file.
struct KeySpan {
    key: String,
    start: usize,
    end: usize,
}

/// Every key in the file. A table comes before the keys inside it, so the last match is the innermost.
fn key_spans(text: &str) -> Vec<KeySpan> {
    let mut found = Vec::new();
    collect_table("", DeTable::parse_recoverable(text).0.get_ref(), &mut found);
    found
}

fn collect_table(parent: &str, table: &DeTable, found: &mut Vec<KeySpan>) {
    for (name, value) in table {
        collect(format!("{parent}{}", name.get_ref()), name.span().start, value, found);
    }
}

fn collect(key: String, start: usize, value: &Spanned<DeValue>, found: &mut Vec<KeySpan>) {
    let parent = format!("{key}.");
    found.push(KeySpan { key, start: start.min(value.span().start), end: value.span().end });
    match value.get_ref() {
        DeValue::Table(table) => collect_table(&parent, table, found),
        DeValue::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect(format!("{parent}{index}"), item.span().start, item, found);
            }
        }
        _ => {}
    }
}

fn line_of_key(text: &str, key: &str) -> Option<usize> {
    let encloses =
        |span: &KeySpan| key.strip_prefix(&span.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    key_spans(text).into_iter().rfind(encloses).map(|span| line_of(text, span.start))
}

fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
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

    fn message(text: &str) -> String {
        parse::<File>("levee.toml".into(), text).unwrap_err().to_string()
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
        assert_eq!(parse::<File>("a".into(), &saved).unwrap(), parse("b".into(), TWO_ROUTES).unwrap());
        assert_eq!(line_of_key(&saved, "routes.1.path"), Some(5));
    }
}
