//! A response's status and headers, borrowed, in the form that HTTP's rules are applied to.

use std::time::SystemTime;

use http::StatusCode;
use httparse::Header;
use pingora::http::ResponseHeader;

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

    /// The end-to-end part of a response.
    pub fn of(response: &'a ResponseHeader) -> Self {
        let headers = fields::of_map(&response.headers, response.case_header_iter().map(|(name, _)| name.as_slice()));
        let mut head = Self {
            status: response.status.as_u16(),
            reason: response.get_reason_phrase().unwrap_or_default(),
            headers,
        };
        if head.header("transfer-encoding").is_some() {
            head.remove("content-length");
        }
        fields::drop_connection_options(&mut head.headers);
        let switches = head.status == 101;
        head.headers.retain(|header| {
            !fields::is_hop_by_hop(header.name) || switches && header.name.eq_ignore_ascii_case("upgrade")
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

    /// Moves the chosen headers out, as written lines.
    pub fn take(&mut self, chosen: impl Fn(&str) -> bool) -> Vec<u8> {
        let mut lines = Vec::new();
        for header in self.headers.extract_if(.., |header| chosen(header.name)) {
            fields::write(&mut lines, header.name, header.value);
        }
        lines
    }

    /// Takes over the headers of a 304, except those that describe the stored bytes (RFC 9111 §3.2).
    pub fn update(&mut self, not_modified: &ResponseHead<'a>) {
        let updates = |name: &str| !fields::is_one_of(name, &["content-encoding", "content-length", "etag"]);
        self.remove("date");
        self.headers.retain(|header| !(updates(header.name) && not_modified.header(header.name).is_some()));
        self.headers.extend(not_modified.headers.iter().filter(|header| updates(header.name)));
    }
}
