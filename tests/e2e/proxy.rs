//! What passes through: headers, streams, and input that must not.

mod bounds;
mod forwarding;
mod framing;
mod streaming;
mod websockets;
