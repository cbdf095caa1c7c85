//! Client connections: accepting them, TLS, reading requests and writing responses.
//!
//! `workers` accepts a connection and `service` hands it to `h1` or `h2`. Common HTTP/1 requests are parsed and answered
//! directly in `h1`, the "hit lane". All other requests, and all of HTTP/2, go through a Pingora `session`. Either way
//! the request is then run through the same `proxy::Pipeline`.

mod check;
pub(crate) mod h1;
mod h2;
pub(crate) mod handover;
pub(crate) mod listeners;
mod peer;
mod service;
pub(crate) mod session;
pub(crate) mod tls;
mod workers;

pub use self::h2::Http2Connection;
pub(crate) use self::peer::Peer;
pub(crate) use self::service::HttpService;
pub(crate) use self::workers::Workers;
