//! The cache key.
//!
//! A key is text: the URL, then a line for each thing that selects a variant. A host cannot contain a slash, and a
//! target or header value cannot contain a line feed, so different requests never produce the same text.

use smallvec::SmallVec;

use super::freshness::Credentials;
use super::policy::CachePolicy;
use crate::app::http::compress::Coding;
use crate::app::http::{Request, ResponseHead, fields};

/// A key of up to this length lives on the stack, so that a hit does not allocate.
const INLINE_LENGTH: usize = 128;
/// Followed by a coding, this stands for `accept-encoding` among the names that a response varies by. All the requests
/// that accept that coding then select one variant, however they spell the header.
const ACCEPTS_CODING: &str = "accept-encoding;";

#[derive(Clone, Debug)]
pub(crate) struct Key {
    text: SmallVec<[u8; INLINE_LENGTH]>,
    /// Where the variant's lines begin.
    base: usize,
    /// The coding that the last [`select`](Self::select) asked for, if the request does not accept it.
    declined: Option<Coding>,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Key {
    pub(crate) fn new(policy: &CachePolicy, request: &Request<'_>) -> Self {
        // The upstream is in the key because a write purges only its own upstream's groups. A route that moves to another
        // upstream must not find the entries that it stored from the old one.
        let target = policy.key_target(request.target);
        let mut text = concat([request.scheme, "://", request.host, &target, "\n:from=", &policy.upstream]);
        text[request.scheme.len() + "://".len()..][..request.host.len()].make_ascii_lowercase();
        let mut key = Self { text, base: 0, declined: None };
        if !request.is_read() {
            key.add_line(":method", request.method.as_bytes());
        }
        if let Some(host) = request.forwarded_host(&policy.trusted_proxies) {
            key.add_line(":for", host);
        }
        if let Some(route) = &policy.route {
            key.add_line(":route", route.as_bytes());
        }
        if policy.esi {
            // The origin is told that it may send ESI, so its pages are not those of a route without.
            key.add_line(":esi", b"1");
        }
        if !policy.cookies.key.is_empty() {
            policy.cookies.keyed(request).for_each(|cookie| key.add_line(":cookie", cookie));
        }
        for name in &policy.key_headers {
            // The colon keeps this line apart from one for the same header in `Vary`.
            key.text.extend_from_slice(b"\n:header ");
            key.text.extend_from_slice(name.as_bytes());
            key.add_values(name, policy, request);
        }
        key.base = key.text.len();
        key
    }

    pub(crate) fn add_line(&mut self, name: &str, value: &[u8]) {
        for piece in [b"\n", name.as_bytes(), b"=", value] {
            self.text.extend_from_slice(piece);
        }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.text
    }

    /// The key's first line.
    pub(crate) fn url(&self) -> &[u8] {
        &self.text[..memchr::memchr(b'\n', &self.text).unwrap_or(self.text.len())]
    }

    /// The key without its variant.
    pub(crate) fn base(&self) -> &[u8] {
        &self.text[..self.base]
    }

    pub(crate) fn is_variant(&self) -> bool {
        self.text.len() > self.base
    }

    /// Makes this the key of the variant that `request` selects, of a response that varies by `names`.
    ///
    /// Each header counts as the origin gets it, so two requests that differ to the origin never share a variant.
    pub(crate) fn select(&mut self, names: &[String], policy: &CachePolicy, request: &Request<'_>) {
        self.text.truncate(self.base);
        self.declined = None;
        for name in names {
            self.text.push(b'\n');
            self.text.extend_from_slice(name.as_bytes());
            match name.strip_prefix(ACCEPTS_CODING).and_then(|token| Coding::from_token(token.as_bytes())) {
                Some(coding) if coding.is_accepted_by(request) => self.text.push(b'!'),
                Some(coding) => {
                    self.declined = Some(coding);
                    self.add_values("accept-encoding", policy, request);
                }
                None => self.add_values(name, policy, request),
            }
        }
    }

    fn add_values(&mut self, name: &str, policy: &CachePolicy, request: &Request<'_>) {
        if name == "cookie" {
            // The origin gets cookies joined into one line, and any other header line by line.
            for (index, cookies) in policy.cookies.forwarded(request).enumerate() {
                self.text.extend_from_slice(if index == 0 { b"=" } else { b"; " });
                self.text.extend_from_slice(cookies);
            }
            return;
        }
        // Normalise only headers whose case and spacing are known not to matter (RFC 9111 §4.1).
        let is_normalised = matches!(name, "accept-encoding" | "accept-language" | "accept-charset");
        let is_dropped =
            fields::is_forwarding(name) && !policy.trusted_proxies.contains(request.peer) && !policy.is_verified(name);
        let headers = if is_dropped { &[] } else { request.headers };
        for (index, line) in fields::lines(headers, name).enumerate() {
            if is_normalised {
                for (place, member) in line.split(|&byte| byte == b',').enumerate() {
                    self.text.push(if index + place == 0 { b'=' } else { b',' });
                    self.text.extend(member.trim_ascii().iter().map(u8::to_ascii_lowercase));
                }
            } else {
                self.text.extend_from_slice(if index == 0 { b"=" } else { b"\n=" });
                self.text.extend_from_slice(line);
            }
        }
        // Some origins read `X_User` as `X-User`. Their order can decide which of the two counts.
        let spellings = || headers.iter().filter(|header| fields::is_same_name(header.name, name));
        if spellings().any(|header| !header.name.eq_ignore_ascii_case(name)) {
            spellings().for_each(|header| self.add_line(&format!(":as {}", header.name), header.value));
        }
        if name == "x-forwarded-for" {
            // The origin gets this header with the peer added.
            self.add_line(":peer", request.peer.to_string().as_bytes());
        }
    }

    /// Adjusts the `names` that a response to `request` varies by, so that one copy of a body that the origin compressed
    /// serves every client that accepts its coding.
    pub(crate) fn share_coding(&self, names: &mut [String], head: &ResponseHead<'_>, request: &Request<'_>) {
        let Some(name) = names.iter_mut().find(|name| *name == "accept-encoding") else { return };
        let used = head.joined("content-encoding").and_then(|token| Coding::from_token(&token));
        // The names are shared by all variants of the URL. If this client declined the coding that they mention, keep
        // that coding in them, or the clients that accept it would no longer find their entry.
        if let Some(coding) = self.declined.or(used.filter(|coding| coding.is_accepted_by(request))) {
            *name = [ACCEPTS_CODING, coding.token()].concat();
        }
    }

    /// The request header that one of those names stands for.
    pub(crate) fn header_of(name: &str) -> &str {
        name.split_once(';').map_or(name, |(header, _)| header)
    }

    /// The key of the hit-for-miss marker. Each combination of credentials has its own, so that logged-in users, whose
    /// pages are private, do not turn off coalescing for anonymous ones.
    pub(crate) fn for_hit_for_miss(&self, credentials: Credentials) -> Self {
        let mut key = self.clone();
        key.add_line(":pass", &[b'0' + u8::from(credentials.cookie) + 2 * u8::from(credentials.authorization)]);
        key
    }
}

/// Sizes the text once, which is faster than extending a `SmallVec` piece by piece.
fn concat<const N: usize>(pieces: [&str; N]) -> SmallVec<[u8; INLINE_LENGTH]> {
    let (mut text, mut end) = (SmallVec::from_elem(0, pieces.iter().map(|piece| piece.len()).sum()), 0);
    for piece in pieces {
        text[end..][..piece.len()].copy_from_slice(piece.as_bytes());
        end += piece.len();
    }
    text
}

#[cfg(test)]
mod tests {
    use httparse::Header;
    use proptest::prelude::*;

