//! Reads an HTTP/1 body as frames.
//!
//! Chunks are parsed strictly. Where two programs could disagree on the end of a body, a request could be smuggled
//! inside it, so anything unusual is an error.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use httparse::Status;
use tokio::io::AsyncRead;
use tokio_util::io::poll_read_buf;

use crate::app::http::body::{BodyError, Frame, NextFrame};

/// The most bytes in a chunk's size line, with its extensions.
const MAX_SIZE_LINE: usize = 4096;
const MAX_TRAILER_BYTES: usize = 32 * 1024;
const MAX_TRAILERS: usize = 100;
/// The size of the read buffer for a body that has not arrived with its head.
const READ_SIZE: usize = 64 * 1024;
/// A read buffer with less room than this is replaced.
const MIN_READ: usize = 2048;

/// What is expected next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decoder {
    /// This many bytes of a body with `Content-Length`. Zero is the end of any body.
    Length(u64),
    /// Everything until the connection closes.
    UntilClose,
    ChunkSize,
    /// This many bytes of a chunk, and then its line ending.
    ChunkData(u64),
    Trailers,
}

impl Decoder {
    pub(crate) const DONE: Self = Self::Length(0);

    /// The next frame, from `input` and then from the stream. Bytes after the body stay in `input`.
    pub(crate) fn poll_frame<S: AsyncRead + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut S,
        input: &mut BytesMut,
    ) -> Poll<NextFrame> {
        loop {
            let frame = self.decode(input)?;
            if frame.is_some() || *self == Self::DONE {
                return Poll::Ready(Ok(frame));
            }
            if input.capacity() - input.len() < MIN_READ {
                input.reserve(if let Self::Length(left) = *self {
                    left.min(READ_SIZE as u64) as usize
                } else {
                    READ_SIZE
                });
            }
            match ready!(poll_read_buf(Pin::new(&mut *stream), cx, input)) {
                Ok(0) if *self == Self::UntilClose => *self = Self::DONE,
                Ok(0) | Err(_) => return Poll::Ready(Err(BodyError::Broken)),
                Ok(_) => {}
            }
        }
    }

    /// Takes a frame from `input`. `None` if the body has ended or more input is needed. Consecutive chunks become one
    /// frame, so that an origin's tiny chunks are not passed on one by one.
    pub(crate) fn decode(&mut self, input: &mut BytesMut) -> NextFrame {
        let mut data = BytesMut::new();
        while !input.is_empty() {
            *self = match *self {
                Self::DONE => break,
                Self::UntilClose => {
                    data = input.split();
                    break;
                }
                Self::Length(left) => Self::Length(move_bytes(input, &mut data, left)),
                Self::ChunkData(0) if input.len() < 2 => break,
                Self::ChunkData(0) if input.get_u16().to_be_bytes() == *b"\r\n" => Self::ChunkSize,
                Self::ChunkData(0) => return Err(BodyError::Broken),
                Self::ChunkData(left) => Self::ChunkData(move_bytes(input, &mut data, left)),
                Self::ChunkSize => match take_line(input, b"\r\n", MAX_SIZE_LINE)? {
                    Some(line) => match chunk_size(&line).ok_or(BodyError::Broken)? {
                        0 => Self::Trailers,
                        size => Self::ChunkData(size),
                    },
                    None => break,
                },
                Self::Trailers if input.starts_with(b"\r\n") => {
                    input.advance(2);
                    Self::DONE
                }
                Self::Trailers if !data.is_empty() => break,
                Self::Trailers => {
                    let Some(section) = take_line(input, b"\r\n\r\n", MAX_TRAILER_BYTES)? else { break };
                    *self = Self::DONE;
                    return trailers(&section);
                }
            };
        }
        Ok((!data.is_empty()).then(|| Frame::Data(data.freeze())))
    }
}

/// Moves up to `wanted` bytes, and returns how many are still wanted.
fn move_bytes(input: &mut BytesMut, data: &mut BytesMut, wanted: u64) -> u64 {
    let piece = input.split_to(wanted.min(input.len() as u64) as usize);
    let left = wanted - piece.len() as u64;
    data.unsplit(piece);
    left
}

/// Takes the bytes up to and including `ending`, if that has arrived. A line feed without a carriage return is an error.
fn take_line(input: &mut BytesMut, ending: &[u8], limit: usize) -> Result<Option<BytesMut>, BodyError> {
    for at in memchr::memchr_iter(b'\n', &input[..input.len().min(limit)]) {
        if !input[..at].ends_with(b"\r") {
            return Err(BodyError::Broken);
        }
        if input[..=at].ends_with(ending) {
            return Ok(Some(input.split_to(at + 1)));
        }
    }
    if input.len() < limit { Ok(None) } else { Err(BodyError::Broken) }
}

/// Extensions are ignored. `httparse` alone would read a line without digits as zero.
fn chunk_size(line: &[u8]) -> Option<u64> {
    match httparse::parse_chunk_size(line) {
        Ok(Status::Complete((length, size))) if length == line.len() && line[0].is_ascii_hexdigit() => Some(size),
        _ => None,
    }
}

fn trailers(section: &[u8]) -> NextFrame {
    match httparse::parse_headers(section, &mut [httparse::EMPTY_HEADER; MAX_TRAILERS]) {
        Ok(Status::Complete((length, lines))) if length == section.len() => Ok(Frame::trailers(lines.iter().copied())),
        _ => Err(BodyError::Broken),
    }
}
