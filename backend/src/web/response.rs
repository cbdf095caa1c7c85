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

const INTERNAL: Refusal = Refusal::new("internal", "Something went wrong on our side.", "服务器异常");

/// A status and a serialized envelope. Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct ApiResponse {
    status: StatusCode,
    body: Bytes,
    /// Set if the body is a refusal in Chinese, which `language` may then replace.
    refusal: Option<Refusal>,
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
        let body = serde_json::to_value(data)
            .and_then(|data| serde_json::to_vec(&Success { success: true, data: without_nulls(data) }));
        match body {
            Ok(body) => Self::success(body.into()),
            Err(error) => Error::internal(error).into(),
        }
    }

    pub(crate) fn failure(status: StatusCode, code: &str, message: &str) -> Self {
        let body = format!(r#"{{"success":false,"errorMsg":{},"errorCode":{}}}"#, json!(message), json!(code));
        Self { status, body: body.into(), refusal: None }
    }

    pub(crate) fn refusal(status: StatusCode, refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::failure(status, refusal.code, refusal.chinese) }
    }

    /// A success whose envelope is serialized already.
    pub(crate) fn success(body: Bytes) -> Self {
        Self { status: StatusCode::OK, body, refusal: None }
    }

    /// Adds a field to the envelope, beside `success`.
    pub(crate) fn with(self, name: &str, value: impl Serialize) -> Self {
        let field = format!(",{}:{}}}", json!(name), json!(value));
        Self { body: [&self.body[..self.body.len() - 1], field.as_bytes()].concat().into(), ..self }
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.body
    }
}

pub(crate) fn without_nulls(mut value: Value) -> Value {
    drop_nulls(&mut value);
    value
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
        Self::refusal(StatusCode::OK, refusal)
    }
}

impl From<Error> for ApiResponse {
    fn from(error: Error) -> Self {
        match &error {
            Error::Refused(refusal) => Self::from(*refusal),
            Error::Invalid(message) => Self::failure(StatusCode::BAD_REQUEST, "bad_request", message),
            Error::Unauthorized(message) => Self::failure(StatusCode::UNAUTHORIZED, "unauthorized", message),
            Error::Rejected(status, refusal) => Self::refusal(*status, *refusal),
            Error::TooLarge(_) => Self::failure(StatusCode::PAYLOAD_TOO_LARGE, "too_large", &error.to_string()),
            Error::Unavailable { what, .. } => {
                tracing::warn!("{error}");
                let message = format!("{what} is unavailable; try again shortly");
                Self::failure(StatusCode::SERVICE_UNAVAILABLE, "unavailable", &message)
            }
            Error::UnreadableRow(_) | Error::Internal(_) => {
                tracing::error!("{error}");
                Self::refusal(StatusCode::INTERNAL_SERVER_ERROR, INTERNAL)
            }
        }
    }
}

impl IntoResponse for ApiResponse {
    fn into_response(self) -> Response {
        let mut response = Response::new(Body::from(self.body));
        *response.status_mut() = self.status;
        if let Some(refusal) = self.refusal {
            response.extensions_mut().insert(refusal);
        }
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        match self.status {
            StatusCode::UNAUTHORIZED => headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => headers.insert(header::RETRY_AFTER, HeaderValue::from(1)),
            StatusCode::TOO_MANY_REQUESTS => headers.insert(header::RETRY_AFTER, HeaderValue::from(60)),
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
