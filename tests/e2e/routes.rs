//! What a route's keys do.

mod actions;
mod caching;
mod compression;
mod cookies;
mod flushing;
mod matching;
