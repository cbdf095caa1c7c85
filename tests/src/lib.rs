//! The rig: starts real servers on loopback for the end-to-end tests, the benchmark and the drills.
//!
//! Whatever goes wrong in here panics, since that is how a test fails. A panic prints the logs of the processes that
//! it unwinds past.

pub mod backend;
pub mod browser;
pub mod database;
pub mod drill;
pub mod rabbitmq;
pub mod redis;
pub mod sale;

mod authority;
mod certificate;
mod client;
mod connection;
mod cpu;
mod gateway;
mod http2;
mod origin;
mod port;
mod process;
mod raw;
mod wait;

pub use authority::Authority;
pub use certificate::Certificate;
pub use client::{Answer, Call, Client};
pub use connection::Connection;
pub use cpu::Cpu;
pub use gateway::{Gateway, HOST, Launch};
pub use nix::sys::signal::Signal;
pub use origin::{Origin, Received, Reply};
pub use port::{free_address, free_port};
pub use process::{Finished, Process, binary, command, pinned, run};
pub use raw::Raw;
pub use wait::{Gate, PATIENCE, eventually, eventually_within, in_time};
