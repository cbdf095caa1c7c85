//! An error response of the admin API: a status, and `{"error": "why"}`.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::app::proxy::PurgeRequestError;

pub(super) struct ApiError {
    status: StatusCode,
    cause: String,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into() }
    }
}

impl From<PurgeRequestError> for ApiError {
    fn from(failure: PurgeRequestError) -> Self {
        let status = match failure {
            PurgeRequestError::Invalid(_) => StatusCode::BAD_REQUEST,
            PurgeRequestError::UnknownGuard(_) => StatusCode::NOT_FOUND,
            PurgeRequestError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, failure.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let headers = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer realm=\"levee\"")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.status, headers, Json(serde_json::json!({ "error": self.cause }))).into_response()
    }
}
