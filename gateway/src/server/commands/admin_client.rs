//! Calls a running gateway's admin API.

use std::time::Duration;

use anyhow::{anyhow, bail};
use http::StatusCode;
use http::header::AUTHORIZATION;
use levee_shared::AdminToken;
use reqwest::Url;
use serde_json::Value;

use crate::app::http::client;

/// Longer than the admin API itself lets a request take.
const TIMEOUT: Duration = Duration::from_secs(70);

/// Reads `--admin`.
pub(super) fn base_url(admin: &str) -> Result<Url, String> {
    let scheme = if admin.contains("://") { "" } else { "http://" };
    client::parse_url(&format!("{scheme}{}/", admin.trim_end_matches('/')))
        .map_err(|_| "expected an address such as 127.0.0.1:8090".into())
}

/// Posts `body` to `route`, and returns the response.
///
/// That must have the key `expected`: if `--admin` points at a website, its catch-all page may also return 200.
pub(super) async fn post(base: &Url, route: &str, body: &Value, expected: &str) -> anyhow::Result<Value> {
    let admin = base.origin().ascii_serialization();
    let client = client::builder(base.scheme() == "https").timeout(TIMEOUT).build()?;
    let mut request = client.post(base.join(route)?).json(body);
    if let Some(token) = AdminToken::from_env()? {
        request = request.header(AUTHORIZATION, token.header_value());
    }
    let response = request.send().await.map_err(|error| {
        anyhow!("no answer from {admin}: {}; is that a running gateway's admin listener?", client::cause(error))
    })?;

    let status = response.status();
    let body = response.json::<Value>().await.unwrap_or_default();
    match (status, body["error"].as_str()) {
        (StatusCode::OK, _) if !body[expected].is_null() => Ok(body),
        (StatusCode::UNAUTHORIZED, _) => bail!("{admin} answered {status}; set LEVEE_ADMIN_TOKEN to its admin token"),
        (_, Some(cause)) => bail!("/{route} failed with {status}: {cause}"),
        _ => bail!("{admin} answered {status}, and not as an admin listener does; check --admin"),
    }
}
