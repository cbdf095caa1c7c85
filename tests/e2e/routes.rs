//! What a route's keys do.

mod actions;
mod caching;
mod compression;
mod flushing;
mod matching;
