//! The groups that an entry belongs to (RFC 9875). A purge of any one of them invalidates it.

use levee_shared::Group;
use sfv::{BareItem, Item, List, ListEntry, Parser};

use super::policy::CachePolicy;
use crate::app::http::{Request, ResponseHead};

const MAX_GROUPS: usize = 1024;

/// The group that holds every variant of one URL, under both schemes.
pub(crate) fn of_url(policy: &CachePolicy, host: &str, target: &str) -> Group {
    let host = host.strip_suffix(":80").or(host.strip_suffix(":443")).unwrap_or(host);
    Group::url(host.to_ascii_lowercase(), policy.key_target(target).as_bytes())
}

/// The group names in a response's headers. `None` if they are malformed or too many: the response must then not be
/// stored, because a purge could miss it.
pub fn names(head: &ResponseHead<'_>) -> Option<Vec<String>> {
    let mut names = head.joined("cache-groups").map_or(Some(Vec::new()), |field| parse_strings(&field))?;
    let keys = head.lines("surrogate-key").flat_map(|line| line.split(u8::is_ascii_whitespace));
    let tags = head.lines("cache-tag").flat_map(|line| line.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    names.extend(
        keys.chain(tags).filter(|name| !name.is_empty()).map(|name| String::from_utf8_lossy(name).into_owned()),
    );
    (names.len() <= MAX_GROUPS).then_some(names)
}

/// The groups of an entry made from this response. The error is the reason for not storing it.
pub(crate) fn of_entry(
    policy: &CachePolicy,
    request: &Request<'_>,
    head: &ResponseHead<'_>,
    guard_id: Option<Group>,
) -> Result<Vec<Group>, &'static str> {
    let mut groups = vec![of_url(policy, request.host, request.target)];
    for name in names(head).ok_or("bad_groups")? {
        // The admin API purges a name on all upstreams, while a write's response purges it on its own upstream only.
        groups.extend([Group::named(&name), Group::of_upstream(&policy.upstream, &name)]);
    }
    groups.extend(guard_id);
    groups.shrink_to_fit();
    Ok(groups)
}

/// Parses a structured list of strings (RFC 9651). Unquoted tokens and integers are accepted too.
pub(crate) fn parse_strings(field: &[u8]) -> Option<Vec<String>> {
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
