//! Extractors and validators for a request's JSON body, query string and path. Every error names the field.

use std::{fmt::Display, ops::RangeInclusive};

use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
};
use http::{header, request::Parts};
use serde::{Deserializer, de::DeserializeOwned};

use crate::{
    db::Id,
    error::{Error, Result},
};

const MAX_JSON: usize = 64 * 1024;
/// The largest body of any route.
pub(crate) const MAX_UPLOAD: usize = 4 << 20;

pub(crate) async fn read_body(body: Body, limit: usize) -> Result<Bytes> {
    to_bytes(body, limit).await.map_err(|_| Error::TooLarge(limit))
}

/// A body that is a JSON object. An empty one counts as `{}`.
pub(crate) struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        // CSRF protection: a form on another site can post text that parses as JSON, but the browser labels the request
        // `cross-site`, and a form cannot send the JSON content type.
        if request.headers().get("sec-fetch-site").is_some_and(|site| site == "cross-site") && !is_json(&request) {
            return Err(Error::invalid("Content-Type", "a request from another site must say application/json"));
        }
        let body = read_body(request.into_body(), MAX_JSON).await?;
        let text = match body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii_start() {
            [] => b"{}",
            text @ [b'{', ..] => text,
            _ => return Err(Error::invalid("body", "must be one JSON object")),
        };
        let mut json = serde_json::Deserializer::from_slice(text);
        let value = deserialize("body", &mut json)?;
        json.end().map_err(|error| Error::invalid("body", error))?;
        Ok(Self(value))
    }
}

fn is_json(request: &Request) -> bool {
    request.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
}

/// A query string. A parameter with an empty value counts as absent.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let has_value = |pair: &&str| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty());
        let given = parts.uri.query().unwrap_or_default().split('&').filter(has_value).collect::<Vec<_>>().join("&");
        // People type a phone number's plus as it is. Read as a space, it would leave another country's number.
        let given = given.replace("phone=+", "phone=%2B");
        deserialize("query", serde_urlencoded::Deserializer::new(form_urlencoded::parse(given.as_bytes()))).map(Self)
    }
}

/// Like [`Query`], but an empty value is refused. For a search, in which ignoring it would find other people's records.
pub(crate) struct ExactQuery<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for ExactQuery<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let mut pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        if let Some((name, _)) = pairs.find(|(_, value)| value.is_empty()) {
            return Err(Error::invalid(&name, "is empty: give a value, or leave it out"));
        }
        Query::from_request_parts(parts, state).await.map(|Query(query)| Self(query))
    }
}

/// An error names the field at fault, or `source` if it concerns no single field.
fn deserialize<'de, T: DeserializeOwned>(source: &str, input: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(input).map_err(|error| match error.path().to_string().as_str() {
        "." | "?" => Error::invalid(source, error.inner()),
        field => Error::invalid(field, error.inner()),
    })
}

/// The first parameter of the route's path, as an id.
pub(crate) struct PathId(pub Id);

impl<S: Send + Sync> FromRequestParts<S> for PathId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let all =
            RawPathParams::from_request_parts(parts, state).await.map_err(|error| Error::invalid("path", error))?;
        let (name, text) = all.iter().next().ok_or_else(|| Error::internal("the route has no parameter"))?;
        text.parse().map(Self).map_err(|cause| Error::invalid(name, cause))
    }
}

pub(crate) fn require<T>(field: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(field, "is required"))
}

pub(crate) fn is_http_url(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// Checks a text's length in characters, as MySQL counts it. A lower bound above 0 also refuses blank text.
pub(crate) fn check_text(field: &str, text: &str, length: RangeInclusive<usize>) -> Result<()> {
    if *length.start() > 0 && text.trim().is_empty() {
        return Err(Error::invalid(field, "must not be blank"));
    }
    if !length.contains(&text.chars().count()) {
        return Err(Error::invalid(field, format!("must be {} to {} characters long", length.start(), length.end())));
    }
    if text.contains('\0') { Err(Error::invalid(field, "must not hold a NUL character")) } else { Ok(()) }
}

pub(crate) fn check_range<T: PartialOrd + Display>(field: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::invalid(field, format!("must be from {} to {}", range.start(), range.end())))
}
