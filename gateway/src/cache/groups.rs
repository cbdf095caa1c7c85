//! The groups that a response belongs to, and those that it asks to purge (RFC 9875).

use levee_shared::{Group, Record};
use sfv::{BareItem, Item, List, ListEntry, Parser};

use crate::app::http::fields;
use crate::app::http::prepared::ResponseHead;
use crate::app::route::guard::Guards;
use crate::app::route::{Route, RoutedRequest};

const MAX_GROUPS: usize = 1024;

/// The group of one URL, under both schemes.
pub fn of_url(route: &Route, host: &str, target: &str) -> Group {
    let host = host.strip_suffix(":80").or(host.strip_suffix(":443")).unwrap_or(host);
    Group::url(host.to_ascii_lowercase(), route.keyed(target).as_bytes())
}

/// The names of the groups that a response says it is in. `None` if they cannot be read, so that no purge could find it.
pub fn names(head: &ResponseHead<'_>) -> Option<Vec<String>> {
    let mut names = head.joined("cache-groups").map_or(Some(Vec::new()), |field| strings(&field))?;
    let keys = head.lines("surrogate-key").flat_map(|line| line.split(u8::is_ascii_whitespace));
    let tags = head.lines("cache-tag").flat_map(|line| line.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    names.extend(
        keys.chain(tags).filter(|name| !name.is_empty()).map(|name| String::from_utf8_lossy(name).into_owned()),
    );
    (names.len() <= MAX_GROUPS).then_some(names)
}

/// Every group whose purge ends an entry made from this response.
pub fn of_entry(routed: &RoutedRequest<'_>, head: &ResponseHead<'_>) -> Result<Vec<Group>, &'static str> {
    let RoutedRequest { request, route, .. } = routed;
    let upstream = route.config.upstream.as_deref().unwrap_or_default();
    let mut groups = vec![of_url(route, request.host, request.target)];
    for name in names(head).ok_or("bad_groups")? {
        groups.extend([Group::named(&name), Group::of_upstream(upstream, &name)]);
    }
    if let Some(guarded) = &route.guard {
        let id = guarded.guard.canonical(guarded.id.value(&routed.path));
        groups.extend(id.map(|id| Group::guard_id(guarded.guard.name(), id.as_bytes())));
    }
    groups.shrink_to_fit();
    Ok(groups)
}

/// What the response to a write asks for by `Cache-Group-Invalidation` and `Levee-Guard-Add`.
pub fn requested(head: &ResponseHead<'_>, upstream: &str, guards: &Guards) -> Record {
    let read = |header: &str, value: &[u8]| {
        strings(value).unwrap_or_else(|| {
            tracing::warn!(upstream, "{header} is ignored: its values must be quoted strings of ASCII text");
            Vec::new()
        })
    };
    let mut record = Record::default();
    for line in head.lines("cache-group-invalidation") {
        record
            .groups
            .extend(read("Cache-Group-Invalidation", line).iter().map(|name| Group::of_upstream(upstream, name)));
    }
    // Member by member, since a dictionary would keep only the last id of a guard that is named twice.
    for member in head.lines("levee-guard-add").flat_map(fields::members) {
        let Some((name, ids)) = str::from_utf8(member).ok().and_then(|member| member.split_once('=')) else { continue };
        let guard = guards.get(name);
        for id in read("Levee-Guard-Add", ids.as_bytes()) {
            let canonical = guard.as_ref().and_then(|guard| guard.canonical(&id));
            record.added.push((name.to_owned(), canonical.as_deref().unwrap_or(&id).to_owned()));
        }
    }
    record
}

/// A structured list (RFC 9651) as text. A name that should have been quoted is taken too.
fn strings(field: &[u8]) -> Option<Vec<String>> {
    let text = |item: &Item| match &item.bare_item {
        BareItem::String(text) => Some(text.as_str().to_owned()),
        BareItem::Token(text) => Some(text.as_str().to_owned()),
        BareItem::Integer(number) => Some(number.to_string()),
        _ => None,
    };
    let list: List = Parser::new(field).parse().ok()?;
    let items = list.iter().flat_map(|member| match member {
        ListEntry::Item(item) => std::slice::from_ref(item),
        ListEntry::InnerList(inner) => &inner.items,
    });
    items.map(text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_headers_name_groups() {
        let headers = [("Cache-Groups", r#""a,b", c"#), ("Surrogate-Key", " d  e"), ("Cache-Tag", "f, g")];
        assert_eq!(names(&ResponseHead::new(200, &headers)).unwrap(), ["a,b", "c", "d", "e", "f", "g"]);
        assert_eq!(names(&ResponseHead::new(200, &[("Cache-Groups", "\"open")])), None);
    }
}
