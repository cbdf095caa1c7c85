//! The groups that an entry belongs to (RFC 9875). A purge of any one of them invalidates it.

use levee_shared::Group;
use percent_encoding::percent_decode_str;
use sfv::{BareItem, Item, List, ListEntry, Parser};

use super::policy::CachePolicy;
use crate::app::http::{Request, ResponseHead};

const MAX_GROUPS: usize = 16_384;

/// The headers in which applications that were written for Varnish list a response's tags. Each is paired with the
/// name that it is given to keep it from clients.
pub(crate) const TAG_HEADERS: [(&str, &str); 6] = [
    ("surrogate-key", "Levee-Surrogate-Key"),
    ("cache-tags", "Levee-Cache-Tags"),
    ("purge-cache-tags", "Levee-Purge-Cache-Tags"),
    ("x-cache-tags", "Levee-X-Cache-Tags"),
    ("x-magento-tags", "Levee-X-Magento-Tags"),
    ("xkey", "Levee-Xkey"),
];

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
    let lines = |(name, hidden)| head.lines(name).chain(head.lines(hidden));
    let [surrogate_key, others @ ..] = TAG_HEADERS;
    let keys = lines(surrogate_key).flat_map(|line| line.split(u8::is_ascii_whitespace));
    let tags = head.lines("cache-tag").flat_map(|line| line.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    let tags: Vec<_> = keys.chain(tags).chain(others.into_iter().flat_map(lines).flat_map(split_tags)).collect();
    let stated = names.len() + tags.iter().filter(|tag| !tag.is_empty()).count();
    names.extend(tags.into_iter().flat_map(names_of_tag));
    // In `a, b, c` each tag gives two names, one with its comma.
    (stated <= MAX_GROUPS && names.len() <= 2 * MAX_GROUPS).then_some(names)
}

/// Applications separate tags with commas, spaces or both, and not all in the same way for the same header.
fn split_tags(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b',' || byte.is_ascii_whitespace()).filter(|tag| !tag.is_empty())
}

/// Origins mix up the separators. So a tag with one in it counts both whole and as its parts.
pub(crate) fn names_of_tag(tag: &[u8]) -> impl Iterator<Item = String> {
    let parts = split_tags(tag).filter(|part| part.len() < tag.len());
    let whole = Some(tag).filter(|tag| !tag.is_empty());
    whole.into_iter().chain(parts).map(|name| String::from_utf8_lossy(name).into_owned())
}

/// The groups of an entry made from this response. The error is the reason for not storing it.
pub(crate) fn of_entry(
    policy: &CachePolicy,
    request: &Request<'_>,
    head: &ResponseHead<'_>,
    by_path: impl Iterator<Item = Group>,
) -> Result<Vec<Group>, &'static str> {
    let mut groups = of_url(policy, request.host, request.target);
    for name in names(head).ok_or("bad_groups")? {
        // The admin API purges a name on all upstreams, while a write's response purges it on its own upstream only.
        groups.extend([Group::named(&name), Group::of_upstream(&policy.upstream, &name)]);
    }
    groups.extend(by_path);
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
    fn the_limit_counts_tags_however_they_are_separated() {
        for separator in [" ", ", "] {
            let names = |count| names(&ResponseHead::new(200, &[("Surrogate-Key", &vec!["a"; count].join(separator))]));
            assert!(names(MAX_GROUPS).is_some() && names(MAX_GROUPS + 1).is_none());
        }
    }

    #[test]
    fn three_headers_name_groups() {
        let headers = [("Cache-Groups", r#""a,b", c"#), ("Surrogate-Key", " d  e"), ("Cache-Tag", "f, g")];
        assert_eq!(names(&ResponseHead::new(200, &headers)).unwrap(), ["a,b", "c", "d", "e", "f", "g"]);
        assert_eq!(names(&ResponseHead::new(200, &[("Cache-Groups", "\"open")])), None);
    }
}
