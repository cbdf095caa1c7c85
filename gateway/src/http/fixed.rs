//! A response that is written out in the configuration.

use serde::Deserialize;

use super::head::ResponseHead;
use super::prepared::PreparedResponse;

/// A route's `respond`, or a guard's `refusal`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct FixedResponse {
    /// The status code.
    #[serde(default = "ok")]
    pub status: u16,
    /// The `Content-Type` of the body.
    #[serde(default = "plain_text")]
    pub content_type: String,
    /// The body.
    #[serde(default)]
    pub body: String,
}

fn ok() -> u16 {
    200
}

fn plain_text() -> String {
    "text/plain; charset=utf-8".into()
}

impl FixedResponse {
    pub(crate) fn prepare(&self) -> PreparedResponse {
        PreparedResponse::new(
            &ResponseHead::new(self.status, &[("Content-Type", &self.content_type)]),
            self.body.clone().into(),
        )
    }

    pub fn validate(&self) -> Result<(), String> {
        if !(200..=599).contains(&self.status) {
            return Err(format!("status {} is not between 200 and 599", self.status));
        }
        if matches!(self.status, 204 | 304) && !self.body.is_empty() {
            return Err(format!("status {} cannot have a body", self.status));
        }
        if http::HeaderValue::from_str(&self.content_type).is_err() {
            return Err(format!("content_type {:?} is not a valid header value", self.content_type));
        }
        Ok(())
    }
}
