//! Asks the authority when it wants a certificate renewed (RFC 9773), as it does before it revokes one.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use bytes::Bytes;
use instant_acme::{CertificateIdentifier, RenewalInfo};
use rustls::pki_types::CertificateDer;
use serde::Deserialize;

use super::http_client::Client;
use crate::app::cache;

pub(super) const USUAL_INTERVAL: Duration = Duration::from_secs(6 * 3600);
/// The bounds on the interval that the authority asks for (RFC 9773 §4.3.2).
const INTERVALS: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(24 * 3600)];

pub(super) struct Advice {
    pub window: Range<SystemTime>,
    pub ask_again_in: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Directory {
    renewal_info: Option<String>,
}

/// `None` if the authority gives no such advice. This needs no account, which a node that never orders does not have.
pub(super) async fn ask(client: &Client, directory: &str, leaf: &CertificateDer<'_>) -> anyhow::Result<Option<Advice>> {
    let Directory { renewal_info: Some(base) } = serde_json::from_slice(get(client, directory).await?.body())? else {
        return Ok(None);
    };
    let id = CertificateIdentifier::try_from(leaf).ok().context("the certificate does not name its issuer's key")?;
    let response = get(client, &format!("{}/{id}", base.trim_end_matches('/'))).await?;
    let window = serde_json::from_slice::<RenewalInfo>(response.body())?.suggested_window;
    ensure!(window.start < window.end, "the window ends before it starts");
    let interval = response.headers().get("retry-after").and_then(|value| cache::seconds(value.as_bytes()));
    let ask_again_in = interval.unwrap_or(USUAL_INTERVAL).clamp(INTERVALS[0], INTERVALS[1]);
    Ok(Some(Advice { window: window.start.into()..window.end.into(), ask_again_in }))
}

async fn get(client: &Client, url: &str) -> anyhow::Result<http::Response<Bytes>> {
    let response = client.send(http::Request::get(url).body(Bytes::new())?).await?;
    ensure!(response.status().is_success(), "the authority answered {}", response.status());
    Ok(response)
}
