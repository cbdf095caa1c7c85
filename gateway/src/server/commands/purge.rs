//! `levee purge`: sends a purge to one node, which applies it to the whole fleet.

use reqwest::Url;
use serde_json::{Value, json};

use super::admin_client;

/// Purge entries from every tier of every node
#[derive(Debug, clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true).multiple(true),
    after_help = "The admin token is read from LEVEE_ADMIN_TOKEN.

Examples:
  levee purge --url 'http://shop.test/api/shop/1'
  levee purge --prefix 'https://shop.test/img/' --host blog.test
  levee purge --group shop-1 --group shop-2
  levee purge --admin 10.0.0.5:8090 --all"
)]
pub struct Args {
    /// The admin listener of any gateway in the fleet
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8090", value_parser = admin_client::base_url)]
    admin: Url,
    /// A URL as clients ask for it, with all its variants
    #[arg(long = "url", value_name = "URL", group = "what")]
    urls: Vec<String>,
    /// Every URL under a folder. A prefix that does not end in a slash stands for the folder in which it ends
    #[arg(long = "prefix", value_name = "URL", group = "what")]
    prefixes: Vec<String>,
    /// Every URL of a host
    #[arg(long = "host", value_name = "HOST", group = "what")]
    hosts: Vec<String>,
    /// A group that the origin named in Cache-Groups
    #[arg(long = "group", value_name = "NAME", group = "what")]
    groups: Vec<String>,
    /// Everything
    #[arg(long, group = "what")]
    all: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut body = json!({ "urls": args.urls, "groups": args.groups, "all": args.all });
    // Release 0.1 refuses these keys, even if they are empty.
    if args.prefixes.len() + args.hosts.len() > 0 {
        (body["prefixes"], body["hosts"]) = (args.prefixes.into(), args.hosts.into());
    }
    let response = admin_client::post(&args.admin, "purge", &body, "purged").await?;

    let pluralize =
        |count: usize, noun| (count > 0).then(|| format!("{count} {noun}{}", if count > 1 { "s" } else { "" }));
    let folders = response["purged"]["folders"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let parts = [pluralize(args.urls.len(), "URL"), pluralize(args.groups.len(), "group")].into_iter().flatten();
    let parts: Vec<_> = parts.chain(folders.map(|folder| format!("everything under {folder}"))).collect();
    println!("Purged {}.", if args.all { "everything".into() } else { parts.join(" and ") });
    if let Some(url) = args.urls.iter().find(|url| url.ends_with('*')) {
        println!("The * in {url} is no wildcard. To purge everything under a folder, use --prefix.");
    }
    Ok(())
}
