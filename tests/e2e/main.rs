//! Levee's end-to-end tests: real binaries, real servers, real sockets.

mod backend;
mod browser;
mod caching;
mod docs;
mod edge;
mod fleet;
mod lane;
mod proxy;
mod released;
mod routes;
mod sale;
mod server;
mod site;
