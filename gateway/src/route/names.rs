//! What a route's settings accept as a method, a header's name or a wildcard pattern.

use http::{HeaderName, Method};

pub(super) fn is_method(text: &str) -> bool {
    text.parse::<Method>().is_ok() && text == text.to_ascii_uppercase()
}

/// HTTP allows `*` in a name, but here it would be meant as a wildcard.
pub(super) fn is_one_header(text: &str) -> bool {
    text.parse::<HeaderName>().is_ok() && !text.contains('*')
}

/// A `*` is a wildcard only at the start or the end of a pattern.
pub(super) fn has_inner_star(pattern: &str) -> bool {
    pattern.trim_matches('*').contains('*')
}
