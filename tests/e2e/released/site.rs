//! A gateway with cached pages and a guard, which shows exactly what a purge has ended.

use std::collections::BTreeMap;

use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, MockResponse, Origin, eventually};

use super::redis_table;

/// Each page and its group. The names are those that the fixtures' purges use.
pub const PAGES: [(&str, &str); 6] = [
    ("/about", "about"),
    ("/shop", "forms"),
    ("/shop/1", "shop-1"),
    ("/shop/1?page=2", "shop-1"),
    ("/shop/2", "shop-2"),
    ("/shop/of/type", "shop-lists"),
];

pub struct Site {
    pub gateway: Gateway,
    pub origin: Origin,
    /// The body that each page had when it was last requested.
    bodies: BTreeMap<&'static str, String>,
}

impl Site {
    /// The origin numbers its responses for each page, from `v1`. The guard knows shops 1 and 2.
    pub async fn start(redis: &TestRedis) -> Self {
        let origin = Origin::start(|request| match PAGES.iter().find(|(page, _)| *page == request.target) {
            Some((_, group)) => MockResponse::cacheable(format!("v{}", request.nth)).header("Cache-Tag", *group),
            // The list is served once, so a guard that drops its filter refuses nothing from then on.
            None if request.target == "/ids" && request.nth == 1 => MockResponse::ok("1\n2\n"),
            None => MockResponse::status(404).cache_control("no-store"),
        })
        .await;
        // With a long `cut_off_ttl`, a lease that lapses on a busy machine does not look like a purge.
        let config = format!(
            r#"
            routes = [
                {{ path = "/shop/{{id}}", upstream = "origin", guard = "shops" }},
                {{ path = "/{{*rest}}", upstream = "origin" }},
            ]
            guards.shops = {{ source = "{}/ids", ids = "integer", false_positive_rate = 0.000001 }}
            {}{}cut_off_ttl = "1h"
            "#,
            origin.url(),
            origin.upstream(),
            redis_table(redis),
        );
        Self { gateway: Gateway::start(&config).await, origin, bodies: BTreeMap::new() }
    }

    /// Requests every page, which also caches it. Returns those whose body has changed since the last call.
    pub async fn refetched_pages(&mut self) -> Vec<&'static str> {
        let mut refetched = Vec::new();
        for (page, _) in PAGES {
            let body = self.gateway.get(page).await.text().to_owned();
            if self.bodies.insert(page, body.clone()).is_some_and(|before| before != body) {
                refetched.push(page);
            }
        }
        refetched
    }

    /// Waits until these pages have been purged, and checks that no other page was.
    pub async fn assert_purged(&mut self, pages: &[&str]) {
        for page in pages {
            let is_new = async || self.gateway.get(page).await.text() != self.bodies[page];
            eventually(&format!("{page} is purged"), is_new).await;
        }
        assert_eq!(self.refetched_pages().await, pages);
    }

    /// Checks whether the guard has learned of shop 3, and that it still refuses a shop that nobody has added.
    pub async fn assert_guard_knows_shop_3(&self, is_known: bool) {
        let is_refused = async |shop: &str| self.gateway.get(shop).await.source() == "bloom";
        // A guard lets every id through while its node has no lease, so only a refusal is worth waiting for.
        eventually("the guard refuses shop 4", async || is_refused("/shop/4").await).await;
        if is_known {
            assert!(!is_refused("/shop/3").await, "the guard refuses shop 3");
        } else {
            eventually("the guard refuses shop 3", async || is_refused("/shop/3").await).await;
        }
    }
}
