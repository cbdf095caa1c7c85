//! Holds Levee's HTTP/1 parsers to Pingora's: wherever both accept a message, they must find the same body and end.

use std::io::Cursor;
use std::mem::MaybeUninit;

use bytes::{Buf, BytesMut};
use futures::FutureExt;
use pingora::protocols::http::v1::{client, server};

use super::peer;
use crate::app::downstream::h1::head::{self, Parsed};
use crate::app::downstream::h1::unusual::UnusualHead;
use crate::app::http::h1::{Decoder, encode};
use crate::app::http::{Frame, WriteBuffer};
use crate::app::proxy::ClientConfig;
use crate::app::upstream::h1::head as response_head;

/// A body that was read to its end.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Decoded {
    pub data: Vec<u8>,
    pub trailers: Option<Vec<u8>>,
    /// How many bytes came after it.
    pub left: usize,
}

/// Feeds `input` to the decoder `step` bytes at a time. `None` if the body is malformed or incomplete.
fn decode_in_steps(mut decoder: Decoder, input: &[u8], step: usize) -> Option<Decoded> {
    let (mut buffer, mut decoded) = (BytesMut::new(), Decoded::default());
    for piece in input.chunks(step) {
        buffer.extend_from_slice(piece);
        while let Some(frame) = decoder.decode(&mut buffer).ok()? {
            match frame {
                Frame::Data(data) => decoded.data.extend_from_slice(&data),
                Frame::Trailers(lines) => decoded.trailers = Some(lines),
            }
        }
    }
    matches!(decoder, Decoder::DONE | Decoder::UntilClose).then_some(Decoded { left: buffer.len(), ..decoded })
}

/// The result must not depend on how the bytes arrive, and must survive being sent on in chunks.
fn decode(decoder: Decoder, input: &[u8]) -> Option<Decoded> {
    let decoded = decode_in_steps(decoder, input, usize::MAX);
    for step in [1, 7] {
        assert_eq!(decode_in_steps(decoder, input, step), decoded);
    }
    let (decoded, mut output, mut is_chunked) = (decoded?, WriteBuffer::default(), true);
    let data = decoded.data.chunks(100).map(|piece| Frame::Data(piece.to_vec().into()));
    for frame in data.chain(decoded.trailers.clone().map(Frame::Trailers)).map(Some).chain([None]) {
        encode(&mut output, frame, &mut is_chunked);
    }
    let again = decode_in_steps(Decoder::ChunkSize, &output.bytes, usize::MAX).expect("what was encoded decodes");
    assert_eq!((&again.data, &again.trailers, again.left), (&decoded.data, &decoded.trailers, 0));
    Some(decoded)
}

fn at_once<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("all the bytes are there")
}

/// A request with its body. Pingora must accept whatever Levee does.
pub(super) fn request(input: &[u8]) -> Option<Decoded> {
    let mut slots = [const { MaybeUninit::uninit() }; 100];
    let (length, decoder) = match head::parse(input, &mut slots, peer(), &ClientConfig::default()) {
        Parsed::Plain { request, length, body_length } => {
            let again = UnusualHead::parse(&input[..length]).expect("Pingora takes what the lane takes");
            let headers = again.headers();
            let same = again.request(peer(), &headers);
            assert_eq!((same.method, same.host, same.target), (request.method, request.host, request.target));
            assert!(request.headers.iter().all(|header| same.lines(header.name).eq(request.lines(header.name))));
            assert_eq!((headers.len(), again.keeps_alive), (request.headers.len(), true));
            assert_eq!(again.decoder, Decoder::Length(body_length));
            (length, again.decoder)
        }
        Parsed::Unusual(length) => (length, UnusualHead::parse(&input[..length]).ok()?.decoder),
        Parsed::Partial | Parsed::Refused(_) => return None,
    };
    let decoded = decode(decoder, &input[length..])?;

    let mut session = server::HttpSession::new(Box::new(Cursor::new(input[..input.len() - decoded.left].to_vec())));
    session.set_read_timeout(None);
    assert_eq!(at_once(session.read_request()).expect("Pingora takes the head"), Some(length));
    let mut data = Vec::new();
    while let Some(piece) = at_once(session.read_body_bytes()).expect("Pingora takes the body") {
        data.extend_from_slice(&piece);
    }
    assert_eq!(data, decoded.data);
    Some(decoded)
}

/// What an origin sends in answer to a GET. Also returns whether Levee would reuse the connection, in which case Pingora
/// must accept the response too.
pub(super) fn response(input: &[u8]) -> Option<(Decoded, bool)> {
    let (mut rest, mut statuses, mut is_reusable) = (input, Vec::new(), true);
    let last = loop {
        let parsed = response_head::parse(rest, false).ok()??;
        assert!(matches!(response_head::parse(&rest[..parsed.length - 1], false), Ok(None)));
        rest.advance(parsed.length);
        statuses.push(parsed.head.status);
        is_reusable &= parsed.is_reusable;
        if parsed.head.is_final() {
            break parsed;
        }
    };
    let decoded = decode(last.decoder, rest).filter(|_| last.head.status != 101)?;
    assert!(
        last.head
            .head()
            .length()
            .is_none_or(|length| last.decoder == Decoder::DONE || length == decoded.data.len() as u64)
    );

    let mut session = client::HttpSession::new(Box::new(Cursor::new(input[..input.len() - decoded.left].to_vec())));
    let mut read = || {
        for &status in &statuses {
            at_once(session.read_response()).ok()?;
            assert_eq!(session.get_status()?, status);
        }
        let mut data = Vec::new();
        while let Some(piece) = at_once(session.read_body_bytes()).ok()? {
            data.extend_from_slice(&piece);
        }
        Some(data)
    };
    match read() {
        Some(data) => assert_eq!(data, decoded.data),
        None => assert!(!is_reusable, "Pingora refuses a response after which Levee would reuse the connection"),
    }
    let is_reusable = is_reusable && decoded.left == 0;
    Some((decoded, is_reusable))
}

#[cfg(test)]
mod tests;
