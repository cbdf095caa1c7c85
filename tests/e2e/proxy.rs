//! What passes through: headers, streams, and input that must not.

mod bounds;
mod forwarding;
mod framing;
mod interim;
pub mod site;
mod streaming;
mod trailers;
mod uploads;
mod websockets;
