//! What one request gets: a shared reply, the part of it that was asked for, and the lines that are this request's own.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use pingora::protocols::http::date::get_cached_date;

pub use super::body::{Body, BodyStream, TeeMessage};
pub use super::cache_status::{CacheStatus, Forward, ForwardReason};
use super::conditions::{self, Part};
use super::fields;
use super::pages::{self, Problem};
use super::prepared::PreparedResponse;
use super::request::Request;
use crate::app::observe::Source;
use crate::app::upstream::UpstreamError;

pub struct Response {
    pub reply: Arc<PreparedResponse>,
    pub part: Part,
    pub source: Source,
    pub cache_status: CacheStatus,
    /// In seconds, for a reply that was stored.
    pub age: Option<u64>,
    /// Header lines for this client alone, such as the `Set-Cookie` of a response that is stored without it.
    pub own_lines: Vec<u8>,
    /// The body, if it is still to come.
    pub rest: Option<Box<BodyStream>>,
}

/// The headers that a route sets on, or removes from, all its responses.
#[derive(Default)]
pub struct HeaderOverrides {
    pub names: Vec<String>,
    pub lines: Vec<u8>,
}

impl Response {
    pub fn new(reply: Arc<PreparedResponse>, source: Source) -> Self {
        let cache_status = CacheStatus::Silent;
        Self { reply, part: Part::Whole, source, cache_status, age: None, own_lines: Vec::new(), rest: None }
    }

    pub fn refusal(problem: Problem) -> Self {
        Self::new(problem.reply(), Source::Refused)
    }

    pub fn failure(request: &Request<'_>, failure: UpstreamError) -> Self {
        let problem = match failure {
            UpstreamError::Busy => {
                return Self::new(pages::waiting(request), Source::Limited).retry_after(Duration::from_secs(3));
            }
            UpstreamError::Unreachable => Problem::new(502, "The origin cannot be reached."),
            UpstreamError::Broken => Problem::new(502, "The origin's response was malformed or cut short."),
            UpstreamError::TimedOut => Problem::new(504, "The origin did not answer in time."),
        };
        Self::new(problem.reply(), Source::Error)
    }

    pub fn retry_after(mut self, wait: Duration) -> Self {
        let seconds = (wait.as_secs_f64().ceil() as u64).max(1);
        fields::write(&mut self.own_lines, "Retry-After", itoa::Buffer::new().format(seconds).as_bytes());
        self
    }

    pub fn with_status(self, cache_status: CacheStatus) -> Self {
        Self { cache_status, ..self }
    }

    /// Narrows a complete reply to what the request's conditions and range ask for.
    pub fn narrowed(self, request: &Request<'_>) -> Self {
        Self { part: conditions::part(request, &self.reply, self.reply.body.len() as u64), ..self }
    }

    pub fn status(&self) -> u16 {
        match self.part {
            Part::Whole => self.reply.status,
            Part::NotModified => 304,
            Part::Bytes(_) => 206,
            Part::Unsatisfiable => 416,
        }
    }

    /// Which bytes of the reply's body are sent to a request with this method.
    pub fn span(&self, method: &str) -> Range<usize> {
        match &self.part {
            Part::Whole if method != "HEAD" => 0..self.reply.body.len(),
            Part::Bytes(range) => range.start as usize..range.end as usize,
            _ => 0..0,
        }
    }

    /// Appends the status line and every end-to-end header line.
    pub fn write_head(&self, out: &mut Vec<u8>, overrides: &HeaderOverrides) {
        if self.part == Part::Whole && overrides.names.is_empty() {
            out.extend_from_slice(&self.reply.head);
            out.extend_from_slice(&self.own_lines);
        } else {
            self.write_edited_head(out, overrides);
        }
        if !self.reply.has_date {
            fields::write(out, "Date", get_cached_date().as_bytes());
        }
        if let Some(age) = self.age {
            fields::write(out, "Age", itoa::Buffer::new().format(age).as_bytes());
        }
        if !fields::is_one_of("cache-status", &overrides.names) {
            self.cache_status.write(out, &self.reply.earlier_caches);
        }
    }

    fn write_edited_head(&self, out: &mut Vec<u8>, overrides: &HeaderOverrides) {
        const OF_THE_BODY: [&str; 4] = ["content-length", "content-type", "content-encoding", "content-language"];
        let (status_line, lines) = self.reply.split_head();
        let (status_line, left_out): (&[u8], &[&str]) = match self.part {
            Part::Whole => (status_line, &[]),
            Part::NotModified => (b"HTTP/1.1 304 Not Modified\r\n", &OF_THE_BODY),
            Part::Bytes(_) => (b"HTTP/1.1 206 Partial Content\r\n", &["content-length", "content-range"]),
            Part::Unsatisfiable => (b"HTTP/1.1 416 Range Not Satisfiable\r\n", &[]),
        };
        out.extend_from_slice(status_line);
        for header in fields::read(lines).chain(fields::read(&self.own_lines)) {
            // A 416 that kept the entry's lifetime could be stored downstream in the entry's place.
            let belongs = self.part != Part::Unsatisfiable || fields::is_one_of(header.name, &["date", "set-cookie"]);
            if belongs && !fields::is_one_of(header.name, left_out) && !fields::is_one_of(header.name, &overrides.names)
            {
                fields::write(out, header.name, header.value);
            }
        }
        out.extend_from_slice(&overrides.lines);
        let length = self.reply.body.len();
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
