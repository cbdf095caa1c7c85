//! Puts a refusal into the client's language. It is Chinese unless `Accept-Language` prefers English.

use axum::response::Response;
use http::{HeaderMap, HeaderValue, header};
use levee_shared::Language;

use super::ApiResponse;
use crate::error::Refusal;

pub(crate) fn language_of(request: &HeaderMap) -> Language {
    let accepted = request.get(header::ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok());
    accepted.and_then(Language::preferred).unwrap_or(Language::Chinese)
}

pub(crate) fn translate(response: &mut Response, language: Language) {
    let Some(&Refusal { code, english, .. }) = response.extensions().get() else { return };
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("Accept-Language"));
    if language == Language::English {
        *response.body_mut() = ApiResponse::failure(response.status(), code, english).body().to_vec().into();
        // Both describe the Chinese body.
        response.headers_mut().remove(header::CONTENT_LENGTH);
        response.headers_mut().remove(header::ETAG);
    }
}
