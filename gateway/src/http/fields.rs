//! The syntax of header fields (RFC 9110 §5), for requests and responses alike.

use std::time::SystemTime;

use http::HeaderMap;
use httparse::Header;

/// The headers that hold a hash of the body. They are wrong for any other bytes.
pub(crate) const DIGESTS: [&str; 4] = ["content-digest", "content-md5", "digest", "repr-digest"];

/// The value of every line called `name`.
pub fn lines<'a, 'h, 'n>(
    headers: &'h [Header<'a>],
    name: &'n str,
) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a, 'h, 'n> {
    headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
}

/// Lists a map's headers. `spellings` has their names in the original letter case, in the map's order, or is empty.
pub fn of_map<'a>(map: &'a HeaderMap, mut spellings: impl Iterator<Item = &'a [u8]>) -> Vec<Header<'a>> {
    let mut headers = Vec::with_capacity(map.len() + 1);
    for (name, value) in map {
        let spelling = spellings.next().and_then(|spelling| str::from_utf8(spelling).ok());
        headers.push(Header { name: spelling.unwrap_or(name.as_str()), value: value.as_bytes() });
    }
    headers
}

/// The members of a comma-separated list. A comma inside a quoted string separates nothing.
pub fn members(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut quoted, mut escaped) = (false, false);
    let separates = move |&byte: &u8| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            b',' => return !quoted,
            _ => {}
        }
        false
    };
    line.split(separates).map(<[u8]>::trim_ascii).filter(|member| !member.is_empty())
}

/// The name and value in `name=value`. Without `=`, the value is empty.
pub(crate) fn split_cookie(pair: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b'=', pair) {
        Some(at) => (pair[..at].trim_ascii_end(), pair[at + 1..].trim_ascii_start()),
        None => (pair, &[]),
    }
}

/// Parses a number that has only digits. One that overflows becomes `u64::MAX` (RFC 9111 §1.2.2).
pub fn number(text: &[u8]) -> Option<u64> {
    let digits = |sum: u64, digit: &u8| sum.saturating_mul(10).saturating_add(u64::from(digit - b'0'));
    (!text.is_empty() && text.iter().all(u8::is_ascii_digit)).then(|| text.iter().fold(0, digits))
}

/// An HTTP date, in any letter case as RFC 9111 §4.2 asks of caches.
pub fn date(text: &[u8]) -> Option<SystemTime> {
    let mut starts_word = true;
    let mut title_case = String::with_capacity(text.len());
    for byte in text {
        title_case.push(char::from(if starts_word { byte.to_ascii_uppercase() } else { byte.to_ascii_lowercase() }));
        starts_word = !byte.is_ascii_alphabetic();
    }
    httpdate::parse_http_date(&title_case.replace("Gmt", "GMT")).ok()
}

pub fn is_one_of(name: &str, names: &[impl AsRef<str>]) -> bool {
    names.iter().any(|other| name.eq_ignore_ascii_case(other.as_ref()))
}

/// Whether an origin may read two header names as one. CGI, PHP and WSGI servers do not tell `_` from `-`.
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    one.len() == other.len() && one.bytes().map(fold).eq(other.bytes().map(fold))
}

