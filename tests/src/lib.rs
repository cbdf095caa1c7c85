//! The rig: starts real servers on loopback for the end-to-end tests, the benchmark and the drills.

pub mod backend;
pub mod browser;
pub mod database;
pub mod drill;
pub mod rabbitmq;
pub mod redis;
pub mod sale;
