//! `[acme]`, against Pebble.

mod fleet;
mod single_node;

use std::net::SocketAddr;

use levee_tests::pebble::Pebble;
use levee_tests::{Gateway, GatewayBuilder, WAIT_TIMEOUT, eventually_within, free_address};

const NAME: &str = "shop.test";
const NINETY_DAYS: u64 = 90 * 86_400;
/// A challenge has to pass all of this.
const ROUTES: &str = "[limits.one]\nrate = '1/1d'
[[routes]]\nscheme = 'http'\nredirect = { to = 'https://{host}{target}' }\nlimits = ['one']\ndeny = ['127.0.0.1']
[[routes]]\nscheme = 'https'\nrespond = {}
[[routes]]\nhost = 'certbot.test'\npath = '/.well-known/acme-challenge/{token}'\nrespond = {}\n";

struct Node {
    gateway: Gateway,
    tls: SocketAddr,
}

/// `more` follows the keys of `[acme]`.
fn config(directory: &str, tls: SocketAddr, more: &str) -> String {
    format!(
        "{ROUTES}[tls]\nlisten = '{tls}'\n[acme]\ndomains = ['Shop.test', 'www.shop.test']\nemail = 'ops@shop.test'\n\
         storage = 'acme'\ndirectory = '{directory}'\nca_file = 'ca.pem'\n{more}"
    )
}

impl Node {
    async fn start(pebble: &Pebble, plain: SocketAddr, more: &str) -> Self {
        let tls = free_address();
        let mut builder = GatewayBuilder::config(&config(&pebble.directory(), tls, more));
        builder.address = plain;
        let builder = builder.token("a-token-for-the-whole-fleet").file("ca.pem", pebble.own_authority.pem());
        Self { gateway: builder.start().await, tls }
    }

    async fn restart(self) -> Self {
        Self { gateway: self.gateway.restart().await, ..self }
    }

    async fn certificate(&self, pebble: &Pebble) -> Option<Vec<u8>> {
        pebble.certificate_at(self.tls, NAME).await
    }

    /// Waits for one that is not `old`.
    async fn new_certificate(&self, pebble: &Pebble, old: &[u8]) -> Vec<u8> {
        let mut found = None;
        eventually_within(2 * WAIT_TIMEOUT, "the node has a new certificate", async || {
            found = self.certificate(pebble).await.filter(|found| found != old);
            found.is_some()
        })
        .await;
        self.gateway.process.wait_for_log("a new certificate is in use").await;
        found.unwrap()
    }

    async fn has_warning(&self, text: &str) -> bool {
        self.gateway.admin.get("/stats").await.text().contains(text)
    }
}
