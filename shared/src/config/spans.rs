//! Where each key of a parsed TOML document is in its text.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(super) struct KeySpan<'a> {
    /// Such as `routes.2.ttl`.
    pub key: String,
    /// The bytes of the key and its value.
    pub span: Range<usize>,
    pub text: Option<&'a str>,
}

/// Every key. A table comes before the keys inside it, so the last match is the innermost.
pub(super) fn keys<'a>(table: &'a DeTable<'_>) -> Vec<KeySpan<'a>> {
    let mut found = Vec::new();
    collect_table("", table, &mut found);
    found
}

fn collect_table<'a>(parent: &str, table: &'a DeTable<'_>, found: &mut Vec<KeySpan<'a>>) {
    for (name, value) in table {
        collect(format!("{parent}{}", name.get_ref()), name.span().start, value, found);
    }
}

fn collect<'a>(key: String, start: usize, value: &'a Spanned<DeValue<'_>>, found: &mut Vec<KeySpan<'a>>) {
    let (parent, span) = (format!("{key}."), start.min(value.span().start)..value.span().end);
    found.push(KeySpan { key, span, text: value.get_ref().as_str() });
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

/// Moves every position on by `offset`.
pub(super) fn shift(table: DeTable<'_>, offset: usize) -> DeTable<'_> {
    table.into_iter().map(|(key, value)| (moved(key, offset, |key| key), shift_value(value, offset))).collect()
}

fn shift_value(value: Spanned<DeValue<'_>>, offset: usize) -> Spanned<DeValue<'_>> {
    moved(value, offset, |value| match value {
        DeValue::Table(table) => DeValue::Table(shift(table, offset)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| shift_value(item, offset)).collect()),
        other => other,
    })
}

fn moved<T>(item: Spanned<T>, offset: usize, change: impl FnOnce(T) -> T) -> Spanned<T> {
    Spanned::new(item.span().start + offset..item.span().end + offset, change(item.into_inner()))
}
