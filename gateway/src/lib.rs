//! Levee's gateway: a reverse proxy that answers from memory, then Redis, then a bloom guard, and only then the origin.

pub mod admin;
pub mod cli;
pub mod commands;
pub mod dashboard;
pub mod files;
pub mod guard;
pub mod limit;
pub mod observe;
mod outbound;
mod pem;
pub mod reply;
pub mod request;
pub mod server;
pub mod touch;
pub mod upstream;
