//! Commands that talk to a running gateway.

mod admin_client;
pub(crate) mod explain;
pub mod purge;
pub mod warm;
