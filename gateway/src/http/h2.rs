//! Levee's types on the `h2` crate's streams. Connections to clients and to origins both use this.

mod io;
mod receiver;
mod sender;
mod splice;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) use self::io::BatchedIo;
pub(crate) use self::receiver::Receiver;
pub(crate) use self::sender::Sender;
pub(crate) use self::splice::PendingFields;
use super::fields;

/// The most streams that are open at once on one connection.
pub(crate) const MAX_STREAMS: u32 = 100;
/// How much a peer may send on one stream before Levee has passed it on.
pub(crate) const STREAM_WINDOW: u32 = 256 * 1024;
/// Room for every stream's window, so that stalled streams never hold up the others.
pub(crate) const CONNECTION_WINDOW: u32 = MAX_STREAMS * STREAM_WINDOW;
/// How much of one stream's body may wait in `h2` for the socket.
pub(crate) const SEND_BUFFER: usize = 64 * 1024;

/// Converts serialised field lines. The values share the memory of `lines`.
pub(crate) fn header_map(lines: &Bytes) -> Option<HeaderMap> {
    let mut map = HeaderMap::try_with_capacity(memchr::memchr_iter(b'\n', lines).count()).ok()?;
    for header in fields::read(lines) {
        let value = HeaderValue::from_maybe_shared(lines.slice_ref(header.value)).ok()?;
        map.append(HeaderName::from_bytes(header.name.as_bytes()).ok()?, value);
    }
    Some(map)
}
