//! A route's `rewrite`: the target that the origin gets in place of the client's.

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

    /// `normalised` is the request's path, and `query` follows that of the template.
    ///
    /// A parameter is percent-encoded, so that it cannot end the path or add to the query.
    pub(crate) fn apply(&self, normalised: &str, query: Option<&str>) -> String {
        let mut target = String::new();
        for (text, parameter) in &self.parts {
            target.extend([text, &*path::encode(parameter.value(normalised))]);
        }
        target += &self.end;
        if let Some(query) = query.filter(|query| !query.is_empty()) {
            target.extend([if target.contains('?') { "&" } else { "?" }, query]);
        }
        target
    }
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
            let target = rewrite.apply(&format!("/old/p-{id}.html"), Some("c=2"));
            let pairs: Vec<_> = form_urlencoded::parse(target.strip_prefix("/item?").unwrap().as_bytes()).collect();
            prop_assert_eq!(pairs, [("id", &*id), ("b", "1"), ("c", "2")].map(|(name, value)| (name.into(), value.into())));
        }
    }
}
