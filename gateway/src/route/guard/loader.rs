//! Downloads a guard's ids: at start, after a gap in the purge log, and periodically.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{StatusCode, Version};
use levee_shared::AdminToken;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::Guard;
use super::filter_builder::FilterBuilder;
use super::id_set::Filter;
use crate::app::http::client;

const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// The limit for a whole download. It stops a source that keeps sending and never finishes.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub(super) async fn keep_loaded(guard: Arc<Guard>, token: Option<AdminToken>) {
    loop {
        tokio::select! {
            biased;
            () = guard.invalidated.notified() => {}
            () = rebuild_periodically(&guard, token.as_ref()) => {}
        }
    }
}

/// Returns only if the guard was invalidated during a download.
async fn rebuild_periodically(guard: &Guard, token: Option<&AdminToken>) {
    let mut backoff = MIN_BACKOFF;
    loop {
        let download_id = guard.id_set.write().begin_download();
        let delay = match download(guard, token).await {
            Ok(filter) => {
                let (ids, is_first) = (filter.ids, guard.id_set.read().filter().is_none());
                if !guard.id_set.write().install(download_id, filter) {
                    return;
                }
                if guard.error.lock().take().is_some() || is_first {
                    tracing::info!(guard = guard.name, ids, "guard loaded");
                }
                backoff = MIN_BACKOFF;
                // Jitter, so that nodes which started together do not all download at once.
                guard.config.rebuild_every.mul_f64(rand::random_range(0.9..1.0))
            }
            Err(error) => {
                record_failure(guard, format!("{error:#}"));
                let delay = backoff.min(guard.config.rebuild_every);
                backoff = MAX_BACKOFF.min(backoff * 2);
                delay
            }
        };
        guard.ready.store(true, Ordering::Release);
        tokio::select! {
            () = sleep(delay) => {}
            () = guard.rebuild_early.notified() => {}
        }
    }
}

/// Counts a failed download, and logs it unless the error is the same as last time.
fn record_failure(guard: &Guard, error: String) {
    guard.failed_downloads.fetch_add(1, Ordering::Relaxed);
    if guard.error.lock().replace(error.clone()).as_ref() != Some(&error) {
        let has_filter = guard.id_set.read().filter().is_some();
        let meanwhile = if has_filter { "keeping the last list" } else { "letting every id through" };
        tracing::warn!(guard = guard.name, "cannot load the guard's ids, {meanwhile} until a retry works: {error}");
    }
}

async fn download(guard: &Guard, token: Option<&AdminToken>) -> anyhow::Result<Filter> {
    let config = &guard.config;
    let source = client::parse_url(&config.source).map_err(anyhow::Error::msg)?;
    let client = client::builder(source.scheme() == "https").read_timeout(config.timeout).timeout(DOWNLOAD_TIMEOUT);
    let mut request = client.build()?.get(source);
    if config.send_admin_token {
        let token = token.context("send_admin_token is on, but LEVEE_ADMIN_TOKEN is not set")?;
        request = request.header(AUTHORIZATION, token.header_value());
    }
    let mut response =
        request.send().await.map_err(|error| anyhow!("the source did not answer: {}", client::cause(error)))?;
    check_head(&response)?;

    let truncated = |error| anyhow!("the list was cut short: {}", client::cause(error));
    let mut builder = FilterBuilder::new(config.ids, config.max_ids, guard.hasher.clone());
    while let Some(chunk) = response.chunk().await.map_err(truncated)? {
        builder = spawn_blocking(move || builder.feed(&chunk).map(|()| builder)).await??;
    }
    let false_positive_rate = config.false_positive_rate;
    let filter = spawn_blocking(move || builder.into_filter(false_positive_rate)).await??;
    let had_ids = guard.id_set.read().filter().is_some_and(|last| last.ids > 0);
    ensure!(filter.ids > 0 || !had_ids, "the list is suddenly empty, which is what a failed export leaves");
    Ok(filter)
}

/// Rejects a response that may not be a complete list of ids.
fn check_head(response: &reqwest::Response) -> anyhow::Result<()> {
    let headers = response.headers();
    ensure!(response.status() == StatusCode::OK, "the source answered {}", response.status());
    ensure!(
        response.version() >= Version::HTTP_2
            || headers.contains_key(CONTENT_LENGTH)
            || headers.contains_key(TRANSFER_ENCODING),
        "the source sent neither Content-Length nor chunks, so a list that was cut short would look whole"
    );
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if ["html", "json", "xml"].iter().any(|format| content_type.contains(format)) {
        bail!("the source sent {content_type:?}; it has to send text/plain, one id a line");
    }
    Ok(())
}
