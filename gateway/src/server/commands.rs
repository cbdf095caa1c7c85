//! Commands that talk to a running gateway.

mod admin_client;
pub mod purge;
pub mod warm;
