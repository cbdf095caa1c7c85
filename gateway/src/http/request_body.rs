//! What follows a request's head.

use bytes::Bytes;

use super::body::Body;

#[derive(Default)]
pub(crate) enum RequestBody {
    #[default]
    None,
    Whole(Bytes),
    /// `length` is `None` if the client did not state it.
    Stream {
        body: Body,
        length: Option<u64>,
    },
    /// The client's half of a WebSocket. It has no frames until the origin has answered 101.
    Upgrade(Body),
}
