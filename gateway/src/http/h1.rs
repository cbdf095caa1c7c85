//! How HTTP/1 frames a body (RFC 9112 §6 and §7). Connections to clients and to origins both use this.

mod decoder;
mod encoder;

pub(crate) use self::decoder::Decoder;
pub(crate) use self::encoder::encode;
