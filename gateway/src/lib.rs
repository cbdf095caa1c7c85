//! Levee's gateway: a reverse proxy that answers from memory, then Redis, then a bloom filter, and only then the origin.
//!
//! This crate is a program. **[`cli::run`] is its one supported entry point.** The other paths that release 0.1 exported
//! still work, but are hidden and deprecated.
//!
//! # The source tree
//!
//! Each folder imports only from those below it, which a test checks.
//!
//! | folder | job |
//! |---|---|
//! | `server` | the process: command line, configuration file, reload, admin API, dashboard |
//! | `downstream` | client connections, over HTTP/1 and HTTP/2 |
//! | `proxy` | the steps of a request, and everything that goes to the origin for it |
//! | `route` | matching, and what a route can do before the cache |
//! | `cache` | keys, entries, the two tiers and purges |
//! | `upstream` | origin servers, connection pools, balancing and health |
//! | `observe` | counters and the access log |
//! | `http` | requests, responses, header fields and bodies |

#![warn(unreachable_pub)]

// Names such as `cache` and `route` at the crate's root belong to release 0.1's interface, which `compat` keeps. So the
// code is one module down, in `app`. The empty path keeps its folders directly in `src`.
#[path = ""]
mod app {
    pub(crate) mod cache;
    pub(crate) mod downstream;
    pub(crate) mod http;
    pub(crate) mod observe;
    pub(crate) mod proxy;
    pub(crate) mod route;
    pub(crate) mod server;
    pub(crate) mod upstream;
}
mod compat;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;

pub use self::app::server::cli;
pub use self::compat::*;

/// Makes a property test try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
