//! Writes a body's frames as HTTP/1.

use std::io::Write;

use crate::app::http::body::Frame;
use crate::app::http::write_buffer::WriteBuffer;

/// Appends a frame, or the end of the body for `None`. Data may be appended only while `output` has no tail.
///
/// Only a chunked body can carry trailers, which also end it: the `None` after them adds nothing.
pub(crate) fn encode(output: &mut WriteBuffer, frame: Option<Frame>, is_chunked: &mut bool) {
    let out = &mut output.bytes;
    match frame {
        Some(Frame::Data(data)) if *is_chunked => {
            // Writing to a vector cannot fail.
            let _ = write!(out, "{:x}\r\n", data.len());
            out.reserve_exact(data.len() + "\r\n0\r\n\r\n".len());
            out.extend_from_slice(&data);
            out.extend_from_slice(b"\r\n");
        }
        Some(Frame::Data(data)) if data.len() > WriteBuffer::MAX_COPIED => output.tail = data,
        Some(Frame::Data(data)) => out.extend_from_slice(&data),
        _ if !std::mem::take(is_chunked) => {}
        Some(Frame::Trailers(lines)) => out.extend([b"0\r\n".as_slice(), &lines, b"\r\n"].concat()),
        None => out.extend_from_slice(b"0\r\n\r\n"),
    }
}
