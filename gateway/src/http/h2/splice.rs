//! Adds a response's header fields to the HEADERS frame that `h2` writes for it.
//!
//! `h2` takes headers only as a map, which it then compresses. That would take a sixth of the CPU time of a cache hit.
//! So `h2` is given the status alone, and the fields are appended to its frame on the way to the socket. They are
//! literals that leave HPACK's table untouched (RFC 7541 §6.2.2), so `h2`'s own encoder stays in step with the client.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::app::http::fields;

/// A frame's length (3 bytes), type, flags and stream (4 bytes): RFC 9113 §4.1.
const FRAME_HEADER_SIZE: usize = 9;
const DATA_FRAME: u8 = 0;
const HEADERS_FRAME: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
/// Larger heads are left to `h2`, which compresses them and can split them over several frames.
const MAX_LINES_SIZE: usize = 2048;
/// The most blocks queued on a connection. Beyond it, headers go through `h2`.
const MAX_PENDING: usize = 64;

/// Encoded fields that wait for their frame, on one connection.
#[derive(Clone, Default)]
pub(crate) struct PendingFields(Arc<Mutex<Vec<FieldBlock>>>);

struct FieldBlock {
    stream: u32,
    encoded: Vec<u8>,
}

/// Follows the frames that a server's connection writes.
pub(super) struct Splicer {
    pending: PendingFields,
    header: [u8; FRAME_HEADER_SIZE],
    header_length: usize,
    payload_left: usize,
    /// What to append to the current frame.
    suffix: Vec<u8>,
    data_bytes: u64,
}

impl PendingFields {
    /// Queues serialised header lines for the next HEADERS frame of `stream`, which must carry only a status. If this
    /// returns false, the caller has to give the headers to `h2` instead.
    ///
    /// `lines` must be valid and free of hop-by-hop headers, because `h2`'s checks are bypassed.
    pub(crate) fn push(&self, stream: u32, lines: &[u8]) -> bool {
        let mut blocks = self.0.lock();
        let has_room = lines.len() <= MAX_LINES_SIZE && blocks.len() < MAX_PENDING;
        if has_room {
            blocks.push(FieldBlock { stream, encoded: encode(lines) });
        }
        has_room
    }

    /// Removes and returns the stream's fields: when its HEADERS frame is written, or when `h2` has refused the frame.
    pub(crate) fn take(&self, stream: u32) -> Option<Vec<u8>> {
        let mut blocks = self.0.lock();
        let index = blocks.iter().position(|block| block.stream == stream)?;
        Some(blocks.swap_remove(index).encoded)
    }

    /// Drops the fields of streams that were reset before their frame was written. Call it only when `h2` has no open
    /// stream and no buffered frame, or a response would go out without its headers.
    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Splicer {
    pub(super) fn new(pending: PendingFields) -> Self {
        let (header, header_length, payload_left, suffix, data_bytes) = Default::default();
        Self { pending, header, header_length, payload_left, suffix, data_bytes }
    }

    /// The size of the DATA frames since the last call.
    pub(super) fn take_data_bytes(&mut self) -> u64 {
        std::mem::take(&mut self.data_bytes)
    }

    /// Copies the next bytes from `h2` to `out`. They may begin and end anywhere in a frame.
    pub(super) fn copy(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) {
        while !bytes.is_empty() {
            let piece;
            if self.payload_left > 0 {
                (piece, bytes) = bytes.split_at(self.payload_left.min(bytes.len()));
                out.extend_from_slice(piece);
                self.payload_left -= piece.len();
                if self.payload_left == 0 {
                    out.extend(std::mem::take(&mut self.suffix));
                }
            } else {
                (piece, bytes) = bytes.split_at((FRAME_HEADER_SIZE - self.header_length).min(bytes.len()));
                self.header[self.header_length..][..piece.len()].copy_from_slice(piece);
                self.header_length += piece.len();
                if self.header_length == FRAME_HEADER_SIZE {
                    self.begin_frame(out);
                }
            }
        }
    }

    fn begin_frame(&mut self, out: &mut Vec<u8>) {
        let [high, middle, low, kind, flags, stream @ ..] = self.header;
        let length = u32::from_be_bytes([0, high, middle, low]);
        if kind == HEADERS_FRAME {
            self.suffix = self.pending.take(u32::from_be_bytes(stream)).unwrap_or_default();
            // Appending is right only if the frame is a whole, unpadded block.
            debug_assert!(self.suffix.is_empty() || length > 0 && flags & !END_STREAM == END_HEADERS);
            self.header[..3].copy_from_slice(&(length + self.suffix.len() as u32).to_be_bytes()[1..]);
        } else if kind == DATA_FRAME {
            self.data_bytes += u64::from(length);
        }
        out.extend_from_slice(&self.header);
        (self.header_length, self.payload_left) = (0, length as usize);
    }
}

fn encode(lines: &[u8]) -> Vec<u8> {
    const LITERAL_WITHOUT_INDEXING: u8 = 0;
    let mut out = Vec::with_capacity(lines.len());
    for header in fields::read(lines) {
        out.push(LITERAL_WITHOUT_INDEXING);
        write_length(&mut out, header.name.len());
        out.extend(header.name.bytes().map(|byte| byte.to_ascii_lowercase()));
        write_length(&mut out, header.value.len());
        out.extend_from_slice(header.value);
    }
    out
}

/// The length of a string that is not Huffman-coded: an integer with a prefix of seven bits (RFC 7541 §5.1).
fn write_length(out: &mut Vec<u8>, length: usize) {
    let Some(mut rest) = length.checked_sub(127) else { return out.push(length as u8) };
    out.push(127);
    while rest >= 128 {
        out.push(128 | (rest % 128) as u8);
        rest /= 128;
    }
    out.push(rest as u8);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, 4], &stream.to_be_bytes(), payload].concat()
    }

    #[test]
    fn a_connection_holds_a_bounded_number_of_small_heads() {
        let pending = PendingFields::default();
        assert!(!pending.push(1, format!("A: {}\r\n", "b".repeat(MAX_LINES_SIZE)).as_bytes()));
        assert_eq!((0..1000).filter(|&stream| pending.push(stream, b"A: b\r\n")).count(), MAX_PENDING);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn fields_reach_only_their_own_frame_however_the_bytes_are_cut(
            body in prop::collection::vec(0..4u8, 0..40),
            piece_size in 1..100usize,
        ) {
            let pending = PendingFields::default();
            assert!(pending.push(3, b"X-A: b\r\n") && pending.push(1, b"Age: 7\r\n"));
            let written = |first: &[u8], second: &[u8]| {
                let body_and_trailers = [frame(0, 1, &body), frame(1, 1, b"\xbe")].concat();
                [frame(8, 3, &[0, 0, 0, 1]), frame(1, 1, first), body_and_trailers, frame(1, 3, second)].concat()
            };
            let (mut splicer, mut out) = (Splicer::new(pending), Vec::new());
            written(b"\x88", b"\x8d").chunks(piece_size).for_each(|piece| splicer.copy(piece, &mut out));
            prop_assert_eq!(out, written(b"\x88\0\x03age\x017", b"\x8d\0\x03x-a\x01b"));
        }
    }
}
