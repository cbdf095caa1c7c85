//! The JSON body of a request to the admin API, and its limits.

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use serde::de::DeserializeOwned;

use super::error::ApiError;

pub(super) const MAX_BODY: usize = 1 << 20;
pub(super) const MAX_ITEMS: usize = 10_000;

/// Parses the body as JSON regardless of `Content-Type`, because `curl -d` labels it as a form.
pub(super) fn parse<T: DeserializeOwned>(body: Result<Bytes, BytesRejection>) -> Result<T, ApiError> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        status => ApiError::new(status, rejection.body_text()),
    })?;
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    // serde would also fill a struct from an array, by position.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "the body must be a JSON object"));
    }
    serde_json::from_slice(body)
        .map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, format!("malformed body: {error}")))
}

pub(super) fn too_large() -> ApiError {
    let cause = format!("one request may hold {MAX_ITEMS} items and {} MiB; send several", MAX_BODY >> 20);
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
}
