//! Commands that talk to a running gateway.

pub mod purge;
pub mod warm;
