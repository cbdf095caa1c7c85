//! Levee's backend: shops, logins and flash sales on SQLite or MySQL, behind a local cache that is never stale.
//!
//! This crate exists for the `levee-backend` program. [`cli::run`] is its one supported entry.
//!
//! To read the code, start at `server`, which puts it together. `shops`, `users` and `sale` are the features, each with
//! its own routes, SQL and Lua. They read through `cache`, and purge after a write through `outbox`.

#![warn(unreachable_pub)]

mod app;
mod binlog;
mod cache;
pub mod cli;
mod config;
mod db;
mod demo;
mod error;
mod metrics;
mod outbox;
mod sale;
mod server;
mod shops;
mod status;
mod storefront;
mod tasks;
mod time;
mod users;
mod web;
