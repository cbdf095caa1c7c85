//! Client connections: accepting them, TLS, reading requests and writing responses.
//!
//! `workers` accepts a connection and `service` hands it to `h1` or `h2`. Each of those parses requests, and is a `sink`
//! for responses. Everything in between is the `driver`, which is the same for both.

mod check;
mod driver;
pub(crate) mod h1;
pub(crate) mod h2;
pub(crate) mod handover;
pub(crate) mod listeners;
mod peer;
mod proxy_protocol;
pub(crate) mod service;
mod sink;
mod socket;
pub(crate) mod tls;
mod workers;

pub(crate) use self::peer::Peer;
pub(crate) use self::socket::Socket;
pub(crate) use self::workers::Workers;
