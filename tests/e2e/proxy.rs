//! What passes through: headers, streams, and input that must not.

mod bounds;
mod forwarding;
mod framing;
mod hang_ups;
mod interim;
mod origin_framing;
mod pipelining;
pub mod site;
mod streaming;
mod trailers;
mod unusual;
mod uploads;
mod websockets;
