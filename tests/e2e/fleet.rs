//! Several nodes on one Redis.

mod connection;
mod lock;
mod log;
