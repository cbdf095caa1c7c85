//! The list of URLs to warm.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use reqwest::Url;

use crate::app::http::client;

const MAX_BYTES: u64 = 256 << 20;

/// Reads the file's URLs in order, without duplicates. One bad line rejects the whole file, before any request is sent.
pub(super) fn read(path: &Path, base: &Url) -> anyhow::Result<Vec<Url>> {
    let name = path.display();
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_BYTES + 1)));
    let text = text.with_context(|| format!("cannot read {name}"))?;
    ensure!(text.len() as u64 <= MAX_BYTES, "{name} is larger than {} MiB; split it", MAX_BYTES >> 20);

    let (mut urls, mut seen) = (Vec::new(), HashSet::new());
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}'));
        if line.is_empty() || line.starts_with('#') || !seen.insert(line) {
            continue;
        }
        let excerpt = || line.chars().take(80).collect::<String>();
        urls.push(parse(line, base).map_err(|cause| anyhow!("{name}:{number}: {cause}, but found {:?}", excerpt()))?);
    }
    ensure!(!urls.is_empty(), "{name} holds no URLs");
    Ok(urls)
}

fn parse(line: &str, base: &Url) -> Result<Url, &'static str> {
    if line.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err("expected one URL and nothing else (a space in a URL is written %20)");
    }
    let origin = if line.starts_with('/') { base.as_str().trim_end_matches('/') } else { "" };
    client::parse_url(&format!("{origin}{line}")).map_err(|_| "expected http://…, https://… or a /path")
}
