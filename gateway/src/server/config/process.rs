//! The `[process]` table.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct ProcessConfig {
    /// The most client connections open at once. Further ones wait in the kernel's accept queue. Default 100000.
    pub max_connections: u32,
    /// How long new connections are still accepted after SIGTERM, while `/readyz` already returns 503. Default 0.
    #[serde(with = "humantime_serde")]
    pub drain_delay: Duration,
    /// How long requests in flight may then take to finish. Default 30 s.
    #[serde(with = "humantime_serde")]
    pub drain_timeout: Duration,
    /// The Unix socket over which an upgrade hands the listeners over. No default, because it belongs in a folder
    /// that only Levee's user can enter.
    pub upgrade_socket: Option<PathBuf>,
}

impl Default for ProcessConfig {
    fn default() -> Self {
        Self {
            max_connections: 100_000,
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(30),
            upgrade_socket: None,
        }
    }
}

impl ProcessConfig {
    /// Resolves relative paths against the configuration file's folder.
    pub fn resolve_paths(&mut self, folder: &Path) {
        self.upgrade_socket = self.upgrade_socket.take().map(|path| folder.join(path));
    }

    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.max_connections == 0 {
            return Err(("max_connections", "must be at least 1".into()));
        }
        match self.upgrade_socket.as_ref().map(std::os::unix::net::SocketAddr::from_pathname) {
            Some(Err(error)) => Err(("upgrade_socket", error.to_string())),
            _ => Ok(()),
        }
    }
}
