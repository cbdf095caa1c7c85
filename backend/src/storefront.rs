//! Serves the storefront's files from inside the binary.

use anyhow::Context;
use axum::{Router, routing::get};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};
use rust_embed::Embed;

use crate::web::CacheableResponse;

#[derive(Embed)]
#[folder = "storefront"]
struct Files;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Only a minute, so that an upgrade becomes visible soon. After that, browsers and gateways revalidate.
const CACHE_CONTROL: &str = "public, max-age=60, stale-if-error=86400";

/// The page at `/`, and every other file under `/assets/`.
pub(crate) fn routes() -> anyhow::Result<Router> {
    Files::iter().try_fold(Router::new(), |router, name| {
        let body = Bytes::from(Files::get(&name).context("a storefront file is missing")?.data.into_owned());
        let content_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => return Ok(router),
        };
        let headers = HeaderMap::from_iter([
            (header::CONTENT_TYPE, HeaderValue::from_static(content_type)),
            (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY)),
            (header::CACHE_CONTROL, HeaderValue::from_static(CACHE_CONTROL)),
            (header::ETAG, CacheableResponse::etag(&body)?),
        ]);
        let path = if name == "index.html" { "/".to_owned() } else { format!("/assets/{name}") };
        Ok(router.route(&path, get((headers, body))))
    })
}
