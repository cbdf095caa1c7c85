//! What a route's keys do.

mod actions;
mod caching;
pub mod compression;
mod conditions;
mod cookies;
mod cors;
mod flushing;
mod headers;
mod matching;
mod rewriting;
