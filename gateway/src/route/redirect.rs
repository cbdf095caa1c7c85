//! A route that redirects.

use serde::Deserialize;

use super::path;
use super::pattern::{ParameterPosition, Pattern};
use crate::app::http::{PreparedResponse, Request, ResponseHead};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedirectConfig {
    /// The template for `Location`. It may contain `{host}`, `{target}` (path and query), `{query}` (with its `?`) and
    /// the route's path parameters.
    pub to: String,
    #[serde(default = "default_status")]
    pub status: u16,
}

fn default_status() -> u16 {
    302
}

#[derive(Clone)]
pub struct Redirect {
    status: u16,
    template: Vec<TemplatePart>,
}

#[derive(Clone)]
enum TemplatePart {
    Text(String),
    Host,
    Target,
    Query,
    Parameter(ParameterPosition),
}

impl Redirect {
    pub fn new(config: &RedirectConfig, pattern: &Pattern) -> Result<Self, String> {
        if !matches!(config.status, 301 | 302 | 303 | 307 | 308) {
            return Err(format!("status {} is not 301, 302, 303, 307 or 308", config.status));
        }
        if config.to.is_empty() || !config.to.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("{:?} is not a URL: percent-encode spaces and letters outside ASCII", config.to));
        }
        let (mut template, mut rest) = (Vec::new(), config.to.as_str());
        while let Some((text, opened)) = rest.split_once('{') {
            let (name, after) = opened.split_once('}').ok_or("a `{` is never closed")?;
            let part = match name {
                "host" => TemplatePart::Host,
                "target" => TemplatePart::Target,
                "query" => TemplatePart::Query,
                _ => TemplatePart::Parameter(pattern.position_of(name.trim_start_matches('*'))?),
            };
            template.extend([TemplatePart::Text(text.into()), part]);
            rest = after;
        }
        template.push(TemplatePart::Text(rest.into()));
        Ok(Self { status: config.status, template })
    }

    pub(crate) fn prepare(&self, request: &Request<'_>, path: &str) -> PreparedResponse {
        let mut location = String::new();
        for part in &self.template {
            match part {
                TemplatePart::Text(text) => location.push_str(text),
                TemplatePart::Host => location.push_str(request.host_name()),
                TemplatePart::Target => location.push_str(request.target),
                TemplatePart::Query => location.push_str(&request.target[request.path().len()..]),
                TemplatePart::Parameter(position) => location.push_str(&path::encode(position.value(path))),
            }
        }
        PreparedResponse::new(&ResponseHead::new(self.status, &[("Location", &location)]), bytes::Bytes::new())
    }
}
