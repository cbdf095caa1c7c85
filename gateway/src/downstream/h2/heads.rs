//! Converts a response's head from HTTP/1 text, in which entries are stored, to the header map that `h2` takes.

use bytes::Bytes;
use http::StatusCode;

use crate::app::http::h2::header_map;

/// The header lines, without the status line.
pub(super) fn lines(head: &[u8]) -> &[u8] {
    &head[memchr::memchr(b'\n', head).map_or(0, |end| end + 1)..]
}

/// `lines` is empty if they are spliced into the frame instead.
pub(super) fn build(status: u16, lines: &[u8]) -> Option<http::Response<()>> {
    let mut head = http::Response::new(());
    *head.status_mut() = StatusCode::from_u16(status).ok()?;
    if !lines.is_empty() {
        *head.headers_mut() = header_map(&Bytes::copy_from_slice(lines))?;
    }
    Some(head)
}
