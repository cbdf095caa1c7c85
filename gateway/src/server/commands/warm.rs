//! `levee warm`: fills the cache by requesting a list of URLs.

mod list;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use futures::StreamExt;
use http::{HeaderMap, HeaderName, HeaderValue};
use humantime_serde::re::humantime;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Client, Url};

use crate::app::http::client;

/// The most failures that are printed. Further ones are only counted.
const MAX_PRINTED_FAILURES: u64 = 20;

/// Fill the cache from a list of URLs
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  levee warm urls.txt
  levee warm paths.txt --base http://10.0.0.5:8080 --header 'Host: shop.test'")]
pub struct Args {
    /// One URL or path a line; blank lines and lines that start with # are skipped
    file: PathBuf,
    /// The gateway that is asked for lines that are only a path
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8080", value_parser = client::parse_url)]
    base: Url,
    /// A header for every request, such as 'Accept-Language: zh'
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = parse_header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// How many requests run at once
    #[arg(long, short, value_name = "N", default_value = "8")]
    concurrency: NonZeroUsize,
    /// How long one URL may take
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

fn parse_header(line: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    line.split_once(':')
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)))
        .ok_or("expected a header such as 'Host: shop.test'")
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Outcome {
    Stored,
    AlreadyCached,
    NotCacheable,
    RefusedByGuard,
    Failed,
}

impl Outcome {
    fn label(self) -> &'static str {
        match self {
            Outcome::Stored => "stored",
            Outcome::AlreadyCached => "already cached",
            Outcome::NotCacheable => "not cacheable",
            Outcome::RefusedByGuard => "refused by a guard",
            Outcome::Failed => "failed",
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let urls = list::read(&args.file, &args.base)?;
    let total = urls.len() as u64;
    let client = client::builder(urls.iter().any(|url| url.scheme() == "https"))
        .default_headers(args.headers.into_iter().collect())
        .timeout(args.timeout)
        .build()?;
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} URLs, {eta} left")?;
    let progress = ProgressBar::new(total).with_style(style);

    let mut counts = BTreeMap::<Outcome, u64>::new();
    let mut results = futures::stream::iter(urls)
        .map(async |url| (warm(&client, url.clone()).await, url))
        .buffer_unordered(args.concurrency.get());
    while let Some((result, mut url)) = results.next().await {
        let count = counts.entry(*result.as_ref().unwrap_or(&Outcome::Failed)).or_default();
        *count += 1;
        if let Err(cause) = result
            && *count <= MAX_PRINTED_FAILURES
        {
            let _ = url.set_password(None);
            progress.suspend(|| eprintln!("{url}: {cause}"));
        }
        progress.inc(1);
    }
    progress.finish_and_clear();

    let summary: Vec<_> = counts.iter().map(|(outcome, count)| format!("{count} {}", outcome.label())).collect();
    let plural = if total == 1 { "" } else { "s" };
    println!("{total} URL{plural} in {:.1} s: {}", progress.elapsed().as_secs_f64(), summary.join(", "));
    let failed = counts.get(&Outcome::Failed).unwrap_or(&0);
    ensure!(*failed == 0, "{failed} of {total} could not be warmed");
    Ok(())
}

async fn warm(client: &Client, url: Url) -> Result<Outcome, String> {
    let mut response = client.get(url).send().await.map_err(client::cause)?;
    while response.chunk().await.map_err(client::cause)?.is_some() {}
    match outcome(response.headers()) {
        Some(Outcome::RefusedByGuard) => Ok(Outcome::RefusedByGuard),
        _ if response.status().as_u16() >= 400 => Err(response.status().to_string()),
        Some(outcome) => Ok(outcome),
        None => Err("no Levee cache answered; is this the URL of the gateway, and of a route with an upstream?".into()),
    }
}

/// Reads Levee's member of `Cache-Status` (RFC 9211).
fn outcome(headers: &HeaderMap) -> Option<Outcome> {
    let lines = headers.get_all("cache-status").into_iter().filter_map(|line| line.to_str().ok());
    let mut members = lines.flat_map(|line| line.split(',')).map(|member| member.split(';').map(str::trim));
    let parameters: Vec<_> = members.rfind(|member| member.clone().next() == Some("levee"))?.collect();
    let has = |parameter| parameters.contains(&parameter);
    Some(if has("detail=bloom") {
        Outcome::RefusedByGuard
    } else if has("hit") {
        Outcome::AlreadyCached
    } else if has("stored") || has("collapsed") || has("fwd-status=304") {
        Outcome::Stored
    } else {
        Outcome::NotCacheable
    })
}
