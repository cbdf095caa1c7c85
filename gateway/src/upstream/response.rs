//! The head of a server's response, copied out of the connection's buffer.

use crate::app::http::{ResponseHead, fields};

pub(super) const MAX_HEAD_SIZE: usize = 1 << 20;

pub(crate) struct OwnedHead {
    pub status: u16,
    /// The reason phrase, and then the serialised end-to-end header lines.
    text: Vec<u8>,
    reason_end: usize,
    count: usize,
    pub(super) is_message_stream: bool,
    pub(super) has_length: bool,
}

impl OwnedHead {
    pub(super) fn new(head: ResponseHead<'_>) -> Self {
        let head = head.end_to_end();
        let size: usize = head.headers.iter().map(|header| header.name.len() + header.value.len() + 4).sum();
        let mut text = Vec::with_capacity(head.reason.len() + size);
        text.extend_from_slice(head.reason.as_bytes());
        head.headers.iter().for_each(|header| fields::write(&mut text, header.name, header.value));
        Self {
            status: head.status,
            text,
            reason_end: head.reason.len(),
            count: head.headers.len(),
            is_message_stream: head.is_message_stream(),
            has_length: head.header("content-length").is_some(),
        }
    }

    pub(crate) fn head(&self) -> ResponseHead<'_> {
        let (reason, lines) = self.text.split_at(self.reason_end);
        let mut headers = Vec::with_capacity(self.count + 1);
        headers.extend(fields::read(lines));
        ResponseHead { status: self.status, reason: str::from_utf8(reason).unwrap_or_default(), headers }
    }

    /// Gives each header that has the first name of a pair the second.
    pub(crate) fn rename(&mut self, pairs: &[(&str, &'static str)]) {
        let (mut head, mut has_any) = (self.head(), false);
        for header in &mut head.headers {
            if let Some((_, new)) = pairs.iter().find(|(old, _)| header.name.eq_ignore_ascii_case(old)) {
                (header.name, has_any) = (new, true);
            }
        }
        if has_any {
            *self = Self::new(head);
        }
    }

    /// False for an interim (1xx) response, after which another head follows.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self.status, 101 | 200..)
    }
}
