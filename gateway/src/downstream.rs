//! downstream

pub mod check;
pub mod h1;
pub mod h2;
pub mod handover;
pub mod listeners;
pub mod session;
pub mod tls;
pub mod workers;
