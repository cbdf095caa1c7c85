//! A response's status and headers, borrowed from wherever they were parsed. The caching rules work on this type.

use std::time::SystemTime;

use http::StatusCode;
use httparse::Header;

use super::fields;

#[derive(Clone, Debug)]
pub struct ResponseHead<'a> {
    pub status: u16,
    pub reason: &'a str,
    pub headers: Vec<Header<'a>>,
}

impl<'a> ResponseHead<'a> {
    pub fn new(status: u16, headers: &[(&'a str, &'a str)]) -> Self {
        let reason = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason()).unwrap_or_default();
        Self {
            status,
            reason,
            headers: headers.iter().map(|(name, value)| Header { name, value: value.as_bytes() }).collect(),
        }
    }

    /// Drops the hop-by-hop headers, which describe only the connection that the response came on.
    pub(crate) fn end_to_end(self) -> Self {
        let mut head = self;
        if head.header("transfer-encoding").is_some() {
            head.remove("content-length");
        }
        fields::drop_connection_options(&mut head.headers);
        let is_upgrade = head.status == 101;
        head.headers.retain(|header| {
            !fields::is_hop_by_hop(header.name) || is_upgrade && header.name.eq_ignore_ascii_case("upgrade")
        });
        head
    }

    /// The first line of a header.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.lines(name).next()
    }

    pub fn lines<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'a [u8]> + 's {
        fields::lines(&self.headers, name)
    }

    /// The members of a list, over all its lines.
    pub fn members<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'a [u8]> + 's {
        self.lines(name).flat_map(fields::members)
    }

    /// All the lines of a header as one value, for a parser of structured fields (RFC 9651 §4.2).
    pub fn joined(&self, name: &str) -> Option<Vec<u8>> {
        self.header(name).map(|_| self.lines(name).collect::<Vec<_>>().join(b", ".as_slice()))
    }

    pub fn date(&self, name: &str) -> Option<SystemTime> {
        self.header(name).and_then(fields::date)
    }

    pub fn length(&self) -> Option<u64> {
        self.members("content-length").next().and_then(fields::number)
    }

    pub fn is_event_stream(&self) -> bool {
        self.media_type().is_some_and(|media_type| media_type.eq_ignore_ascii_case("text/event-stream"))
    }

    /// Whether the body is a stream of messages, which may stay open for hours: server-sent events, gRPC or a WebSocket.
    pub(crate) fn is_message_stream(&self) -> bool {
        self.status == 101 || self.is_event_stream() || self.header("content-type").is_some_and(fields::is_grpc)
    }

    /// `Content-Type` without its parameters.
    pub fn media_type(&self) -> Option<&'a str> {
        str::from_utf8(self.header("content-type")?).ok()?.split(';').next().map(str::trim)
    }

    pub fn set(&mut self, name: &'a str, value: &'a [u8]) {
        self.remove(name);
        self.headers.push(Header { name, value });
    }

    pub fn remove(&mut self, name: &str) {
        self.headers.retain(|header| !header.name.eq_ignore_ascii_case(name));
    }

    /// Removes the chosen headers, and returns them serialised.
    pub fn take(&mut self, chosen: impl Fn(&str) -> bool) -> Vec<u8> {
        let mut lines = Vec::new();
        for header in self.headers.extract_if(.., |header| chosen(header.name)) {
            fields::write(&mut lines, header.name, header.value);
        }
        lines
    }

    /// Updates the headers from a 304, except those that describe the stored bytes (RFC 9111 §3.2).
    ///
    /// `Vary` only grows. The body was made for the headers that it first named, whatever the 304 leaves out.
    pub fn update(&mut self, not_modified: &ResponseHead<'a>) {
        const KEPT: [&str; 5] = ["content-encoding", "content-length", "content-range", "etag", "vary"];
        let updates = |name: &str| !fields::is_one_of(name, &KEPT) && !fields::is_one_of(name, &fields::DIGESTS);
        self.remove("date");
        self.headers.retain(|header| !(updates(header.name) && not_modified.header(header.name).is_some()));
        self.headers.extend(not_modified.headers.iter().filter(|header| updates(header.name)));
        for value in not_modified.members("vary") {
            if !self.members("vary").any(|known| known.eq_ignore_ascii_case(value)) {
                self.headers.push(Header { name: "Vary", value });
            }
        }
    }
}
