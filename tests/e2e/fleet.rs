//! Several nodes on one Redis.

mod connection;
mod drill;
mod growing;
mod large_entries;
mod lock;
mod log;
mod one_fetch;
mod outage;
mod purges;
mod races;
pub mod site;
