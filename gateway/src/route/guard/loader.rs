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
use super::filter_builder::List;
use super::id_set::Filter;
use crate::app::http::client;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// Ends a download that never stalls and never finishes.
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(30 * 60);

pub(super) async fn keep_loaded(guard: Arc<Guard>, token: Option<AdminToken>) {
    loop {
        tokio::select! {
            biased;
            () = guard.reopened.notified() => {}
            () = rebuild_periodically(&guard, token.as_ref()) => {}
        }
    }
}

/// Returns when the guard was reopened during a download.
async fn rebuild_periodically(guard: &Guard, token: Option<&AdminToken>) {
    let mut retry = FIRST_RETRY;
    loop {
        let begun = guard.members.write().begin_download();
        let pause = match download(guard, token).await {
            Ok(filter) => {
                let (ids, is_first) = (filter.ids, guard.members.read().filter().is_none());
                if !guard.members.write().install(begun, filter) {
                    return;
                }
                if guard.error.lock().take().is_some() || is_first {
                    tracing::info!(guard = guard.name, ids, "guard loaded");
                }
                retry = FIRST_RETRY;
                // Nodes that started together drift apart, and do not all download at once.
                guard.config.rebuild_every.mul_f64(rand::random_range(0.9..1.0))
            }
            Err(error) => {
                report(guard, format!("{error:#}"));
                let pause = retry.min(guard.config.rebuild_every);
                retry = LONGEST_RETRY.min(retry * 2);
                pause
            }
        };
        guard.settled.store(true, Ordering::Release);
        tokio::select! {
            () = sleep(pause) => {}
            () = guard.crowded.notified() => {}
        }
    }
}

fn report(guard: &Guard, error: String) {
    guard.failed_downloads.fetch_add(1, Ordering::Relaxed);
    if guard.error.lock().replace(error.clone()).as_ref() != Some(&error) {
        let has_filter = guard.members.read().filter().is_some();
        let meanwhile = if has_filter { "keeping the last list" } else { "letting every id through" };
        tracing::warn!(guard = guard.name, "cannot load the guard's ids, {meanwhile} until a retry works: {error}");
    }
}

async fn download(guard: &Guard, token: Option<&AdminToken>) -> anyhow::Result<Filter> {
    let config = &guard.config;
    let source = client::parse_url(&config.source).map_err(anyhow::Error::msg)?;
    let client = client::builder(source.scheme() == "https").read_timeout(config.timeout).timeout(LONGEST_DOWNLOAD);
    let mut request = client.build()?.get(source);
    if config.send_admin_token {
        let token = token.context("send_admin_token is on, but LEVEE_ADMIN_TOKEN is not set")?;
        request = request.header(AUTHORIZATION, token.header_value());
    }
    let mut response =
        request.send().await.map_err(|error| anyhow!("the source did not answer: {}", client::cause(error)))?;
    check_head(&response)?;

    let cut_short = |error| anyhow!("the list was cut short: {}", client::cause(error));
    let mut list = List::new(config.ids, config.max_ids, guard.hasher.clone());
    while let Some(chunk) = response.chunk().await.map_err(cut_short)? {
        list = spawn_blocking(move || list.feed(&chunk).map(|()| list)).await??;
    }
    let false_positive_rate = config.false_positive_rate;
    let filter = spawn_blocking(move || list.into_filter(false_positive_rate)).await??;
    let had_ids = guard.members.read().filter().is_some_and(|last| last.ids > 0);
    ensure!(filter.ids > 0 || !had_ids, "the list is suddenly empty, which is what a failed export leaves");
    Ok(filter)
}

/// Refuses a response that may not be the whole list.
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
