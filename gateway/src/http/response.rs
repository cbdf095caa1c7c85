//! The response to one request: a shared [`PreparedResponse`], plus whatever is particular to this request.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::body::Body;
use super::cache_status::CacheStatus;
use super::conditions::{self, Part};
use super::esi::Esi;
use super::pages::{self, Problem};
use super::prepared::PreparedResponse;
use super::request::Request;
use super::slices::Slices;
use super::source::Source;
use super::{date, fields};

pub(crate) struct Response {
    pub prepared: Arc<PreparedResponse>,
    /// What the request's conditions and range select of it.
    pub part: Part,
    pub source: Source,
    pub cache_status: CacheStatus,
    /// The `Age` header in seconds, for a response from the cache.
    pub age: Option<u64>,
    /// Serialised header lines for this client only, such as a `Set-Cookie` that was left out of the stored entry.
    pub extra_headers: Vec<u8>,
    /// The lines that the route has worked out for this request. Its overrides do not remove them.
    pub route_headers: Vec<u8>,
    /// The body, if it is streamed rather than held in `prepared`.
    pub stream: Option<Box<Body>>,
    /// Set for a large object until `stream` has been opened on its slices.
    pub slices: Option<Arc<Slices>>,
    pub esi: Esi,
    /// A waiting room's answer, which the route's `error_pages` and caching headers must not replace.
    pub is_of_room: bool,
    /// It sets a pass, so a route's `Cache-Control` must not let a shared cache keep it.
    pub has_room_cookie: bool,
}

/// What the metrics and the access log need to know of a response.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub source: Source,
    pub status: u16,
    /// The `detail` in `Cache-Status` of a request that was forwarded.
    pub reason: Option<&'static str>,
}

/// The headers that a route sets on, or removes from, all its responses.
#[derive(Clone, Default)]
pub struct HeaderOverrides {
    /// Headers with these names are removed.
    pub names: Vec<String>,
    /// These serialised lines are then added.
    pub lines: Vec<u8>,
}

impl HeaderOverrides {
    /// The same, except that the chosen headers are left as they are.
    pub(crate) fn without(&self, chosen: impl Fn(&str) -> bool) -> Self {
        let mut lines = Vec::new();
        let kept = fields::read(&self.lines).filter(|header| !chosen(header.name));
        kept.for_each(|header| fields::write(&mut lines, header.name, header.value));
        Self { names: self.names.iter().filter(|name| !chosen(name)).cloned().collect(), lines }
    }
}

impl Response {
    pub(crate) fn new(prepared: Arc<PreparedResponse>, source: Source) -> Self {
        let (part, cache_status, esi) = (Part::Whole, CacheStatus::None, Esi::None);
        let (extra_headers, route_headers) = Default::default();
        Self {
            prepared,
            part,
            source,
            cache_status,
            age: None,
            extra_headers,
            route_headers,
            stream: None,
            slices: None,
            esi,
            is_of_room: false,
            has_room_cookie: false,
        }
    }

    pub(crate) fn refusal(problem: Problem) -> Self {
        Self::new(problem.prepare(), Source::Refused)
    }

    pub(crate) fn rate_limited(retry_after: Duration) -> Self {
        Self::new(pages::too_many_requests(), Source::Limited).with_retry_after(retry_after)
    }

    pub(crate) fn busy(request: &Request<'_>) -> Self {
        Self::new(pages::busy(request), Source::Limited).with_retry_after(Duration::from_secs(3))
    }

    pub(crate) fn with_retry_after(mut self, wait: Duration) -> Self {
        let seconds = (wait.as_secs_f64().ceil() as u64).max(1);
        fields::write(&mut self.extra_headers, "Retry-After", itoa::Buffer::new().format(seconds).as_bytes());
        self
    }

    pub(crate) fn with_cache_status(self, cache_status: impl Into<CacheStatus>) -> Self {
        Self { cache_status: cache_status.into(), ..self }
    }

    /// Gives this response a head of its own, with one header replaced and the `removed` ones left out.
    pub(crate) fn replace_header(&mut self, name: &str, value: &[u8], removed: impl Fn(&str) -> bool) {
        let (old, mut head) = (&self.prepared, self.prepared.to_head());
        head.headers.retain(|header| !removed(header.name));
        head.set(name, value);
        self.prepared = Arc::new(PreparedResponse {
            body: old.body.clone(),
            ..PreparedResponse::without_body(&head, old.length())
        });
    }

    /// Forbids caches further on to share it, and leaves its other directives as they are.
    pub(crate) fn make_private(&mut self) {
        let head = self.prepared.to_head();
        let is_for_shared_caches = |directive: &&[u8]| {
            let name = fields::split_cookie(directive).0;
            ["public", "private", "s-maxage", "proxy-revalidate"]
                .iter()
                .any(|other| name.eq_ignore_ascii_case(other.as_bytes()))
        };
        let kept = head.members("cache-control").filter(|directive| !is_for_shared_caches(directive));
        let value = Vec::from_iter([b"private".as_slice()].into_iter().chain(kept)).join(b", ".as_slice());
        self.replace_header("Cache-Control", &value, |name| {
            fields::is_cache_control(name) && !name.eq_ignore_ascii_case("expires")
        });
    }

