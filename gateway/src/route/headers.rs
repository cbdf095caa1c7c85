//! A route's `request_headers` and `response_headers`, with `+` before a name and variables in a value.

use std::collections::BTreeMap;

use crate::app::http::{HeaderOverrides, Request, fields};

const CLIENT_IP: &str = "{client_ip}";
const REQUEST_ID: &str = "{request_id}";
/// Any other text in braces stays text, as in a JSON value.
const VARIABLES: [&str; 4] = [CLIENT_IP, REQUEST_ID, "{host}", "{scheme}"];

/// The headers whose value is worked out for each request.
#[derive(Default)]
pub(crate) struct VariableHeaders(Vec<(String, String)>);

/// The header's name, and whether it is added to those of that name instead of replacing them.
pub(crate) fn split_name(configured: &str) -> (&str, bool) {
    configured.strip_prefix('+').map_or((configured, false), |name| (name, true))
}

pub(super) fn has_variable(value: &str) -> bool {
    VARIABLES.iter().any(|variable| value.contains(variable))
}

/// The names of the headers that differ between clients who ask for the same URL.
pub(super) fn per_client(headers: &BTreeMap<String, String>) -> Vec<String> {
    let found = headers.iter().filter(|(_, value)| value.contains(CLIENT_IP) || value.contains(REQUEST_ID));
    found.map(|(name, _)| split_name(name).0.to_owned()).collect()
}

/// All that `response_headers` removes, and what it adds without a variable.
pub(super) fn overrides(headers: &BTreeMap<String, String>) -> HeaderOverrides {
    let mut overrides = HeaderOverrides::default();
    for (name, value) in headers {
        let (name, is_added) = split_name(name);
        overrides.names.extend((!is_added).then(|| name.to_owned()));
        if !value.is_empty() && !has_variable(value) {
            fields::write(&mut overrides.lines, name, value.as_bytes());
        }
    }
    overrides
}

impl VariableHeaders {
    pub(crate) fn of(headers: &BTreeMap<String, String>) -> Self {
        let found = headers.iter().filter(|(_, value)| has_variable(value));
        Self(found.map(|(name, value)| (split_name(name).0.to_owned(), value.clone())).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn expand(&self, request: &Request<'_>, request_id: &str) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(move |(name, value)| (name.as_str(), expand(value, request, request_id)))
    }
}

/// In one pass, so that a variable's own value is never read as another variable.
fn expand(mut rest: &str, request: &Request<'_>, request_id: &str) -> String {
    let mut text = String::new();
    while let Some(brace) = rest.find('{') {
        let token = VARIABLES.into_iter().find(|variable| rest[brace..].starts_with(variable)).unwrap_or("{");
        text += &rest[..brace];
        match token {
            CLIENT_IP => text += &request.client.to_string(),
            REQUEST_ID => text += request_id,
            "{host}" => text += &request.host_name().to_ascii_lowercase(),
            "{scheme}" => text += request.scheme,
            _ => text += token,
        }
        rest = &rest[brace + token.len()..];
    }
    text + rest
}
