//! The suite, installed from npm into a scratch folder, and its origin server.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use levee_tests::{Process, command, free_address};
use tempfile::TempDir;
use tokio::process::Command;

use super::score::Outcome;

const PACKAGE: &str = "http-cache-tests";
const VERSION: &str = "0.4.5";

pub struct Suite {
    pub origin: SocketAddr,
    _server: Process,
    package: PathBuf,
    _scratch: TempDir,
}

impl Suite {
    pub async fn start() -> anyhow::Result<Self> {
        let scratch = TempDir::with_prefix("levee-conformance-")?;
        eprintln!("Installing {PACKAGE} {VERSION} into {}", scratch.path().display());
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]).arg(scratch.path());
        output(npm.arg(format!("{PACKAGE}@{VERSION}"))).await.context("cannot install the suite with npm")?;

        let package = scratch.path().join("node_modules").join(PACKAGE);
        fs::write(package.join("loopback.mjs"), include_str!("../../conformance/loopback.mjs"))?;
        fs::write(package.join("run.mjs"), include_str!("../../conformance/run.mjs"))?;

        let origin = free_address();
        let mut node = command("node");
        node.args(["--import", "./loopback.mjs", "server/server.mjs"]).current_dir(&package);
        node.env("npm_config_protocol", "http").env("npm_config_pidfile", "server.pid");
        let server = Process::spawn("the suite's server", node.env("npm_config_port", origin.port().to_string()));
        server.wait_for_log(&format!("http://{origin}/")).await;
        Ok(Self { origin, _server: server, package, _scratch: scratch })
    }

    /// Runs every test that applies to a shared cache, through the one at this address.
    pub async fn run(&self, cache: SocketAddr) -> anyhow::Result<Vec<Outcome>> {
        let mut node = Command::new("node");
        node.args(["run.mjs", &format!("http://{cache}")]).current_dir(&self.package);
        let printed = output(&mut node).await.context("the suite did not finish")?;
        // The suite prints warnings of its own on the lines before.
        Ok(serde_json::from_str(printed.lines().last().unwrap_or_default())?)
    }
}

async fn output(command: &mut Command) -> anyhow::Result<String> {
    let output = command.kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
