//! The configuration files that the release shipped.

use levee_tests::backend::ADMIN_TOKEN;
use levee_tests::{GatewayBuilder, binary, command, run};

use super::{fixture, read_fixture};

#[tokio::test]
async fn the_gateway_accepts_its_released_configurations() {
    for name in ["config/levee.toml", "config/hmdp.toml"] {
        // hmdp.toml serves this folder, so it has to exist.
        let builder = GatewayBuilder::config(&read_fixture(name)).file("html/hmdp/index.html", "").token(ADMIN_TOKEN);
        let checked = builder.check().await;
        assert_eq!(checked.code, Some(0), "{name}: {}", checked.stderr);
    }
}

#[tokio::test]
async fn the_backend_accepts_its_released_configurations() {
    for name in ["config/backend.toml", "config/hmdp-backend.toml"] {
        let mut check = command(binary("levee-backend"));
        check.args(["check", "--config"]).arg(fixture(name));
        let checked = run(check).await;
        assert_eq!(checked.code, Some(0), "{name}: {}", checked.stderr);
    }
}
