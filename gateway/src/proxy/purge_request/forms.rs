//! Works out what a purge request asks for, in the form of each application. No I/O.
//!
//! Where Levee cannot purge exactly what a pattern matches, it purges more. The applications ignore a refusal, which
//! would leave their pages stale.

use super::pattern;
use crate::app::cache::groups;
use crate::app::http::{Request, fields};
use crate::app::proxy::purge::Purge;

/// Each holds a regular expression for tags.
const PATTERN_HEADERS: [&str; 4] =
    ["X-Cache-Tags-Pattern", "X-Magento-Tags-Pattern", "X-Cache-Tags", "ApiPlatform-Ban-Regex"];
/// Drupal joins tags with `|` in these, and does not escape their dots.
const DRUPAL_HEADERS: [&str; 2] = ["Cache-Tags", "Purge-Cache-Tags"];
/// Each holds plain tags. A soft purge is done as a hard one, because a purged entry is never served.
const LIST_HEADERS: [&str; 4] = ["xkey", "xkey-purge", "xkey-softpurge", "Surrogate-Key"];

#[derive(Debug, PartialEq)]
pub(crate) struct PurgeRequest {
    pub purge: Purge,
    /// Why everything is purged, if less was asked for.
    pub widened: Option<String>,
}

impl From<Purge> for PurgeRequest {
    fn from(purge: Purge) -> Self {
        Self { purge, widened: None }
    }
}

/// The error says why the request cannot be honoured.
pub(crate) fn read(request: &Request<'_>) -> Result<PurgeRequest, String> {
    if let Some(asked) = by_tags(request)? {
        return Ok(asked);
    }
    if request.header("X-Url").is_some()
        && let Some(asked) = by_location(request)
    {
        return Ok(asked);
    }
    let url = |target: &str| vec![format!("http://{}{target}", request.host)];
    let kind = text(request, "X-Purge-Method").map(|kind| kind.to_ascii_lowercase());
    match (request.method, kind.as_deref()) {
        ("PURGE" | "BAN", Some("regex")) => {
            Ok(Purge { prefixes: url(&pattern::path_prefix(request.target)), ..Purge::default() }.into())
        }
        ("PURGE", None | Some("default" | "exact")) => {
            // `/img/*` is nginx's way to name a prefix, and `/img/.*` that of many VCLs.
            let has_star = request.path().contains('*') || request.target.ends_with('*');
            let prefixes = if has_star { url(request.target) } else { Vec::new() };
            Ok(Purge { urls: url(request.target), prefixes, ..Purge::default() }.into())
        }
        ("PURGE", Some("tags")) => Err("X-Purge-Method: tags needs X-Cache-Tags-Pattern".into()),
        ("PURGE", Some(kind)) => Err(format!("X-Purge-Method is {kind:?}, and not default, exact, regex or tags")),
        ("BAN", _) => by_location(request).ok_or_else(|| {
            let known = [&PATTERN_HEADERS[..], &DRUPAL_HEADERS, &["X-Host", "X-Url"]].concat().join(", ");
            format!("a BAN needs one of the headers {known}")
        }),
        _ => Err("PURGEKEYS needs xkey-purge or xkey-softpurge".into()),
    }
}

/// `None` if the request has no header that names tags.
fn by_tags(request: &Request<'_>) -> Result<Option<PurgeRequest>, String> {
    let mut names = Vec::new();
    for header in request.headers {
        let (name, value) = (header.name, String::from_utf8_lossy(header.value));
        let tags = if fields::is_one_of(name, &PATTERN_HEADERS) {
            pattern::literals(&value)
        } else if fields::is_one_of(name, &DRUPAL_HEADERS) {
            pattern::literals(&escape_dots(&value))
        } else if fields::is_one_of(name, &LIST_HEADERS) {
            Some(value.split_whitespace().map(|tag| tag.trim_end_matches(',').to_owned()).collect())
        } else {
            continue;
        };
        match tags {
            _ if value.trim_matches([' ', '\t', ',', '|']).is_empty() => return Err(format!("{name} names no tag")),
            Some(tags) => names.extend(tags.iter().flat_map(|tag| groups::names_of_tag(tag.trim().as_bytes()))),
            None if matches_anything(&value) => return Ok(Some(Purge::everything().into())),
            None => return Ok(Some(everything(format!("{name} is not a list of literal tags")))),
        }
    }
    Ok((!names.is_empty()).then(|| Purge { groups: names, ..Purge::default() }.into()))
}

/// FOSHttpCache's ban of a path, in which `X-Host` and `X-Url` are regular expressions. `None` if it has neither.
fn by_location(request: &Request<'_>) -> Option<PurgeRequest> {
    let (hosts, path) = (text(request, "X-Host"), text(request, "X-Url"));
    hosts.as_ref().or(path.as_ref())?;
    // Without anchors a pattern also matches inside a longer host or path.
    let listed = hosts.as_deref().and_then(|hosts| hosts.strip_prefix('^')?.strip_suffix('$'));
    let listed = listed.filter(|hosts| {
        !hosts.contains('|') || hosts.starts_with('(') && hosts.matches('(').count() == 1 && hosts.ends_with(')')
    });
    let prefix = pattern::path_prefix(path.as_deref().and_then(|path| path.strip_prefix('^')).unwrap_or("/"));
    Some(match listed.and_then(|hosts| pattern::literals(&escape_dots(hosts))) {
        Some(hosts) => {
            Purge { prefixes: hosts.iter().map(|host| format!("http://{host}{prefix}")).collect(), ..Purge::default() }
                .into()
        }
        None if [hosts, path].iter().flatten().all(|pattern| matches_anything(pattern)) => Purge::everything().into(),
        None => everything("X-Host is not a list of hosts such as ^(a.test|b.test)$".into()),
    })
}

fn everything(cause: String) -> PurgeRequest {
    PurgeRequest { purge: Purge::everything(), widened: Some(cause) }
}

fn matches_anything(pattern: &str) -> bool {
    matches!(pattern, ".*" | ".+")
}

/// Makes every dot literal. A dot that is followed by `*` or `+` still keeps the pattern from being a list.
fn escape_dots(pattern: &str) -> String {
    pattern.replace(r"\.", ".").replace('.', r"\.")
}

fn text(request: &Request<'_>, name: &str) -> Option<String> {
    request.header(name).map(|value| String::from_utf8_lossy(value).into_owned())
}
