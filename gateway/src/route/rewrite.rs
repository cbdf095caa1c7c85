//! A route's `rewrite`: the target that the origin gets in place of the client's.

use percent_encoding::percent_decode_str;

use super::auth::spelling;
use super::path;
use super::pattern::{ParameterPosition, Pattern};

pub(crate) struct Rewrite {
    /// Each parameter, with the text before it.
    parts: Vec<(String, ParameterPosition)>,
    end: String,
}

impl Rewrite {
    pub(super) fn new(template: &str, pattern: &Pattern) -> Result<Self, String> {
        if !template.starts_with('/') || !template.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#') {
            return Err(format!(
                "{template:?} is not a path such as /new/{{id}}: percent-encode spaces and letters outside ASCII"
            ));
        }
        let (mut parts, mut rest) = (Vec::new(), template);
        while let Some((text, opened)) = rest.split_once('{') {
            let (name, after) = opened.split_once('}').ok_or("a `{` is never closed")?;
            parts.push((text.to_owned(), pattern.position_of(name.trim_start_matches('*'))?));
            rest = after;
        }
        Ok(Self { parts, end: rest.to_owned() })
    }

    /// `target` is the request's path and query, and `normalised` its path.
    pub(crate) fn apply(&self, target: &str, normalised: &str) -> String {
        let (raw, query) = target.split_once('?').unwrap_or((target, ""));
        let mut rewritten = String::new();
        for (text, parameter) in &self.parts {
            rewritten += text;
            let (as_sent, value) = (parameter.value(raw), parameter.value(normalised));
            // In a path the client's spelling stays, since `a%2Fb` is not `a/b` to every origin. Otherwise the value is
            // percent-encoded, so that it can neither leave its folder nor add to the query.
            let is_kept = !rewritten.contains('?')
                && !as_sent.contains([';', '\\'])
                && !spelling::climbs(as_sent)
                && percent_decode_str(as_sent).eq(value.bytes());
            rewritten += &if is_kept { as_sent.into() } else { path::encode(value) };
        }
        rewritten += &self.end;
        // Most origins take the last of two values, which would not be the one that guards and limits have seen.
        let own: Vec<_> =
            rewritten.split_once('?').iter().flat_map(|(_, own)| own.split('&')).map(name_in_php).collect();
        // Older parsers also split at `;`.
        let is_own = |pair: &&str| pair.split(';').any(|part| own.contains(&name_in_php(part)));
        for pair in query.split('&').filter(|pair| !pair.is_empty() && !is_own(pair)) {
            rewritten.extend([if rewritten.contains('?') { "&" } else { "?" }, pair]);
        }
        rewritten
    }

    /// Whether some request could be rewritten to a target with this normalised path.
    pub(super) fn may_produce(&self, normalised: &str) -> bool {
        let start = self.parts.first().map_or(&self.end, |(text, _)| text);
        normalised.starts_with(&*path::normalise(start.split('?').next().unwrap_or_default()))
    }
}

/// The name in `name=value`, in the loosest way that an origin reads it: `+a.b[]` is `a_b`.
fn name_in_php(pair: &str) -> String {
    let name = form_urlencoded::parse(pair.as_bytes()).next().map(|(name, _)| name).unwrap_or_default();
    name.trim_start().split(['[', '\0']).next().unwrap_or_default().replace(['.', ' '], "_")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_parameter_reaches_the_origin_as_one_value(id in "[\\x00-\\x2e0-~é]{1,12}") {
            let rewrite = Rewrite::new("/item?id={id}&b=1", &Pattern::parse("/old/p-{id}.html").unwrap()).unwrap();
            let target = rewrite.apply(&format!("/old/p-{}.html?c=2&i%64=3", path::encode(&id)), &format!("/old/p-{id}.html"));
            let pairs: Vec<_> = form_urlencoded::parse(target.strip_prefix("/item?").unwrap().as_bytes()).collect();
            prop_assert_eq!(pairs, [("id", &*id), ("b", "1"), ("c", "2")].map(|(name, value)| (name.into(), value.into())));
        }
    }
}
