//! Something that is wrong with a database's set-up, and the statement that mends it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The database cannot be followed.
    Fatal,
    /// It can, but ordinary writes purge whole tables.
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub text: String,
    pub statement: Option<String>,
}

impl Severity {
    pub(super) fn of(self, text: impl Into<String>) -> Finding {
        Finding { severity: self, text: text.into(), statement: None }
    }
}

impl Finding {
    pub(super) fn with_fix(self, statement: impl Into<String>) -> Self {
        Self { statement: Some(statement.into()), ..self }
    }

    pub(super) fn no_column(table: &str, column: &str, known: &[&str]) -> Self {
        Severity::Error.of(format!(
            "{table} has no column {column:?}, so each change purges the whole table. Its columns are {}",
            known.join(", ")
        ))
    }

    pub(super) fn unusable_type(table: &str, column: &str, kind: &str) -> Self {
        let usable = "an integer, text, a UUID, an enum or a date";
        Severity::Error.of(format!("{table}.{column} is {kind}, and a template can only use {usable}"))
    }
}

/// On one line. The alternate form, `{:#}`, indents each statement on a line of its own.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.statement {
            Some(statement) if f.alternate() => {
                write!(f, "{}. Run:\n    {}", self.text, statement.replace("; S", ";\n    S"))
            }
            Some(statement) => write!(f, "{}. Run: {statement}", self.text),
            None => f.write_str(&self.text),
        }
    }
}
