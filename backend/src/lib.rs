//! Levee's backend: shops, logins and flash sales on SQLite or MySQL, behind a local cache that is never stale.
//!
//! This crate exists for the `levee-backend` program. [`cli::run`] is its one supported entry.
//!
//! To read the code, start at `server`, which puts it together. `shops`, `users` and `sale` are the features, each with
//! its own routes, SQL and Lua. They read through `cache`, and purge after a write through `outbox`.

#![warn(unreachable_pub)]

mod admin;
mod app;
mod binlog;
mod cache;
pub mod cli;
mod config;
mod db;
mod demo;
mod error;
mod failure_log;
mod metrics;
mod outbox;
mod pages;
mod sale;
mod server;
mod shops;
mod status;
mod tasks;
mod time;
mod users;
mod web;
