//! The commands besides serving.

mod admin_client;
pub(super) mod check;
pub(super) mod drop_slot;
pub(crate) mod explain;
pub mod purge;
pub mod warm;