    use super::*;

    fn variant(names: &[&str], lines: &[(&str, &str)]) -> Key {
        let headers: Vec<_> = lines.iter().map(|(name, value)| Header { name, value: value.as_bytes() }).collect();
        let mut key = Key { text: SmallVec::new(), base: 0, declined: None };
        key.select(
            &Vec::from_iter(names.iter().map(ToString::to_string)),
            &CachePolicy::default(),
            &Request { headers: &headers, ..Request::plain("http", "a", "/") },
        );
        key
    }

    #[test]
    fn only_spellings_known_to_mean_the_same_share_a_variant() {
        let encodings = |lines| variant(&["accept-encoding"], lines);
        assert_eq!(
            encodings(&[("Accept-Encoding", "GZIP, br")]),
            encodings(&[("accept-encoding", "gzip"), ("accept-encoding", "br")])
        );
        assert_ne!(variant(&["x-user"], &[("X-User", "A")]), variant(&["x-user"], &[("X-User", "a")]));
        assert_ne!(variant(&["x-user"], &[("X-User", "")]), variant(&["x-user"], &[]));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_cannot_run_into_each_other(one in ["[ab=:]{0,3}", "[ab=:]{0,3}"], two in ["[ab=:]{0,3}", "[ab=:]{0,3}"]) {
            let key = |values: &[String; 2]| variant(&["a", "b"], &[("a", &values[0]), ("b", &values[1])]);
            prop_assert_eq!(key(&one) == key(&two), one == two);
        }
    }
}
