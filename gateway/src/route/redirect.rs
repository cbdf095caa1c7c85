//! A route that redirects.

use serde::Deserialize;

use super::path;
use super::pattern::{ParameterPosition, Pattern};
use crate::app::http::{PreparedResponse, Request, ResponseHead};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedirectConfig {
    /// May hold `{host}`, `{target}` (path and query), `{query}` (with its `?`) and the route's path parameters.
    pub to: String,
    #[serde(default = "found")]
    pub status: u16,
}

fn found() -> u16 {
    302
}

#[derive(Clone)]
pub struct Redirect {
    status: u16,
    pieces: Vec<Piece>,
}

#[derive(Clone)]
enum Piece {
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
        let (mut pieces, mut rest) = (Vec::new(), config.to.as_str());
        while let Some((text, opened)) = rest.split_once('{') {
            let (name, after) = opened.split_once('}').ok_or("a `{` is never closed")?;
            let piece = match name {
                "host" => Piece::Host,
                "target" => Piece::Target,
                "query" => Piece::Query,
                _ => Piece::Parameter(pattern.place(name.trim_start_matches('*'))?),
            };
            pieces.extend([Piece::Text(text.into()), piece]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(Self { status: config.status, pieces })
    }

    pub(crate) fn prepare(&self, request: &Request<'_>, path: &str) -> PreparedResponse {
        let mut location = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => location.push_str(text),
                Piece::Host => location.push_str(request.host_name()),
                Piece::Target => location.push_str(request.target),
                Piece::Query => location.push_str(&request.target[request.path().len()..]),
                Piece::Parameter(place) => location.push_str(&path::encode(place.value(path))),
            }
        }
        PreparedResponse::new(&ResponseHead::new(self.status, &[("Location", &location)]), bytes::Bytes::new())
    }
}