    /// Applies the request's conditional and `Range` headers to a response whose body is in memory or on disk.
    pub(crate) fn with_conditions(self, request: &Request<'_>) -> Self {
        Self { part: conditions::part(request, &self.prepared, self.whole_length()), ..self }
    }

    fn whole_length(&self) -> u64 {
        match self.prepared.body.len() {
            0 => self.prepared.length().unwrap_or(0),
            length => length as u64,
        }
    }

    /// Which bytes of a body that is on disk are sent to a request with this method.
    pub(crate) fn wanted_bytes(&self, method: &str) -> Range<u64> {
        match &self.part {
            Part::Whole if method != "HEAD" => 0..self.whole_length(),
            Part::Bytes(range) => range.clone(),
            _ => 0..0,
        }
    }

    pub(crate) fn status(&self) -> u16 {
        match self.part {
            Part::Whole => self.prepared.status,
            Part::NotModified => 304,
            Part::Bytes(_) => 206,
            Part::Unsatisfiable => 416,
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        let reason = if let CacheStatus::Forward(forward) = self.cache_status { forward.detail } else { None };
        Summary { source: self.source, status: self.status(), reason }
    }

    /// Which bytes of the prepared body are sent to a request with this method. Not for a streamed response.
    pub(crate) fn body_range(&self, method: &str) -> Range<usize> {
        match &self.part {
            Part::Whole if method != "HEAD" => 0..self.prepared.body.len(),
            Part::Bytes(range) => range.start as usize..range.end as usize,
            _ => 0..0,
        }
    }

    /// Appends the status line and every end-to-end header line, without the blank line that ends a head.
    pub(crate) fn write_head(&self, out: &mut Vec<u8>, overrides: &HeaderOverrides) {
        if self.part == Part::Whole && overrides.names.is_empty() && overrides.lines.is_empty() {
            out.extend_from_slice(&self.prepared.head);
            out.extend_from_slice(&self.extra_headers);
        } else {
            self.write_edited_head(out, overrides);
        }
        if !self.route_headers.is_empty() {
            out.extend_from_slice(&self.route_headers);
        }
        if !self.prepared.has_date {
            fields::write(out, "Date", &date::now());
        }
        if let Some(age) = self.age {
            fields::write(out, "Age", itoa::Buffer::new().format(age).as_bytes());
        }
        if !fields::is_one_of("cache-status", &overrides.names) {
            self.cache_status.write(out, &self.prepared.earlier_caches);
        }
    }

    fn write_edited_head(&self, out: &mut Vec<u8>, overrides: &HeaderOverrides) {
        const CONTENT_HEADERS: [&str; 4] = ["content-length", "content-type", "content-encoding", "content-language"];
        let (status_line, lines) = self.prepared.split_head();
        let (status_line, omitted): (&[u8], &[&str]) = match self.part {
            Part::Whole => (status_line, &[]),
            Part::NotModified => (b"HTTP/1.1 304 Not Modified\r\n", &CONTENT_HEADERS),
            Part::Bytes(_) => (b"HTTP/1.1 206 Partial Content\r\n", &["content-length", "content-range"]),
            Part::Unsatisfiable => (b"HTTP/1.1 416 Range Not Satisfiable\r\n", &[]),
        };
        out.extend_from_slice(status_line);
        for header in fields::read(lines).chain(fields::read(&self.extra_headers)) {
            // A 416 drops nearly all headers. With the entry's `Cache-Control`, another cache could store the error.
            let is_kept = self.part != Part::Unsatisfiable || fields::is_one_of(header.name, &["date", "set-cookie"]);
            if is_kept && !fields::is_one_of(header.name, omitted) && !fields::is_one_of(header.name, &overrides.names)
            {
                fields::write(out, header.name, header.value);
            }
        }
        out.extend_from_slice(&overrides.lines);
        // Without it, a cache downstream would give a compressed body to clients that cannot read it.
        if fields::is_one_of("vary", &overrides.names) && varies_by_coding(lines) && !varies_by_coding(&overrides.lines)
        {
            fields::write(out, "Vary", b"Accept-Encoding");
        }
        let length = self.prepared.length().unwrap_or_default();
        // Writing to a vector cannot fail.
        let _ = match &self.part {
            Part::Bytes(Range { start, end }) => {
                write!(out, "Content-Range: bytes {start}-{}/{length}\r\nContent-Length: {}\r\n", end - 1, end - start)
            }
            Part::Unsatisfiable => write!(out, "Content-Range: bytes */{length}\r\nContent-Length: 0\r\n"),
            Part::Whole | Part::NotModified => Ok(()),
        };
    }
}

fn varies_by_coding(lines: &[u8]) -> bool {
    let vary = fields::read(lines).filter(|header| header.name.eq_ignore_ascii_case("vary"));
    vary.flat_map(|header| fields::members(header.value)).any(|name| name.eq_ignore_ascii_case(b"accept-encoding"))
}
