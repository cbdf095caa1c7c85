//! Levee's gateway: a reverse proxy that answers from memory, then Redis, then a bloom guard, and only then the origin.

// The crate's root is taken by the module names of release 0.1, which `compat` keeps. So the code is one level down,
// under `app`, while its folders stay directly in `src`.
#[path = ""]
mod app {
    pub mod cache;
    pub mod downstream;
    pub mod http;
    pub mod observe;
    pub mod proxy;
    pub mod route;
    pub mod server;
    pub mod upstream;
}
mod compat;

pub use self::app::server::cli;
pub use self::compat::*;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
