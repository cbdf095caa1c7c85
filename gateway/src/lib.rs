//! Levee's gateway: a reverse proxy that answers from memory, then Redis, then a bloom guard, and only then the origin.
//!
//! A request goes `server` → `lane` or `session` → `proxy` → `cache` → `origin` → `upstream`, and imports go the same way.

pub mod admin;
mod answer;
pub mod cache;
pub mod cli;
pub mod commands;
pub mod config;
mod dashboard;
mod deadlines;
pub mod fields;
pub mod files;
pub mod gateway;
pub mod guard;
pub mod lane;
pub mod limit;
pub mod observe;
mod origin;
mod outbound;
mod pem;
mod proxy;
pub mod reply;
pub mod request;
pub mod route;
pub mod server;
pub mod session;
mod site;
mod threads;
pub mod touch;
pub mod upstream;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
