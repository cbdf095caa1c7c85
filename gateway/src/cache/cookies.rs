//! Which cookies of a cacheable request reach the origin, which are in its key, and which may make its page personal.

use super::wildcard::{self, matches_any};
use crate::app::http::{Request, ResponseHead, fields};

/// Begins the name of a waiting room's cookie. It is Levee's own, so it neither reaches the origin nor
/// makes a page personal.
pub(crate) const ROOM_COOKIE_PREFIX: &str = "levee_room_";

/// A route's `keep_cookies`, `key_cookies` and `harmless_cookies`.
#[derive(Clone, Debug, Default)]
pub(crate) struct CookiePolicy {
    /// `None` keeps all.
    pub keep: Option<Vec<String>>,
    pub key: Vec<String>,
    pub harmless: Vec<String>,
}

impl CookiePolicy {
    /// The pieces that the origin gets, joined by `; `, as its `Cookie` header. The key's cookies are always kept.
    pub(crate) fn forwarded<'a>(&self, request: &Request<'a>) -> impl Iterator<Item = &'a [u8]> {
        let has_own = |line| memchr::memmem::find(line, ROOM_COOKIE_PREFIX.as_bytes()).is_some();
        let is_filtered = self.keep.is_some() || request.lines("cookie").any(has_own);
        let lines = (!is_filtered).then(|| request.lines("cookie"));
        lines.into_iter().flatten().chain(is_filtered.then(|| self.kept(request)).into_iter().flatten())
    }

    fn kept<'a>(&self, request: &Request<'a>) -> impl Iterator<Item = &'a [u8]> {
        request.cookie_pairs().filter(|pair| self.keeps(fields::split_cookie(pair).0))
    }

    fn keeps(&self, name: &[u8]) -> bool {
        !name.starts_with(ROOM_COOKIE_PREFIX.as_bytes())
            && self.keep.as_ref().is_none_or(|keep| matches_any(name, keep) || matches_any(name, &self.key))
    }

    /// The names of the cookies that the origin does not get.
    pub(crate) fn removed<'a>(&self, request: &Request<'a>) -> impl Iterator<Item = &'a [u8]> {
        request.cookies().map(|(name, _)| name).filter(|name| !self.keeps(name))
    }

    /// The cookies in the key, as `name=value`. They come in the order of `key_cookies`, because browsers' orders differ.
    pub(crate) fn keyed<'a>(&self, request: &Request<'a>) -> impl Iterator<Item = &'a [u8]> {
        let matching =
            |pattern| self.kept(request).filter(move |pair| is_read_as(fields::split_cookie(pair).0, pattern));
        self.key.iter().map(String::as_str).flat_map(matching)
    }

    /// The names of the cookies that reach the origin, and are neither in the key nor harmless.
    pub(crate) fn personal<'a>(&self, request: &Request<'a>) -> impl Iterator<Item = &'a [u8]> {
        let names = self.kept(request).map(|pair| fields::split_cookie(pair).0);
        names.filter(|name| !matches_any(name, &self.harmless) && !matches_any(name, &self.key))
    }

    /// Whether the response gives one of the key's cookies another value than it has in the request. The page is then
    /// made for the new value, and must not be stored under the old one.
    pub(crate) fn changes_key(&self, request: &Request<'_>, head: &ResponseHead<'_>) -> bool {
        let pairs = head.lines("set-cookie").filter_map(|line| line.split(|&byte| byte == b';').next());
        let mut set = pairs.map(fields::split_cookie);
        set.any(|cookie| matches_any(cookie.0, &self.key) && !request.cookies().any(|sent| sent == cookie))
    }
}

/// Whether an origin may take `name` for one that matches the pattern. ASP.NET ignores the case of a cookie's name, and
/// PHP reads a dot, a space or a bracket in it as `_`.
fn is_read_as(name: &[u8], pattern: &str) -> bool {
    let fold = |byte: &u8| if matches!(byte, b'.' | b' ' | b'[') { b'_' } else { byte.to_ascii_lowercase() };
    wildcard::matches(name, pattern, |one, other| one.iter().map(fold).eq(other.iter().map(fold)))
}
