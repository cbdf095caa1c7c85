//! The JSON envelope of every API response: `success`, then either `data` or `errorMsg` and `errorCode`.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Error, Refusal};

/// A status and a serialized envelope. Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct ApiResponse {
    status: StatusCode,
    body: Bytes,
}

#[derive(Serialize)]
struct Success {
    success: bool,
    #[serde(skip_serializing_if = "Value::is_null")]
    data: Value,
}

impl ApiResponse {
    /// A success. Null fields are left out at every depth, and so is `data` itself for `()` or `None`.
    pub(crate) fn data(data: impl Serialize) -> Self {
        let body = serde_json::to_value(data).and_then(|mut data| {
            drop_nulls(&mut data);
            serde_json::to_vec(&Success { success: true, data })
        });
        match body {
            Ok(body) => Self { status: StatusCode::OK, body: body.into() },
            Err(error) => Error::internal(error).into(),
        }
    }

    pub(crate) fn failure(status: StatusCode, code: &str, message: &str) -> Self {
        let body = format!(r#"{{"success":false,"errorMsg":{},"errorCode":{}}}"#, json!(message), json!(code));
        Self { status, body: body.into() }
    }

    pub(super) fn body(&self) -> &[u8] {
        &self.body
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl From<Refusal> for ApiResponse {
    fn from(refusal: Refusal) -> Self {
        Self::failure(StatusCode::OK, refusal.code, refusal.message)
    }
}

impl From<Error> for ApiResponse {
    fn from(error: Error) -> Self {
        match &error {
            Error::Refused(refusal) => Self::from(*refusal),
            Error::Invalid(message) => Self::failure(StatusCode::BAD_REQUEST, "bad_request", message),
            Error::Unauthorized(message) => Self::failure(StatusCode::UNAUTHORIZED, "unauthorized", message),
            Error::TooLarge(_) => Self::failure(StatusCode::PAYLOAD_TOO_LARGE, "too_large", &error.to_string()),
            Error::Unavailable { what, .. } => {
                tracing::warn!("{error}");
                let message = format!("{what} is unavailable; try again shortly");
                Self::failure(StatusCode::SERVICE_UNAVAILABLE, "unavailable", &message)
            }
            Error::UnreadableRow(_) | Error::Internal(_) => {
                tracing::error!("{error}");
                Self::failure(StatusCode::INTERNAL_SERVER_ERROR, "internal", "服务器异常")
            }
        }
    }
}

impl IntoResponse for ApiResponse {
    fn into_response(self) -> Response {
        let mut response = Response::new(Body::from(self.body));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        match self.status {
            StatusCode::UNAUTHORIZED => headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => headers.insert(header::RETRY_AFTER, HeaderValue::from(1)),
            _ => None,
        };
        response
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        ApiResponse::from(self).into_response()
    }
}
