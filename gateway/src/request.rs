//! A request as every step sees it, borrowed from the lane's buffer or from a Pingora session.

use std::net::IpAddr;

use httparse::Header;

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
    /// The path as sent.
    pub fn path(&self) -> &'a str {
        self.target.split_once('?').map_or(self.target, |(path, _)| path)
    }

    pub fn query(&self) -> Option<&'a str> {
        self.target.split_once('?').map(|(_, query)| query)
    }

    /// Whether the method is GET or HEAD.
    pub fn is_read(&self) -> bool {
        matches!(self.method, "GET" | "HEAD")
    }

    /// The first line of a header.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.lines(name).next()
    }

    /// Every line of a header.
    pub fn lines<'n>(&self, name: &'n str) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a, 'n> {
        self.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
    }

    /// Every cookie, as name and value. One without `=` is all name.
    pub fn cookies(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let pairs = self.lines("cookie").flat_map(|line| line.split(|&byte| byte == b';'));
        pairs.map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty()).map(|pair| match memchr::memchr(b'=', pair) {
            Some(at) => (pair[..at].trim_ascii_end(), pair[at + 1..].trim_ascii_start()),
            None => (pair, &[][..]),
        })
    }

    pub fn cookie(&self, name: &str) -> Option<&'a [u8]> {
        self.cookies().find(|(found, _)| *found == name.as_bytes()).map(|(_, value)| value)
    }
}
