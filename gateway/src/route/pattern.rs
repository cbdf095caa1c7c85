//! A route's `path` pattern, such as `/shop/{id}`, `/old/{id}.html` or `/static/{*rest}`.

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Literal(String),
    Parameter(String),
    /// A parameter with text before it, after it or both.
    Affixed {
        prefix: String,
        name: String,
        suffix: String,
    },
    /// `{*name}`: a catch-all for the rest of the path.
    Rest(String),
}

pub struct Pattern(pub Vec<Segment>);

/// Which segment of a matched path holds a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParameterPosition {
    index: usize,
    is_catch_all: bool,
    /// The lengths of the text before and after it in that segment.
    margins: (usize, usize),
}

impl Pattern {
    pub fn parse(path: &str) -> Result<Self, String> {
        let Some(rest) = path.strip_prefix('/') else { return Err(format!("{path:?} must start with a slash")) };
        if super::path::normalise(path) != path || path.contains(['?', '#']) {
            return Err(format!("{path:?} could never match: leave out queries, percent-escapes, `//`, `.` and `..`"));
        }
        let count = rest.split('/').count();
        let segment = |(index, text): (usize, &str)| {
            let is_plain = |text: &str| !text.contains(['{', '}', '*']);
            let parts = text.split_once('{').and_then(|(prefix, rest)| Some((prefix, rest.split_once('}')?)));
            match parts {
                None if is_plain(text) => Ok(Segment::Literal(text.into())),
                Some(("", (name, ""))) if is_name(name) => Ok(Segment::Parameter(name.into())),
                Some(("", (name, ""))) if name.strip_prefix('*').is_some_and(is_name) && index + 1 == count => {
                    Ok(Segment::Rest(name[1..].into()))
                }
                Some((prefix, (name, suffix))) if is_name(name) && is_plain(prefix) && is_plain(suffix) => {
                    Ok(Segment::Affixed { prefix: prefix.into(), name: name.into(), suffix: suffix.into() })
                }
                _ => Err(format!("{text:?} must be plain text, text with one `{{name}}`, or `{{*name}}` at the end")),
            }
        };
        rest.split('/').enumerate().map(segment).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn position_of(&self, parameter: &str) -> Result<ParameterPosition, String> {
        let position = self.0.iter().enumerate().find_map(|(index, segment)| {
            let whole = ParameterPosition { index, is_catch_all: false, margins: (0, 0) };
            match segment {
                Segment::Parameter(name) if name == parameter => Some(whole),
                Segment::Rest(name) if name == parameter => Some(ParameterPosition { is_catch_all: true, ..whole }),
                Segment::Affixed { prefix, name, suffix } if name == parameter => {
                    Some(ParameterPosition { margins: (prefix.len(), suffix.len()), ..whole })
                }
                _ => None,
            }
        });
        position.ok_or_else(|| format!("the route's path has no parameter {{{parameter}}}"))
    }

    /// Whether every path that matches starts with these whole segments.
    pub fn starts_with(&self, prefix: &str) -> bool {
        Self::parse(prefix).is_ok_and(|Self(prefix)| {
            self.0.starts_with(&prefix) && prefix.iter().all(|segment| matches!(segment, Segment::Literal(_)))
        })
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

impl ParameterPosition {
    /// The parameter's value in a normalised path.
    pub fn value(self, path: &str) -> &str {
        let pieces = self.index + if self.is_catch_all { 2 } else { 3 };
        let segment = path.splitn(pieces, '/').nth(self.index + 1).unwrap_or_default();
        segment.get(self.margins.0..segment.len().saturating_sub(self.margins.1)).unwrap_or_default()
    }
}
