//! Listeners, signals and the life of the process.

mod config;
mod tls;

pub use config::ProcessConfig;
pub use tls::{CertificateFiles, TlsConfig, addresses};
