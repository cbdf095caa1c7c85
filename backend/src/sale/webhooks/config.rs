//! The `[webhooks.NAME]` tables of the configuration.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde::Deserialize;

use crate::web::is_http_url;

const MAX_WEBHOOKS: usize = 16;

#[derive(Default, Deserialize)]
pub(crate) struct Webhooks(pub(super) BTreeMap<String, WebhookConfig>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WebhookConfig {
    pub url: String,
    /// `whsec_` and the key in Base64.
    secret: String,
}

impl WebhookConfig {
    pub(super) fn key(&self) -> Result<hmac::Key, &'static str> {
        let bytes =
            BASE64_STANDARD.decode(self.secret.strip_prefix("whsec_").unwrap_or(&self.secret)).unwrap_or_default();
        let wrong = "must be whsec_ and 24 to 64 bytes in Base64: try `echo whsec_$(openssl rand -base64 32)`";
        (24..=64).contains(&bytes.len()).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes)).ok_or(wrong)
    }
}

impl Webhooks {
    /// Returns the first invalid setting, as its dotted key and the reason.
    pub(crate) fn validate(&self) -> Result<(), (String, String)> {
        for (index, (name, webhook)) in self.0.iter().enumerate() {
            let at = |key: &str, cause: &str| (format!("webhooks.{name}.{key}"), cause.to_owned());
            let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte);
            if !(1..=64).contains(&name.len()) || !name.bytes().all(is_plain) {
                return Err(at("url", "a webhook's name has up to 64 small letters, digits, _ and -"));
            }
            if index >= MAX_WEBHOOKS {
                return Err(at("url", &format!("there may be {MAX_WEBHOOKS} webhooks")));
            }
            if !is_http_url(&webhook.url) {
                return Err(at("url", "must be an http:// or https:// URL"));
            }
            webhook.key().map_err(|cause| at("secret", cause))?;
        }
        Ok(())
    }
}
