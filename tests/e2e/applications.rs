//! The recipes in `config/`, each on two nodes. WordPress and MediaWiki are the real ones. Magento and Drupal are mock
//! origins that send what those applications send.

mod drupal;
mod magento;
mod mediawiki;
mod visitor;
mod wordpress;

use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, GatewayBuilder};

use crate::fleet::site::strict;

const TRACKERS: [&str; 3] = ["", "_ga=GA1.1.1; _fbp=fb.1.2", "hubspotutk=3; never_heard_of=4; wordpress_test_cookie=5"];

/// Two nodes that have not started yet, so that an application can be told their addresses.
struct Nodes {
    builders: [GatewayBuilder; 2],
    redis: TestRedis,
}

struct Fleet {
    a: Gateway,
    b: Gateway,
    _redis: TestRedis,
}

impl Nodes {
    async fn new(recipe: &str) -> Self {
        let redis = TestRedis::plain().await;
        let config = format!("threads = 1\n{recipe}\n{}", strict(&redis));
        Self { builders: [(); 2].map(|()| GatewayBuilder::config(&config)), redis }
    }

    async fn start(self, origin: &str) -> Fleet {
        let [a, b] = self.builders.map(|builder| builder.args(&["--upstream", origin]).start());
        let (a, b) = tokio::join!(a, b);
        Fleet { a, b, _redis: self.redis }
    }
}

impl Fleet {
    /// Checks that after one request, both nodes answer every anonymous visitor from the cache. Returns the page.
    async fn cached(&self, target: &str) -> String {
        let first = self.b.get(target).header("cookie", TRACKERS[1]).await;
        for gateway in [&self.a, &self.b] {
            for cookies in TRACKERS {
                let response = gateway.get(target).header("cookie", cookies).await;
                let is_hit = matches!(response.source(), "memory" | "redis");
                assert!(
                    is_hit && response.body == first.body,
                    "{target} with {cookies:?}: {}",
                    response.cache_status()
                );
            }
        }
        first.text().into()
    }

    /// Whether either node shows an anonymous visitor this text.
    async fn shows(&self, target: &str, text: &str) -> bool {
        self.b.get(target).await.text().contains(text) || self.a.get(target).await.text().contains(text)
    }
}
