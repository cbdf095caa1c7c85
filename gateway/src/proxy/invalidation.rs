//! Works out what the response to a write purges. No I/O.

use levee_shared::{Group, Record};
use reqwest::Url;

use crate::app::cache::groups;
use crate::app::http::{Request, ResponseHead, fields};
use crate::app::route::guard::Guards;
use crate::app::route::{RoutedRequest, Router};

/// What the response asks for with `Cache-Group-Invalidation` (RFC 9875 §3) and `Levee-Guard-Add`.
pub fn requested_purges(head: &ResponseHead<'_>, upstream: &str, guards: &Guards) -> Record {
    let parse = |header: &str, value: &[u8]| {
        groups::parse_strings(value).unwrap_or_else(|| {
            tracing::warn!(upstream, "{header} is ignored: its values must be quoted strings of ASCII text");
            Vec::new()
        })
    };
    let mut record = Record::default();
    for line in head.lines("cache-group-invalidation") {
        let names = parse("Cache-Group-Invalidation", line);
        record.groups.extend(names.iter().map(|name| Group::of_upstream(upstream, name)));
    }
    // Parsed member by member, because a dictionary parser would keep only the last id of a guard that is named twice.
    for member in head.lines("levee-guard-add").flat_map(fields::members) {
        let Some((name, ids)) = str::from_utf8(member).ok().and_then(|member| member.split_once('=')) else { continue };
        let guard = guards.get(name);
        for id in parse("Levee-Guard-Add", ids.as_bytes()) {
            let canonical = guard.as_ref().and_then(|guard| guard.canonical(&id));
            record.added.push((name.to_owned(), canonical.as_deref().unwrap_or(&id).to_owned()));
        }
    }
    record
}

/// The groups in `Cache-Group-Invalidation`, for the log.
pub(super) fn named_groups(head: &ResponseHead<'_>) -> Vec<String> {
    head.lines("cache-group-invalidation").filter_map(groups::parse_strings).flatten().collect()
}

/// What any successful write purges: its own URL, and those in `Location` and `Content-Location` (RFC 9111 §4.4).
pub(super) fn implied_purges(router: &Router, routed: &RoutedRequest<'_>, head: &ResponseHead<'_>) -> Vec<Group> {
    if !(200..400).contains(&head.status) {
        return Vec::new();
    }
    let request = &routed.request;
    let references = ["location", "content-location"].into_iter().filter_map(|name| head.header(name));
    let targets = references.filter_map(|reference| same_host_target(request, reference));
    router
        .groups_of_write(routed)
        .into_iter()
        .chain(targets.flat_map(|target| router.groups_of_url(request.host, &target)))
        .collect()
}

/// Resolves a URL reference against the request, and returns its path and query. `None` if it is on another host.
fn same_host_target(request: &Request<'_>, reference: &[u8]) -> Option<String> {
    let own = Url::parse(&format!("{}://{}{}", request.scheme, request.host, request.target)).ok()?;
    let url = own.join(str::from_utf8(reference).ok()?).ok().filter(|url| url.authority() == own.authority())?;
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    Some(format!("{}{query}", url.path()))
}
