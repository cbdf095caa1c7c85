//! The Rust interface of release 0.1, kept so that programs written against it still compile.
//!
//! Nothing else in the crate uses this module. It has three kinds of items:
//!
//! - re-exports, for what has only moved or been renamed;
//! - forwarders, for functions and methods whose name or signature has changed;
//! - frozen copies with conversions, for structs whose public fields have changed.
//!
//! `cargo semver-checks --baseline-rev 4e90a68` checks it.

#![allow(deprecated)]

mod answer;
mod entry;
mod released;
mod source;
#[cfg(test)]
mod tests;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod admin;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod cache;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod commands {
    pub use crate::app::server::commands::{purge, warm};
}

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod config;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod fields {
    pub use crate::app::http::fields::{
        date, drop_connection_options, has_prefix, is_hop_by_hop, is_one_of, lines, members, number, of_map, read,
        write,
    };
}

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod files;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod gateway;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod guard {
    pub use crate::app::route::guard::{Guard, GuardConfig, GuardStatus, Guards, Ids};

    impl Guards {
        pub fn is_settled(&self) -> bool {
            self.is_ready()
        }
    }
}

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod lane;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod limit {
    pub use crate::app::route::limit::{Admission, Buckets, By, Count, Limit, LimitConfig, Rate, Scope};
}

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod observe;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod reply;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod request {
    pub use crate::app::http::{OwnedRequest, Request};
}

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod route;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod server {
    pub use crate::app::server::{Settings, run};
}

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod session;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod touch;

#[doc(hidden)]
#[deprecated = "only `levee::cli::run` is supported"]
pub mod upstream;
