//! Several nodes on one Redis.

mod connection;
mod drill;
mod growing;
mod hosts;
mod large_entries;
mod lock;
mod log;
mod one_fetch;
mod outage;
mod purges;
mod races;
mod roll_call;
pub mod site;
