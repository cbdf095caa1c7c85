//! The groups that an entry belongs to (RFC 9875). A purge of any one of them invalidates it.

use levee_shared::Group;
use percent_encoding::percent_decode_str;
use sfv::{BareItem, Item, List, ListEntry, Parser};

use super::policy::CachePolicy;
use crate::app::http::{Request, ResponseHead};

const MAX_GROUPS: usize = 16_384;

/// The groups that hold every variant of one URL, under both schemes.
///
/// The first is for the URL as it is spelt, and is the only one that release 0.1 knows. If decoding changes the URL, a
/// second group joins all its spellings. URLs that merely decode alike then purge each other, which is harmless.
pub(crate) fn of_url(policy: &CachePolicy, host: &str, target: &str) -> Vec<Group> {
    let host = host.strip_suffix(":80").or(host.strip_suffix(":443")).unwrap_or(host).to_ascii_lowercase();
    let target = policy.key_target(target);
    let decoded = decode(&target, policy.sort_query);
    let mut groups = vec![Group::url(&host, target.as_bytes())];
    groups.extend((decoded != target.as_bytes()).then(|| Group::url(&host, decoded)));
    groups
}

fn decode(target: &str, sort_query: bool) -> Vec<u8> {
    let decode = |text| percent_decode_str(text).map(|byte| if byte == b'+' { b' ' } else { byte }).collect::<Vec<_>>();
    let Some((path, query)) = target.split_once('?').filter(|_| sort_query) else { return decode(target) };
    // Sorted again, because the order of the encoded names depends on their spelling.
    let mut pairs: Vec<_> = query.split('&').collect();
    pairs.sort_by_cached_key(|pair| decode(pair.split_once('=').map_or(pair, |(name, _)| name)));
    [decode(path), pairs.into_iter().map(decode).collect::<Vec<_>>().join(&b'&')].join(&b'?')
}

/// The group names in a response's headers. `None` if they are malformed or too many: the response must then not be
/// stored, because a purge could miss it.
pub fn names(head: &ResponseHead<'_>) -> Option<Vec<String>> {
    let mut names = head.joined("cache-groups").map_or(Some(Vec::new()), |field| parse_strings(&field))?;
    let keys = head.lines("surrogate-key").flat_map(|line| line.split(u8::is_ascii_whitespace));
    let tags = head.lines("cache-tag").flat_map(|line| line.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    for tag in keys.chain(tags).filter(|tag| !tag.is_empty()) {
        // Origins mix up the two headers' separators. So a tag with the other one in it also counts as its parts.
        let parts = tag.split(|&byte| byte == b',' || byte.is_ascii_whitespace());
        let parts = parts.filter(|part| !part.is_empty() && part.len() < tag.len());
        names.extend([tag].into_iter().chain(parts).map(|name| String::from_utf8_lossy(name).into_owned()));
    }
    (names.len() <= MAX_GROUPS).then_some(names)
}

/// The groups of an entry made from this response. The error is the reason for not storing it.
pub(crate) fn of_entry(
    policy: &CachePolicy,
    request: &Request<'_>,
    head: &ResponseHead<'_>,
    guard_id: Option<Group>,
) -> Result<Vec<Group>, &'static str> {
    let mut groups = of_url(policy, request.host, request.target);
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
    fn a_sorted_query_has_a_group_in_common_with_its_other_spellings() {
        let policy = CachePolicy { sort_query: true, ..CachePolicy::default() };
        let [raw, encoded] = ["/?é=1&a=1", "/?%C3%A9=1&a=1"].map(|target| of_url(&policy, "shop.test", target));
        assert_eq!(raw.last(), encoded.last());
    }

    #[test]
    fn three_headers_name_groups() {
        let headers = [("Cache-Groups", r#""a,b", c"#), ("Surrogate-Key", " d  e"), ("Cache-Tag", "f, g")];
        assert_eq!(names(&ResponseHead::new(200, &headers)).unwrap(), ["a,b", "c", "d", "e", "f", "g"]);
        assert_eq!(names(&ResponseHead::new(200, &[("Cache-Groups", "\"open")])), None);
    }
}
