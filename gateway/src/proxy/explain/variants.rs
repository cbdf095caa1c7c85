//! Lists the variants of a URL that this node has in memory.

use serde::Serialize;
use tokio::task::spawn_blocking;

use super::entries::{ExplainedEntry, describe};
use crate::app::http::fields;
use crate::app::proxy::cache_request::CacheRequest;

const MAX_VARIANTS: usize = 50;
/// A longer value may be somebody's secret, such as a session id, unless its header is one of [`PUBLIC_HEADERS`].
const MAX_SHOWN: usize = 8;
const PUBLIC_HEADERS: [&str; 7] =
    ["accept", "accept-charset", "accept-encoding", "accept-language", "origin", "user-agent", ":for"];

#[derive(Serialize)]
pub(super) struct Variant {
    /// The headers and cookies that select it.
    selected_by: Vec<String>,
    /// Whether the explained request selects it.
    is_selected: bool,
    #[serde(flatten)]
    entry: ExplainedEntry,
}

/// Empty for a URL that does not vary. `request` has to have been looked up.
pub(super) async fn of(request: &CacheRequest<'_>) -> Vec<Variant> {
    let (key, policy) = (&request.lookup.key, &request.routed.route.cache_policy);
    if !key.is_variant() && policy.cookies.key.is_empty() && policy.key_headers.is_empty() {
        return Vec::new();
    }
    let (cache, prefix) = (request.cache.clone(), [key.url(), b"\n"].concat());
    let found = spawn_blocking(move || cache.tiers.memory().scan(&prefix, MAX_VARIANTS)).await.unwrap_or_default();
    let variants = found.into_iter().map(|(lines, entry)| Variant {
        selected_by: String::from_utf8_lossy(&lines).split('\n').filter_map(selector).collect(),
        is_selected: lines == key.as_bytes()[key.url().len() + 1..],
        entry: describe(&request.cache.tiers, &entry, "memory"),
    });
    let mut variants = Vec::from_iter(variants);
    variants.sort_by(|one, other| one.selected_by.cmp(&other.selected_by));
    variants
}

/// One line of a key, in words. `None` for a line that is the same for all variants.
fn selector(line: &str) -> Option<String> {
    let line = line.strip_prefix(":header ").unwrap_or(line);
    let cookie =
        |pair: &str| pair.split_once('=').map_or_else(|| mask(pair), |(name, value)| format!("{name}={}", mask(value)));
    Some(match line.split_once('=') {
        _ if line.starts_with(":from=") || line.starts_with(":esi=") => return None,
        None => match line.strip_suffix('!').and_then(|line| line.split_once(';')) {
            Some((name, coding)) => format!("{name} has {coding}"),
            None => format!("no {}", line.split(';').next()?),
        },
        Some((":cookie" | "cookie", pairs)) => {
            format!("cookie: {}", Vec::from_iter(pairs.split("; ").map(cookie)).join("; "))
        }
        Some((name, value)) => {
            let name = name.split(';').next()?;
            format!("{name}: {}", if fields::is_one_of(name, &PUBLIC_HEADERS) { value.into() } else { mask(value) })
        }
    })
}

fn mask(value: &str) -> String {
    if value.len() <= MAX_SHOWN { value.into() } else { "***".into() }
}
