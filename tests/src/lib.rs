//! The test harness. It starts real servers on loopback for the end-to-end tests, the benchmark and the drills.
//!
//! Any error here panics, which fails the test. A server that is dropped during a panic prints the end of its log.

pub mod backend;
pub mod browser;
pub mod database;
pub mod drill;
pub mod logged_database;
pub mod pebble;
pub mod php;
pub mod rabbitmq;
pub mod redis;
pub mod sale;

mod authority;
mod certificate;
mod client;
mod connection;
mod cpu;
mod exchange;
mod gateway;
mod http2;
mod origin;
mod port;
mod process;
mod raw;
mod visitor;
mod wait;

pub use authority::CertificateAuthority;
pub use certificate::Certificate;
pub use client::{Client, RequestBuilder, Response};
pub use connection::Connection;
pub use cpu::Cpu;
pub use exchange::Exchange;
pub use gateway::{Gateway, GatewayBuilder, HOST};
pub use nix::sys::signal::Signal;
pub use origin::{MockResponse, Origin, ReceivedRequest};
pub use port::{free_address, free_port};
pub use process::{CommandOutput, Process, binary, command, pinned, run};
pub use raw::RawConnection;
pub use visitor::Visitor;
pub use wait::{Barrier, WAIT_TIMEOUT, eventually, eventually_within, with_timeout};
