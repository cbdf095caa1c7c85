//! Levee's end-to-end tests: real binaries, real servers, real sockets.

mod backend;
mod browser;
mod edge;
mod fleet;
mod sale;
mod server;
