//! Path normalisation. Routing sees only the normalised path, so a client cannot bypass a route by encoding the path
//! differently.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Decodes percent-escapes, merges slashes, and resolves `.` and `..`.
pub fn normalise(raw: &str) -> Cow<'_, str> {
    let needs_normalising = |pair: &[u8]| matches!(pair, [_, b'%'] | [b'/', b'/' | b'.']);
    if raw.starts_with('/') && !raw.as_bytes().windows(2).any(needs_normalising) {
        return Cow::Borrowed(raw);
    }
    let decoded = percent_decode_str(raw).decode_utf8_lossy();
    let mut path = String::with_capacity(decoded.len());
    for segment in decoded.split('/') {
        match segment {
            "" | "." => {}
            ".." => path.truncate(path.rfind('/').unwrap_or(0)),
            _ => path.extend(["/", segment]),
        }
    }
    if path.is_empty() || matches!(decoded.rsplit('/').next(), Some("" | "." | "..")) {
        path.push('/');
    }
    Cow::Owned(path)
}

pub fn encode(path: &str) -> Cow<'_, str> {
    utf8_percent_encode(path, ESCAPED).into()
}

/// What follows `prefix` in a normalised path.
pub fn after<'a>(path: &'a str, prefix: &str) -> &'a str {
    path.strip_prefix(prefix).filter(|rest| !rest.is_empty()).unwrap_or("/")
}

/// Removes `prefix` from the raw path, keeping the encoding that the client used. If that encoding hides the prefix, as
/// in `//api/a`, the result is built from the normalised `path` instead.
pub fn strip<'a>(raw: &'a str, path: &'a str, prefix: &str) -> Cow<'a, str> {
    if prefix.is_empty() {
        return Cow::Borrowed(raw);
    }
    let rest = after(path, prefix);
    match raw.strip_prefix(prefix) {
        Some(sent) if sent.starts_with('/') && normalise(sent) == rest => Cow::Borrowed(sent),
        _ => encode(rest),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn equivalent_paths_normalise_to_the_same_path() {
        for raw in ["/api/metrics", "//api///metrics", "/api/./x/../metrics", "/%61pi%2Fmetrics", "/../api/%2e/metrics"]
        {
            assert_eq!(normalise(raw), "/api/metrics", "{raw}");
        }
        assert_eq!(normalise("/a/b/.."), "/a/");
        assert_eq!(normalise("/.."), "/");
        assert_eq!(normalise("/.well-known/%252e"), "/.well-known/%2e");
    }

    #[test]
    fn stripping_a_prefix_keeps_the_raw_encoding_where_it_can() {
        for (raw, sent) in
            [("/api/a%2Fb//c", "/a%2Fb//c"), ("/api", "/"), ("//api/a b", "/a%20b"), ("/api/../api/a", "/a")]
        {
            assert_eq!(strip(raw, &normalise(raw), "/api"), sent, "{raw}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_origin_gets_the_path_that_was_routed(raw in "(/(api|a|\\.|\\.\\.|%2e%2E|%2f|%25|%61pi|)){1,7}") {
            let path = normalise(&raw);
            prop_assert!(!path.contains("//") && !path.split('/').any(|segment| segment == ".." || segment == "."));
            if path.starts_with("/api/") {
                let sent = strip(&raw, &path, "/api");
                prop_assert_eq!(normalise(&sent), after(&path, "/api"));
            }
        }
    }
}
