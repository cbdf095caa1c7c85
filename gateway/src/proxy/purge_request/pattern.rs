//! Reads the regular expressions that applications send to Varnish, without a regular expression engine.
//!
//! Nearly all of them only list literal texts, with some way of saying where a text starts and ends.

/// The ways of saying "here a tag starts" and "here it ends". Levee matches whole tags in any case.
const STARTS: [&str; 6] = ["(^|,)", r"(^|\,)", "(,|^)", r"(^|\s)", r"\b", "^"];
const ENDS: [&str; 8] = ["(,|$)", r"(\,|$)", "($|,)", r"($|\,)", r"(\s|$)", r"($|\s)", r"\b", "$"];
const SPECIAL: [char; 14] = ['\\', '^', '$', '.', '|', '?', '*', '+', '(', ')', '[', ']', '{', '}'];
const MAX_NESTING: usize = 8;

/// The texts that a pattern lists. `None` if it may match anything else.
pub(super) fn literals(pattern: &str) -> Option<Vec<String>> {
    let mut found = Vec::new();
    alternatives(pattern, 0, &mut found)?.is_empty().then_some(found)
}

/// Reads `a|b|…`, and returns the rest of the pattern.
fn alternatives<'a>(mut rest: &'a str, nesting: usize, found: &mut Vec<String>) -> Option<&'a str> {
    let skip = |text: &'a str, marks: &[&str]| marks.iter().find_map(|mark| text.strip_prefix(mark)).unwrap_or(text);
    loop {
        let has_start = STARTS.iter().any(|mark| rest.starts_with(mark));
        rest = skip(rest, &STARTS);
        if let Some(inner) = rest.strip_prefix('(').filter(|_| nesting < MAX_NESTING) {
            rest = alternatives(skip(inner, &["?:"]), nesting + 1, found)?.strip_prefix(')')?;
        } else {
            // An empty alternative matches everything.
            let (text, after) = Some(literal(rest)).filter(|(text, _)| !text.trim().is_empty())?;
            found.push(text);
            rest = after;
        }
        // `^node:` is meant as a prefix of tags.
        if has_start && !ENDS.iter().any(|mark| rest.starts_with(mark)) {
            return None;
        }
        rest = skip(rest, &ENDS);
        match rest.strip_prefix('|') {
            Some(next) => rest = next,
            None => return Some(rest),
        }
    }
}

/// Splits off the literal text at the start of a pattern, with its escapes undone.
fn literal(pattern: &str) -> (String, &str) {
    let (mut text, mut letters) = (String::new(), pattern.chars());
    loop {
        let rest = letters.as_str();
        match letters.next() {
            // A backslash before a letter or digit makes a class or a reference, such as `\d`.
            Some('\\') => match letters.next().filter(|escaped| !escaped.is_ascii_alphanumeric()) {
                Some(escaped) => text.push(escaped),
                None => return (text, rest),
            },
            Some(letter) if !SPECIAL.contains(&letter) => text.push(letter),
            _ => return (text, rest),
        }
    }
}

/// A text with which every path that the pattern matches from its start begins.
pub(super) fn path_prefix(pattern: &str) -> String {
    let (mut text, rest) = literal(pattern);
    if rest.starts_with(['?', '*', '{']) {
        // These make the last letter optional.
        text.pop();
    }
    if text.starts_with('/') && !rest.contains('|') { text } else { "/".into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_applications_patterns_are_lists_of_literals() {
        for (pattern, expected) in [
            ("p-12|home", &["p-12", "home"][..]),
            ("((^|,)cat_p_1(,|$))|((^|,)cat_c_2(,|$))", &["cat_p_1", "cat_c_2"]),
            (r"(^|,)(a|b\-2)(,|$)", &["a", "b-2"]),
            (r"(/books/1|/books)($|\,)", &["/books/1", "/books"]),
            (r"((^|\,)\/books\/1($|\,))|(?:a\.b\|c)", &["/books/1", "a.b|c"]),
        ] {
            assert_eq!(literals(pattern).unwrap(), expected, "{pattern}");
        }
    }

    #[test]
    fn a_pattern_that_can_match_other_texts_is_no_list() {
        let nested = format!("{}a{}", "(".repeat(100), ")".repeat(100));
        for pattern in [
            ".*",
            "p-.",
            r"p-\d",
            "a+",
            "ab?",
            "[ab]",
            "a|",
            "|a",
            "()",
            "(a",
            "a)",
            "a(b|c)",
            "(a|b)c",
            "(?i)a",
            "a\\",
            "^a",
            "(^|,)(a|b)",
            &nested,
        ] {
            assert_eq!(literals(pattern), None, "{pattern}");
        }
    }

    #[test]
    fn a_path_prefix_ends_where_the_pattern_stops_being_literal() {
        for (pattern, prefix) in [
            ("/dir/.*", "/dir/"),
            ("/.*", "/"),
            ("/dir/?", "/dir"),
            ("/*", "/"),
            (r"/a\.b/c.", "/a.b/c"),
            ("/a/.*|/b/", "/"),
        ] {
            assert_eq!(path_prefix(pattern), prefix, "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn escaped_tags_come_back_whole(tags in prop::collection::vec("[!-~é]{1,12}", 1..6), form in 0..3usize) {
            let escape = |letter: char| if letter.is_alphanumeric() { letter.to_string() } else { format!("\\{letter}") };
            let escaped: Vec<String> = tags.iter().map(|tag| tag.chars().map(escape).collect()).collect();
            let pattern = [
                escaped.join("|"),
                format!("(^|,)({})(,|$)", escaped.join("|")),
                format!("((^|,){}(,|$))", escaped.join("(,|$))|((^|,)")),
            ];
            prop_assert_eq!(literals(&pattern[form]), Some(tags));
        }
    }
}