pub fn has_prefix(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// Whether a header always describes one connection and so is never passed on (RFC 9110 §7.6.1, RFC 9111 §3.1).
pub fn is_hop_by_hop(name: &str) -> bool {
    const NAMES: [&str; 10] = [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authentication-info",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    is_one_of(name, &NAMES)
}

/// Whether a response header tells some cache how long to keep the response, as `CDN-Cache-Control` does.
pub(crate) fn is_cache_control(name: &str) -> bool {
    const SUFFIX: &str = "cache-control";
    name.get(name.len().saturating_sub(SUFFIX.len())..).is_some_and(|end| end.eq_ignore_ascii_case(SUFFIX))
        || is_one_of(name, &["expires", "surrogate-control", "edge-control", "x-accel-expires"])
}

/// Whether it is a `Levee-*` header. These go from the origin to the gateway; no client may send or see one.
pub fn is_for_levee(name: &str) -> bool {
    has_prefix(name, "levee-")
}

/// Whether a header tells the origin the client's address or the original URL.
pub(crate) fn is_forwarding(name: &str) -> bool {
    const PREFIX: &str = "x-forwarded-";
    name.get(..PREFIX.len()).is_some_and(|start| is_same_name(start, PREFIX))
        || ["forwarded", "x-real-ip", "x-original-url", "x-rewrite-url"].iter().any(|other| is_same_name(name, other))
}

/// Whether a `Content-Type` is that of gRPC or gRPC-Web, with any message format.
pub(crate) fn is_grpc(content_type: &[u8]) -> bool {
    matches!(content_type.strip_prefix(b"application/grpc"), Some([] | [b'+' | b'-' | b';', ..]))
}

/// Removes the headers that `Connection` names. Those that frame or address the message always stay.
pub fn drop_connection_options(headers: &mut Vec<Header<'_>>) {
    let options = lines(headers, "connection").flat_map(members);
    let options: Vec<&[u8]> = options.filter(|option| !option.eq_ignore_ascii_case(b"keep-alive")).collect();
    if !options.is_empty() {
        headers.retain(|header| {
            is_one_of(header.name, &["content-length", "host", "transfer-encoding", "upgrade"])
                || !options.iter().any(|option| option.eq_ignore_ascii_case(header.name.as_bytes()))
        });
    }
}

/// Appends `name: value` and a line ending.
pub fn write(out: &mut Vec<u8>, name: &str, value: &[u8]) {
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b": ");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
}

/// Parses header lines that were serialised by [`write()`].
pub fn read(mut written: &[u8]) -> impl Iterator<Item = Header<'_>> {
    std::iter::from_fn(move || {
        let (line, rest) = written.split_at(memchr::memchr(b'\n', written)? + 1);
        written = rest;
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        Some(Header { name: str::from_utf8(name).ok()?, value: value[1..].trim_ascii() })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_quoted_comma_stays_in_its_member() {
        let found: Vec<&[u8]> = members(br#" a, ,b="c,\",d" ,e"#).collect();
        assert_eq!(found, [b"a" as &[u8], br#"b="c,\",d""#, b"e"]);
    }

    #[test]
    fn numbers_are_digits_only_and_saturate() {
        assert_eq!(number(b"007"), Some(7));
        assert_eq!(number(b"99999999999999999999999"), Some(u64::MAX));
        for bad in ["", "-1", "+1", "1.0", "1 ", "0x1"] {
            assert_eq!(number(bad.as_bytes()), None, "{bad:?}");
        }
    }

    #[test]
    fn dates_ignore_case_but_nothing_else() {
        let expected = date(b"Sun, 06 Nov 1994 08:49:37 GMT");
        assert!(expected.is_some());
        assert_eq!(date(b"SUN, 06 nov 1994 08:49:37 gMT"), expected);
        assert_eq!(date(b"Sunday, 06-Nov-94 08:49:37 GMT"), expected);
        for bad in ["0", "Sun, 06 Nov 1994 08:49:37 UTC", "Sun, 06 Nov 94 08:49:37 GMT", "Sun 06 Nov 1994 8:49:37 GMT"]
        {
            assert_eq!(date(bad.as_bytes()), None, "{bad:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn written_lines_read_back(pairs in prop::collection::vec(("[a-zA-Z-]{1,12}", "([!-~][ -~]{0,20}[!-~])?"), 0..8)) {
            let mut out = Vec::new();
            pairs.iter().for_each(|(name, value)| write(&mut out, name, value.as_bytes()));
            let expected: Vec<_> = pairs.iter().map(|(name, value)| Header { name, value: value.as_bytes() }).collect();
            prop_assert_eq!(read(&out).collect::<Vec<_>>(), expected);
        }
    }
}
