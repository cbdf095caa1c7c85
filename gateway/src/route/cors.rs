//! A route's `cors`: which other sites' scripts may read its responses (the Fetch standard, "CORS protocol").

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderName;
use serde::Deserialize;

use super::names;
use crate::app::http::{PreparedResponse, Request, ResponseHead, fields, pages};

/// The origin's own are removed, because a stored one could name another site than the one that asks.
pub(super) const REPLACED: [&str; 3] =
    ["access-control-allow-origin", "access-control-allow-credentials", "access-control-expose-headers"];

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CorsConfig {
    /// Each is `https://app.example`, `https://*.example` or `*`.
    origins: Vec<String>,
    methods: Vec<String>,
    /// The request headers that a script may set. `*` allows any.
    headers: Vec<String>,
    expose_headers: Vec<String>,
    /// Whether a request may carry cookies.
    credentials: bool,
    /// How long a browser keeps the answer to a preflight.
    #[serde(with = "humantime_serde")]
    max_age: Duration,
}

impl Default for CorsConfig {
    fn default() -> Self {
        Self {
            origins: Vec::new(),
            methods: ["GET", "HEAD", "POST"].map(String::from).into(),
            headers: vec!["Content-Type".into()],
            expose_headers: Vec::new(),
            credentials: false,
            max_age: Duration::from_secs(600),
        }
    }
}

/// `Some` if the request is a preflight.
pub(super) fn announced_method<'a>(request: &Request<'a>) -> Option<&'a [u8]> {
    request
        .header("access-control-request-method")
        .filter(|_| request.method == "OPTIONS" && request.header("origin").is_some())
}

impl CorsConfig {
    pub(super) fn validate(&self) -> Result<(), String> {
        let is_origin = |origin: &str| {
            let (scheme, host) = origin.split_once("://").unwrap_or_default();
            let is_of_host = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-._:[]".contains(&byte);
            let host = host.strip_prefix("*.").unwrap_or(host);
            let has_default_port =
                matches!((scheme, host.rsplit(':').next()), ("http", Some("80")) | ("https", Some("443")));
            !scheme.is_empty() && !host.is_empty() && host.bytes().all(is_of_host) && !has_default_port
        };
        if self.origins.is_empty() {
            return Err("origins: name at least one, such as \"https://app.example\"".into());
        }
        if let Some(origin) = self.origins.iter().find(|origin| *origin != "*" && !is_origin(origin)) {
            return Err(format!(
                "origins: no browser sends {origin:?}. Write \"https://app.example\": in lower case, without a final slash or \
                 a default port"
            ));
        }
        if self.credentials && self.allows_any() {
            return Err(
                "credentials with the origin \"*\" would let every site act for your users: list the origins".into()
            );
        }
        if let Some(method) = self.methods.iter().find(|method| !names::is_method(method) || method.contains('*')) {
            return Err(format!("methods: {method:?} is not a method in capitals"));
        }
        match self.headers.iter().chain(&self.expose_headers).find(|name| name.parse::<HeaderName>().is_err()) {
            Some(name) => Err(format!("{name:?} is not the name of one header")),
            None => Ok(()),
        }
    }

    fn allows_any(&self) -> bool {
        self.origins.iter().any(|origin| origin == "*")
    }

    /// The request's `Origin`, if it is listed.
    fn listed_origin<'a>(&self, request: &Request<'a>) -> Option<&'a [u8]> {
        let origin = request.header("origin")?;
        let matches = |listed: &String| match listed.split_once('*') {
            Some((scheme, domain)) => origin
                .strip_prefix(scheme.as_bytes())
                .and_then(|host| host.strip_suffix(domain.as_bytes()))
                .is_some_and(|labels| labels.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(byte))),
            None => listed.as_bytes() == origin,
        };
        self.origins.iter().any(matches).then_some(origin)
    }

    /// Appends the lines for any response of the route.
    pub(crate) fn write_headers(&self, request: &Request<'_>, out: &mut Vec<u8>) {
        let allowed = if self.allows_any() {
            b"*"
        } else {
            fields::write(out, "Vary", b"Origin");
            let Some(origin) = self.listed_origin(request) else { return };
            origin
        };
        fields::write(out, "Access-Control-Allow-Origin", allowed);
        if self.credentials {
            fields::write(out, "Access-Control-Allow-Credentials", b"true");
        }
        if !self.expose_headers.is_empty() {
            fields::write(out, "Access-Control-Expose-Headers", self.expose_headers.join(", ").as_bytes());
        }
    }

    /// The answer, if the request is a preflight.
    pub(crate) fn preflight(&self, request: &Request<'_>) -> Option<Arc<PreparedResponse>> {
        let method = announced_method(request)?;
        let asked: Vec<_> = request
            .lines("access-control-request-headers")
            .flat_map(fields::members)
            .map(String::from_utf8_lossy)
            .collect();
        let is_allowed = |name: &str| fields::is_one_of(name, &self.headers) || fields::is_one_of("*", &self.headers);
        let refusal = if !self.allows_any() && self.listed_origin(request).is_none() {
            "That Origin is not in the route's cors.origins."
        } else if !self.methods.iter().any(|listed| listed.as_bytes() == method) {
            "That method is not in the route's cors.methods."
        } else if !asked.iter().all(|name| is_allowed(name)) {
            "One of those headers is not in the route's cors.headers."
        } else {
            let (methods, headers, max_age) =
                (self.methods.join(", "), asked.join(", "), self.max_age.as_secs().to_string());
            let lines = [
                ("Access-Control-Allow-Methods", methods.as_str()),
                ("Access-Control-Max-Age", &max_age),
                ("Access-Control-Allow-Headers", &headers),
            ];
            let lines = &lines[..lines.len() - usize::from(asked.is_empty())];
            return Some(PreparedResponse::new(&ResponseHead::new(204, lines), Bytes::new()).into());
        };
        Some(pages::text(403, refusal))
    }
}
