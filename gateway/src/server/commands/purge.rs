//! `levee purge`: sends a purge to one node, which applies it to the whole fleet.

use std::time::Duration;

use anyhow::{anyhow, bail};
use http::StatusCode;
use http::header::AUTHORIZATION;
use levee_shared::AdminToken;
use reqwest::Url;
use serde_json::{Value, json};

use crate::app::http::client;

const TIMEOUT: Duration = Duration::from_secs(30);

/// Purge entries from every tier of every node
#[derive(Debug, clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true).multiple(true),
    after_help = "The admin token is read from LEVEE_ADMIN_TOKEN.

Examples:
  levee purge --url 'http://shop.test/api/shop/1'
  levee purge --group shop-1 --group shop-2
  levee purge --admin 10.0.0.5:8090 --all"
)]
pub struct Args {
    /// The admin listener of any gateway in the fleet
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8090", value_parser = purge_url)]
    admin: Url,
    /// A URL as clients ask for it, with all its variants
    #[arg(long = "url", value_name = "URL", group = "what")]
    urls: Vec<String>,
    /// A group that the origin named in Cache-Groups
    #[arg(long = "group", value_name = "NAME", group = "what")]
    groups: Vec<String>,
    /// Everything
    #[arg(long, group = "what")]
    all: bool,
}

fn purge_url(admin: &str) -> Result<Url, String> {
    let scheme = if admin.contains("://") { "" } else { "http://" };
    client::parse_url(&format!("{scheme}{}/purge", admin.trim_end_matches('/')))
        .map_err(|_| "expected an address such as 127.0.0.1:8090".into())
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let admin = args.admin.origin().ascii_serialization();
    let client = client::builder(args.admin.scheme() == "https").timeout(TIMEOUT).build()?;
    let mut request =
        client.post(args.admin).json(&json!({ "urls": args.urls, "groups": args.groups, "all": args.all }));
    if let Some(token) = AdminToken::from_env()? {
        request = request.header(AUTHORIZATION, token.header_value());
    }
    let response = request.send().await.map_err(|error| {
        anyhow!("no answer from {admin}: {}; is that a running gateway's admin listener?", client::cause(error))
    })?;

    let status = response.status();
    let body = response.json::<Value>().await.unwrap_or_default();
    match (status, body["error"].as_str()) {
        // Check the body too: if `--admin` points at a website, its catch-all page may also return 200.
        (StatusCode::OK, _) if body["purged"].is_object() => {}
        (StatusCode::UNAUTHORIZED, _) => bail!("{admin} answered {status}; set LEVEE_ADMIN_TOKEN to its admin token"),
        (_, Some(cause)) => bail!("the purge failed with {status}: {cause}"),
        _ => bail!("{admin} answered {status}, and not as an admin listener does; check --admin"),
    }

    let pluralize =
        |count: usize, noun| (count > 0).then(|| format!("{count} {noun}{}", if count > 1 { "s" } else { "" }));
    let parts: Vec<_> =
        [pluralize(args.urls.len(), "URL"), pluralize(args.groups.len(), "group")].into_iter().flatten().collect();
    println!("Purged {}.", if args.all { "everything".into() } else { parts.join(" and ") });
    Ok(())
}
