//! Responses that are the same for every client, with the headers that let a gateway cache them.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use super::ApiResponse;
use crate::error::{Error, Result};

/// How long a gateway may cache a response, and how long after that it may serve it stale.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Freshness {
    pub max_age: Duration,
    pub stale_while_revalidate: Duration,
    pub stale_if_error: Duration,
}

/// A response with its caching headers, ready to be stored in a local cache. Cheap to clone.
///
/// Gateways get the freshness in `Levee-Cache-Control`. Browsers get `no-cache`, because a purge cannot reach them.
#[derive(Clone, Debug)]
pub(crate) struct CacheableResponse {
    response: ApiResponse,
    headers: Arc<[(HeaderName, HeaderValue); 4]>,
}

impl CacheableResponse {
    pub(crate) fn new(
        response: impl Into<ApiResponse>,
        groups: &[impl AsRef<str>],
        freshness: Freshness,
    ) -> Result<Self> {
        let response = response.into();
        let control = format!(
            "public, max-age={}, stale-while-revalidate={}, stale-if-error={}",
            freshness.max_age.as_secs(),
            freshness.stale_while_revalidate.as_secs(),
            freshness.stale_if_error.as_secs()
        );
        let headers = [
            (header::ETAG, Self::etag(response.body())?),
            (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
            (HeaderName::from_static("levee-cache-control"), control.try_into().map_err(Error::internal)?),
            (HeaderName::from_static("cache-groups"), Self::group_list(groups)?),
        ];
        Ok(Self { response, headers: Arc::new(headers) })
    }

    pub(crate) fn etag(body: &[u8]) -> Result<HeaderValue> {
        format!("\"{:.24}\"", blake3::hash(body).to_hex().as_str()).try_into().map_err(Error::internal)
    }

    /// Formats group names as an RFC 9875 list: `"shop-1", "shops"`.
    pub(crate) fn group_list(groups: &[impl AsRef<str>]) -> Result<HeaderValue> {
        let quoted: Vec<_> = groups.iter().map(|group| format!("\"{}\"", group.as_ref())).collect();
        quoted.join(", ").try_into().map_err(Error::internal)
    }
}

impl IntoResponse for CacheableResponse {
    fn into_response(self) -> Response {
        let mut response = self.response.into_response();
        response.headers_mut().extend(self.headers.iter().cloned());
        response
    }
}

/// Turns a response into a 304 if `If-None-Match` names its `ETag`, by weak comparison (RFC 9110, 13.1.2).
pub(crate) fn revalidate(if_none_match: &HeaderValue, response: &mut Response) {
    if response.status() == StatusCode::OK && matches_etag(if_none_match, response.headers()) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        *response.body_mut() = Body::empty();
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
}

fn matches_etag(if_none_match: &HeaderValue, headers: &HeaderMap) -> bool {
    let Some(etag) = headers.get(header::ETAG) else { return false };
    let mut tags = if_none_match.to_str().unwrap_or_default().split(',').map(str::trim);
    tags.any(|tag| tag == "*" || tag.strip_prefix("W/").unwrap_or(tag) == etag)
}
