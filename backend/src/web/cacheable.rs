//! Answers that are the same for everybody, with the headers that let a gateway keep them.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use super::Answer;
use crate::error::{Error, Result};

/// How long a gateway may keep an answer, and how long after that it may still serve it.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime {
    pub fresh: Duration,
    pub while_revalidating: Duration,
    pub on_error: Duration,
}

/// A public answer with its headers, ready to be kept in a local cache. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Public {
    answer: Answer,
    headers: Arc<[(HeaderName, HeaderValue); 4]>,
}

impl Public {
    pub fn new(answer: impl Into<Answer>, groups: &[impl AsRef<str>], lifetime: Lifetime) -> Result<Self> {
        let answer = answer.into();
        let control = format!(
            "public, max-age={}, stale-while-revalidate={}, stale-if-error={}",
            lifetime.fresh.as_secs(),
            lifetime.while_revalidating.as_secs(),
            lifetime.on_error.as_secs()
        );
        let headers = [
            (header::ETAG, Self::etag(answer.body())?),
            (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
            (HeaderName::from_static("levee-cache-control"), control.try_into().map_err(Error::internal)?),
            (HeaderName::from_static("cache-groups"), Self::group_list(groups)?),
        ];
        Ok(Self { answer, headers: Arc::new(headers) })
    }

    pub fn etag(body: &[u8]) -> Result<HeaderValue> {
        format!("\"{:.24}\"", blake3::hash(body).to_hex().as_str()).try_into().map_err(Error::internal)
    }

    /// Group names as RFC 9875 lists them: `"shop-1", "shops"`.
    pub fn group_list(groups: &[impl AsRef<str>]) -> Result<HeaderValue> {
        let quoted: Vec<_> = groups.iter().map(|group| format!("\"{}\"", group.as_ref())).collect();
        quoted.join(", ").try_into().map_err(Error::internal)
    }
}

impl IntoResponse for Public {
    fn into_response(self) -> Response {
        let mut response = self.answer.into_response();
        response.headers_mut().extend(self.headers.iter().cloned());
        response
    }
}

/// Turns a response into a 304 if `If-None-Match` names its `ETag`, by weak comparison (RFC 9110, 13.1.2).
pub fn revalidate(if_none_match: &HeaderValue, response: &mut Response) {
    if response.status() == StatusCode::OK && names_etag(if_none_match, response.headers()) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        *response.body_mut() = Body::empty();
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
}

fn names_etag(if_none_match: &HeaderValue, headers: &HeaderMap) -> bool {
    let Some(etag) = headers.get(header::ETAG) else { return false };
    let mut tags = if_none_match.to_str().unwrap_or_default().split(',').map(str::trim);
    tags.any(|tag| tag == "*" || tag.strip_prefix("W/").unwrap_or(tag) == etag)
}
