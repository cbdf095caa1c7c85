//! The canonical form of an id.
//!
//! The rules err on the side of treating two strings as the same id. If the origin tells them apart, the only cost is
//! that an absent id gets through. The opposite mistake would refuse an id that exists.

use std::borrow::Cow;

use serde::Deserialize;

/// The longest id, in bytes.
pub(super) const MAX_LENGTH: usize = 1024;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Ids {
    /// Decimal, of any size. A plus sign and leading zeros make no difference.
    Integer,
    /// Any text. Case makes no difference.
    #[default]
    Text,
}

impl Ids {
    pub fn canonical(self, raw: &str) -> Option<Cow<'_, str>> {
        let id = trim(raw);
        if id.is_empty() || id.len() > MAX_LENGTH {
            return None;
        }
        match self {
            Ids::Integer => integer(id),
            Ids::Text if id.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase()) => {
                Some(id.into())
            }
            Ids::Text if id.contains(char::is_control) => None,
            Ids::Text => Some(id.to_lowercase().into()),
        }
    }
}

/// Strips the whitespace, quotes and byte order mark that editors and exports put around a value.
pub(super) fn trim(raw: &str) -> &str {
    raw.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}'))
}

fn integer(id: &str) -> Option<Cow<'_, str>> {
    let digits = id.strip_prefix(['+', '-']).unwrap_or(id);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(match digits.trim_start_matches('0') {
        "" => "0".into(),
        digits if id.starts_with('-') => format!("-{digits}").into(),
        digits => digits.into(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_malformed_id_has_no_canonical_form() {
        for raw in ["", " ", "-", "7.0", "0x7", "7a", "7 7", "--7", "٧"] {
            assert_eq!(Ids::Integer.canonical(raw), None, "{raw:?}");
        }
        assert_eq!(Ids::Text.canonical("a\tb"), None);
        assert_eq!(Ids::Text.canonical(&"a".repeat(MAX_LENGTH + 1)), None);
    }

    #[test]
    fn text_ids_ignore_case_and_padding() {
        assert_eq!(Ids::Text.canonical(" \"Café Été\" ").as_deref(), Some("café été"));
        assert_eq!(Ids::Text.canonical("007").as_deref(), Some("007"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_canonical_form_of_an_integer_is_its_parsed_value(raw in "[+-]?0{0,4}[0-9]{1,30}") {
            let padded = format!(" {raw} ");
            prop_assert_eq!(Ids::Integer.canonical(&padded).unwrap(), raw.parse::<i128>().unwrap().to_string());
        }

        #[test]
        fn a_canonical_text_id_stays_as_it_is(raw in "\\PC{0,12}") {
            if let Some(id) = Ids::Text.canonical(&raw) {
                prop_assert_eq!(Ids::Text.canonical(&id), Some(id.clone()));
            }
        }
    }
}
