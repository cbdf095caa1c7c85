//! Serves the storefront and the console from inside the binary.

use std::{collections::HashMap, sync::Arc};

use anyhow::Context;
use axum::{
    extract::{Path, State, rejection::PathRejection},
    response::{IntoResponse, Redirect, Response},
};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use rust_embed::{Embed, RustEmbed};

use crate::web::{ApiResponse, CacheableResponse, Routes, routes};

#[derive(Embed)]
#[folder = "storefront"]
struct Storefront;

#[derive(Embed)]
#[folder = "console"]
struct Console;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Only a minute, so that an upgrade becomes visible soon. A gateway then refreshes in the background, so that a backend
/// which hangs delays nobody.
const STOREFRONT_CACHING: [(&str, &str); 2] = [
    ("cache-control", "public, max-age=60, stale-if-error=86400"),
    ("levee-cache-control", "public, max-age=60, stale-while-revalidate=86400, stale-if-error=86400"),
];

struct Files(HashMap<String, (HeaderMap, Bytes)>);

impl Files {
    fn of<Folder: RustEmbed>(caching: &[(&'static str, &'static str)]) -> anyhow::Result<Arc<Self>> {
        let mut files = HashMap::new();
        for name in Folder::iter() {
            let body = Bytes::from(Folder::get(&name).context("an embedded file is missing")?.data.into_owned());
            let content_type = match name.rsplit('.').next() {
                Some("html") => "text/html; charset=utf-8",
                Some("css") => "text/css; charset=utf-8",
                Some("js") => "text/javascript; charset=utf-8",
                Some("svg") => "image/svg+xml",
                _ => continue,
            };
            let fixed = [("content-type", content_type), ("content-security-policy", POLICY)];
            let headers = (fixed.iter().chain(caching))
                .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)))
                .chain([(header::ETAG, CacheableResponse::etag(&body)?)]);
            files.insert(name.into_owned(), (headers.collect(), body));
        }
        Ok(Arc::new(Self(files)))
    }

    fn respond(&self, name: &str) -> Response {
        let missing = || ApiResponse::failure(StatusCode::NOT_FOUND, "not_found", "there is no such file");
        self.0.get(name).cloned().ok_or_else(missing).into_response()
    }
}

pub(crate) fn routes() -> anyhow::Result<Routes> {
    let storefront = routes![Files::of::<Storefront>(&STOREFRONT_CACHING)? => storefront, asset];
    Ok(storefront.merge(routes![Files::of::<Console>(&[])? => to_console, console, console_file]))
}

#[utoipa::path(
    get, path = "/", summary = "The storefront",
    responses((status = 200, description = "Its page", content_type = "text/html")),
)]
async fn storefront(State(files): State<Arc<Files>>) -> Response {
    files.respond("index.html")
}

#[utoipa::path(
    get, path = "/assets/{*file}", summary = "A file of the storefront",
    responses((status = 200, description = "The file", content_type = "*/*")),
)]
async fn asset(State(files): State<Arc<Files>>, name: Result<Path<String>, PathRejection>) -> Response {
    files.respond(name.as_deref().map_or("", String::as_str))
}

/// The page names its files and the API by relative URLs, which need the final slash.
#[utoipa::path(
    get, path = "/internal/console", summary = "Leads to the console",
    responses((status = 200, description = "Its page, after a redirect", content_type = "text/html")),
)]
async fn to_console() -> Redirect {
    Redirect::to("console/")
}

#[utoipa::path(
    get, path = "/internal/console/", summary = "The console",
    responses((status = 200, description = "Its page, which asks for the admin token", content_type = "text/html")),
)]
async fn console(State(files): State<Arc<Files>>) -> Response {
    files.respond("index.html")
}

#[utoipa::path(
    get, path = "/internal/console/{file}", summary = "A file of the console",
    responses((status = 200, description = "The file", content_type = "*/*")),
)]
async fn console_file(files: State<Arc<Files>>, name: Result<Path<String>, PathRejection>) -> Response {
    asset(files, name).await
}
