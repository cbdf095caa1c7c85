//! The audit log: one line for each administrator's write, whether it succeeded or not.

use std::fmt::Display;

use axum::response::Response;
use serde_json::Value;

use super::REPLAYED;
use crate::error::Refusal;

/// How much of a request's body the line has, in characters.
const MAX_LOGGED: usize = 1000;

pub(super) struct AuditLine {
    client: String,
    path: String,
    body: String,
}

impl AuditLine {
    pub(super) fn new(client: impl Display, path: String, body: &[u8]) -> Self {
        Self { client: client.to_string(), path, body: loggable(body) }
    }

    /// Logs the write with its outcome, and passes the response on.
    pub(super) fn write(self, response: Response) -> Response {
        let Self { client, path, body } = self;
        let (status, refused) = (response.status().as_u16(), response.extensions().get::<Refusal>().map(|it| it.code));
        let replayed = response.headers().contains_key(REPLAYED).then_some(true);
        tracing::info!(target: "audit", %client, path, status, refused, replayed, %body, "admin write");
        response
    }
}

/// The body as one line of JSON. An order's code is worth money, and a payment page's URL may hold a key.
fn loggable(body: &[u8]) -> String {
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(body) else { return format!("({} bytes)", body.len()) };
    for secret in ["code", "payUrl"] {
        fields.entry(secret).and_modify(|value| *value = "***".into());
    }
    Value::Object(fields).to_string().chars().take(MAX_LOGGED).collect()
}
