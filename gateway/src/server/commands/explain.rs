//! `levee explain`: asks one node how it would route and cache a request.

use std::io::{self, Write};

use reqwest::Url;
use serde_json::{Value, json};

use super::admin_client;

/// Say how a GET is routed and cached, or why it is not cached
#[derive(Debug, clap::Args)]
#[command(after_help = "The admin token is read from LEVEE_ADMIN_TOKEN.

Examples:
  levee explain https://shop.test/a?b=1
  levee explain https://shop.test/ -H 'Accept-Language: fr' --cookie '_ga=1; lang=fr'
  levee explain https://shop.test/new --fetch")]
pub(crate) struct Args {
    /// The URL as clients ask for it
    url: String,
    /// A request header; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// One cookie or several; may be repeated
    #[arg(short = 'b', long = "cookie", value_name = "NAME=VALUE")]
    cookies: Vec<String>,
    /// If there is no fresh entry, send the request to the origin and judge its response, without storing it
    #[arg(long)]
    fetch: bool,
    /// Print the admin API's JSON
    #[arg(long)]
    json: bool,
    /// The admin listener of the gateway to ask
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8090", value_parser = admin_client::base_url)]
    admin: Url,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let cookies = args.cookies.iter().map(|cookies| format!("Cookie: {cookies}"));
    let headers: Vec<_> = args.headers.iter().cloned().chain(cookies).collect();
    let question = json!({ "url": args.url, "headers": headers, "fetch": args.fetch });
    let diagnosis = admin_client::post(&args.admin, "explain", &question, "route").await?;
    let mut out = io::stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{diagnosis:#}")?);
    }
    for (label, fact) in facts(&diagnosis).into_iter().filter(|(_, fact)| !fact.is_empty()) {
        // Clients and the origin chose some of this text, so it must not control the terminal.
        writeln!(out, "{label:<10}{}", fact.replace(char::is_control, " "))?;
    }
    Ok(())
}

fn facts(diagnosis: &Value) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("Route", text(&diagnosis["route"])),
        ("Upstream", text(&diagnosis["upstream"])),
        ("Key", text(&diagnosis["key"])),
        ("Removed", text(&diagnosis["removed_cookies"])),
    ];
    let list = |name: &str| diagnosis[name].as_array().into_iter().flatten();
    facts.extend(list("entries").map(|entry| {
        let preposition = if entry["tier"] == "disk" { "on" } else { "in" };
        ("Entry", format!("{preposition} {}, {}", text(&entry["tier"]), state(entry)))
    }));
    facts.push(("Groups", text(&diagnosis["entries"][0]["groups"])));
    facts.push(("Vary", text(&diagnosis["entries"][0]["vary"])));
    facts.extend(list("variants").map(|variant| {
        let selectors = Some(text(&variant["selected_by"])).filter(|selectors| !selectors.is_empty());
        let mark = if variant["is_selected"] == true { " (this request's)" } else { "" };
        ("Variant", format!("[{}]{mark} {}", selectors.as_deref().unwrap_or("no key cookie"), state(variant)))
    }));
    if let Some(guard) = diagnosis.get("guard").filter(|guard| !guard.is_null()) {
        facts.push((
            "Guard",
            format!("{}: id {}, {}", text(&guard["name"]), text(&guard["id"]), text(&guard["verdict"])),
        ));
    }
    facts.extend([("Reason", text(&diagnosis["reason"])), ("Advice", text(&diagnosis["advice"]))]);
    facts
}

fn state(entry: &Value) -> String {
    let [status, bytes, age, ttl] = ["status", "bytes", "age", "ttl"].map(|name| &entry[name]);
    format!("{}: status {status}, {bytes} bytes, age {age} s, ttl {ttl} s", text(&entry["state"]))
}

/// A string as it is, a list of strings with commas, and nothing for anything else.
fn text(value: &Value) -> String {
    match value {
        Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(", "),
        other => other.as_str().unwrap_or_default().into(),
    }
}
