//! Responses that are ready to send: serialised once, then shared by every request that they answer.

use std::sync::Arc;

use bytes::Bytes;
use httparse::Header;
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::fields;
pub(super) use super::head::ResponseHead;
use super::sealed::{self, SealedFile};

#[derive(Debug, Deserialize, Serialize)]
pub struct PreparedResponse {
    pub status: u16,
    /// The status line and the header lines, without the blank line: each response adds lines of its own.
    pub head: Bytes,
    /// The `Cache-Status` members of caches nearer the origin.
    pub earlier_caches: Bytes,
    pub has_date: bool,
    pub body: Bytes,
    /// The memory file that `body` maps, if it has been moved to one.
    #[serde(skip)]
    pub file: Option<SealedFile>,
}

impl PreparedResponse {
    pub fn new(head: &ResponseHead<'_>, body: Bytes) -> Self {
        let length = (!matches!(head.status, 100..200 | 204 | 304)).then_some(body.len() as u64);
        Self { body, ..Self::without_body(head, length) }
    }

    /// For a response whose body is streamed separately, or that answers a HEAD.
    pub fn without_body(head: &ResponseHead<'_>, length: Option<u64>) -> Self {
        let size = head.headers.iter().map(|header| header.name.len() + header.value.len() + 4).sum::<usize>();
        let mut out = Vec::with_capacity(size + head.reason.len() + 48);
        let mut numbers = itoa::Buffer::new();
        for piece in ["HTTP/1.1 ", numbers.format(head.status), " ", head.reason, "\r\n"] {
            out.extend_from_slice(piece.as_bytes());
        }
        let mut earlier_caches = Vec::new();
        for header in &head.headers {
            if header.name.eq_ignore_ascii_case("cache-status") {
                earlier_caches.push(header.value);
            } else if !header.name.eq_ignore_ascii_case("content-length") && !fields::is_for_levee(header.name) {
                fields::write(&mut out, header.name, header.value);
            }
        }
        if let Some(length) = length {
            fields::write(&mut out, "Content-Length", numbers.format(length).as_bytes());
        }
        Self {
            status: head.status,
            head: out.into(),
            earlier_caches: earlier_caches.join(b", ".as_slice()).into(),
            has_date: head.header("date").is_some(),
            body: Bytes::new(),
            file: None,
        }
    }

    /// A copy of the head, with this body.
    pub(crate) fn with_body(&self, body: Bytes) -> Self {
        Self { head: self.head.clone(), earlier_caches: self.earlier_caches.clone(), body, file: None, ..*self }
    }

    /// Whether the body is large enough to gain from a memory file, and is not in one yet.
    pub fn is_worth_sealing(&self) -> bool {
        self.body.len() >= sealed::MIN_SIZE && self.file.is_none()
    }

    /// A copy with its body in a memory file. `None` if that gains nothing, or no more files may be open.
    pub fn sealed(&self) -> Option<Self> {
        let (file, body) = self.is_worth_sealing().then(|| SealedFile::copy(&self.body))??;
        Some(Self { file: Some(file), ..self.with_body(body) })
    }

    /// Counts a large body in the budget. The response must not have been shared yet.
    pub(crate) fn track(self: &mut Arc<Self>, budget: &Arc<Budget>) {
        if let Some(this) = Arc::get_mut(self) {
            this.body = budget.track(std::mem::take(&mut this.body));
        }
    }

    /// The status line with its line ending, and the header lines.
    pub fn split_head(&self) -> (&[u8], &[u8]) {
        self.head.split_at(memchr::memchr(b'\n', &self.head).map_or(0, |end| end + 1))
    }

    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        fields::read(self.split_head().1)
    }

    /// The first line of a header.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().find(|header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
    }

    /// The whole body's length, if the head states it.
    pub(crate) fn length(&self) -> Option<u64> {
        self.header("content-length").and_then(fields::number)
    }

    /// Parses the serialised head back. The `Levee-*` headers were not kept.
    pub fn to_head(&self) -> ResponseHead<'_> {
        let reason = self.split_head().0.get("HTTP/1.1 200 ".len()..).and_then(|text| str::from_utf8(text).ok());
        let mut head = ResponseHead {
            status: self.status,
            reason: reason.unwrap_or_default().trim_end(),
            headers: self.headers().collect(),
        };
        if !self.earlier_caches.is_empty() {
            head.set("Cache-Status", &self.earlier_caches);
        }
        head
    }

    /// Its size in memory. The body is rounded up to the allocator's size classes, of which each doubling has four.
    pub fn size(&self) -> usize {
        let step = (self.body.len().next_power_of_two() / 8).max(1);
        self.head.len() + self.earlier_caches.len() + self.body.len().next_multiple_of(step)
    }
}
