//! How the admin API says no: a status, and `{"error": "why"}`.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::app::proxy::PurgeRequestError;

pub(super) struct Refusal {
    status: StatusCode,
    cause: String,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into() }
    }
}

impl From<PurgeRequestError> for Refusal {
    fn from(failure: PurgeRequestError) -> Self {
        let status = match failure {
            PurgeRequestError::Invalid(_) => StatusCode::BAD_REQUEST,
            PurgeRequestError::UnknownGuard(_) => StatusCode::NOT_FOUND,
            PurgeRequestError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, failure.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer realm=\"levee\"")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.status, advice, Json(serde_json::json!({ "error": self.cause }))).into_response()
    }
}
