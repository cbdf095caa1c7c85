//! The patterns that routes use for names, such as `wordpress_logged_in_*` and `*_session`.

/// Whether `name` matches one of the patterns. A pattern is an exact name, except that a `*` at its start or its end
/// stands for any text.
pub fn matches_any(name: &[u8], patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| matches(name, pattern, <[u8]>::eq))
}

/// Like [`matches_any`] for one pattern, with `is_same` to compare two texts of the same length.
pub(crate) fn matches(name: &[u8], pattern: &str, is_same: impl Fn(&[u8], &[u8]) -> bool) -> bool {
    let (after_star, is_open_at_start) = pattern.strip_prefix('*').map_or((pattern, false), |rest| (rest, true));
    let (text, is_open_at_end) = after_star.strip_suffix('*').map_or((after_star, false), |rest| (rest, true));
    let Some(spare) = name.len().checked_sub(text.len()) else { return false };
    let (first, last) = (if is_open_at_end { 0 } else { spare }, if is_open_at_start { spare } else { 0 });
    (first..=last).any(|start| is_same(&name[start..][..text.len()], text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_may_stand_at_either_end() {
        let names = ["", "a", "ab", "ba", "bab", "a*b"];
        for (pattern, expected) in [
            ("a", &["a"][..]),
            ("a*", &["a", "ab", "a*b"]),
            ("*a", &["a", "ba"]),
            ("*a*", &names[1..]),
            ("*", &names),
            ("a*b", &["a*b"]),
        ] {
            let matching = names.into_iter().filter(|name| matches_any(name.as_bytes(), &[pattern.into()]));
            assert_eq!(Vec::from_iter(matching), expected, "{pattern}");
        }
    }
}
