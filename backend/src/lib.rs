//! Levee's backend: shops, logins and flash sales on SQLite or MySQL, behind a local cache that is never stale.

mod app;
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
