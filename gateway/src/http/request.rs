//! A request's head, borrowed from the buffer that it was parsed in. It is the same for HTTP/1 and HTTP/2.

use std::net::IpAddr;

use httparse::Header;
use levee_shared::Language;
use levee_shared::Networks;

use super::fields;

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub method: &'a str,
    /// `http` or `https`, as the client used it.
    pub scheme: &'static str,
    pub host: &'a str,
    /// The path and query as sent.
    pub target: &'a str,
    pub headers: &'a [Header<'a>],
    /// The other end of the connection.
    pub peer: IpAddr,
    /// The peer, or the address that a trusted proxy says it acts for.
    pub client: IpAddr,
}

impl<'a> Request<'a> {
    /// A GET with no headers, from this machine.
    pub fn plain(scheme: &'static str, host: &'a str, target: &'a str) -> Self {
        let peer = IpAddr::from([127, 0, 0, 1]);
        Self { method: "GET", scheme, host, target, headers: &[], peer, client: peer }
    }

    /// The path as sent.
    pub fn path(&self) -> &'a str {
        &self.target[..memchr::memchr(b'?', self.target.as_bytes()).unwrap_or(self.target.len())]
    }

    pub fn query(&self) -> Option<&'a str> {
        self.target.split_once('?').map(|(_, query)| query)
    }

    /// Whether the method is GET or HEAD.
    pub fn is_read(&self) -> bool {
        matches!(self.method, "GET" | "HEAD")
    }

    /// Which of English and Chinese the client prefers, if it accepts either.
    pub(crate) fn language(&self) -> Option<Language> {
        Language::preferred(str::from_utf8(self.header("accept-language")?).ok()?)
    }

    /// Whether the method may change something at the origin (RFC 9110 §9.2.1).
    pub fn is_write(&self) -> bool {
        !self.is_read() && !matches!(self.method, "OPTIONS" | "TRACE")
    }

    /// Whether the method is one of those with which applications purge Varnish.
    pub(crate) fn is_purge(&self) -> bool {
        matches!(self.method, "PURGE" | "BAN" | "PURGEKEYS")
    }

    /// The host without its port or a final dot.
    pub fn host_name(&self) -> &'a str {
        let port = self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
        port.map_or(self.host, |(name, _)| name).trim_end_matches('.')
    }

    /// The host that a trusted proxy says the client asked for, if it differs from `host`.
    pub(crate) fn forwarded_host(&self, trusted_proxies: &Networks) -> Option<&'a [u8]> {
        let forwarded = trusted_proxies.contains(self.peer).then(|| self.header("x-forwarded-host"))?;
        forwarded.filter(|host| *host != self.host.as_bytes())
    }

    /// The body's length, if the request states one.
    pub fn length(&self) -> Option<u64> {
        self.lines("content-length").flat_map(fields::members).next().and_then(fields::number)
    }

    /// The first line of a header.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.lines(name).next()
    }

    /// Every line of a header.
    pub fn lines<'n>(&self, name: &'n str) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a, 'n> {
        fields::lines(self.headers, name)
    }

    /// Every cookie, as name and value. One without `=` has an empty value.
    pub fn cookies(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        self.cookie_pairs().map(fields::split_cookie)
    }

    /// Every cookie as it was sent: `name=value`.
    pub(crate) fn cookie_pairs(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let pairs = self.lines("cookie").flat_map(|line| line.split(|&byte| byte == b';'));
        pairs.map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty())
    }

    pub fn cookie(&self, name: &str) -> Option<&'a [u8]> {
        self.cookies().find(|(found, _)| *found == name.as_bytes()).map(|(_, value)| value)
    }
}

/// A copy of a request, for a task that outlives its client.
pub struct OwnedRequest {
    method: String,
    scheme: &'static str,
    host: String,
    target: String,
    lines: Vec<u8>,
    peer: IpAddr,
    client: IpAddr,
}

impl OwnedRequest {
    pub fn new(request: &Request<'_>) -> Self {
        let Request { method, scheme, host, target, headers, peer, client } = *request;
        let mut lines = Vec::new();
        headers.iter().for_each(|header| fields::write(&mut lines, header.name, header.value));
        Self { method: method.into(), scheme, host: host.into(), target: target.into(), lines, peer, client }
    }

    pub fn headers(&self) -> Vec<Header<'_>> {
        fields::read(&self.lines).collect()
    }

    /// Borrows it as a [`Request`]. Pass the result of [`headers`](Self::headers).
    pub fn with<'a>(&'a self, headers: &'a [Header<'a>]) -> Request<'a> {
        let Self { method, scheme, host, target, peer, client, .. } = self;
        Request { method, scheme, host, target, headers, peer: *peer, client: *client }
    }
}
