//! A large configuration, and one that would mislead.

mod advice;
mod at_size;

use levee_tests::{CommandOutput, GatewayBuilder};

const UPSTREAM: &str = "\n[upstreams.origin]\nservers = ['127.0.0.1:1']\n";

async fn check(toml: &str) -> CommandOutput {
    GatewayBuilder::config(&format!("{toml}{UPSTREAM}")).check().await
}
