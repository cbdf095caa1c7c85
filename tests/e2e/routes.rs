//! What a route's keys do.

mod actions;
mod caching;
pub mod compression;
mod cookies;
mod flushing;
mod matching;
