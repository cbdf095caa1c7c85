//! Matches the shops whose name contains a text, whatever its case and accents. No I/O.

use std::{collections::HashMap, sync::LazyLock};

use unicode_normalization::UnicodeNormalization;

use crate::db::Db;

/// The Latin, Greek and Cyrillic letters, by their plain lower-case form.
static SPELLINGS: LazyLock<HashMap<char, String>> = LazyLock::new(|| {
    let mut spellings = HashMap::<char, String>::new();
    for letter in ('A'..='\u{52f}').chain('\u{1e00}'..='\u{1eff}').filter(|letter| letter.is_alphabetic()) {
        spellings.entry(plain(letter)).or_default().push(letter);
    }
    spellings
});

/// An SQL condition, and the value of its one parameter. MySQL's collation ignores case and accents by itself.
pub(super) fn condition(db: &Db, text: &str) -> (&'static str, String) {
    let (condition, pattern) =
        db.dialect::<(_, fn(&str) -> String)>(("name GLOB ?", glob), ("name LIKE ? ESCAPE '!'", like));
    (condition, pattern(text))
}

fn like(text: &str) -> String {
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

/// Each letter becomes the class of all its spellings, such as `[EeÈÉèé…]`.
fn glob(text: &str) -> String {
    let class = |letter: char| match SPELLINGS.get(&plain(letter)) {
        Some(spellings) => format!("[{spellings}]"),
        None if "*?[".contains(letter) => format!("[{letter}]"),
        None => letter.into(),
    };
    format!("*{}*", String::from_iter(text.nfc().map(class)))
}

fn plain(letter: char) -> char {
    letter.to_lowercase().nfd().next().unwrap_or(letter)
}
