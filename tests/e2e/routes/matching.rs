//! Which route a request gets.

use levee_tests::{MockResponse, ReceivedRequest};

use crate::site::{every_way, head, route};

fn named(name: &str, keys: &str) -> String {
    format!("[[routes]]\n{keys}\nrespond = {{ body = '{name}' }}\n")
}

fn target(request: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable(request.target.clone())
}

#[tokio::test]
async fn the_most_specific_host_path_and_extension_win() {
    every_way(async |way| {
        let config = [
            named("api", "path = '/api/{*rest}'"),
            named("item", "path = '/api/item/{id}'"),
            named("styles", "extensions = ['css', 'js']"),
            named("any shop", "host = '*.shop.test'"),
            named("main shop", "host = ['www.shop.test', 'shop.test']"),
        ];
        let (_origin, gateway) = way.config(&config.concat(), target).await;

        for (host, path, name) in [
            ("levee.test", "/api", "api"),
            ("levee.test", "/api/item", "api"),
            ("levee.test", "/api/item/7?a=/b", "item"),
            ("levee.test", "/api/item/7/more", "api"),
            ("levee.test", "/a/b.CSS?v=2", "styles"),
            ("a.b.shop.test", "/api", "any shop"),
            ("WWW.Shop.test:8080", "/", "main shop"),
            ("shop.test.", "/", "main shop"),
        ] {
            assert_eq!(gateway.get(path).header("host", host).await.text(), name, "{host}{path}");
        }
        for (host, path) in [("levee.test", "/apis"), ("levee.test", "/page?file=a.css"), ("workshop.test", "/")] {
            assert_eq!(gateway.get(path).header("host", host).await.status, 404, "{host}{path}");
        }
    })
    .await;
}

#[tokio::test]
async fn no_spelling_of_a_path_gets_round_its_route() {
    every_way(async |way| {
        let config = route("/api/{*rest}", "strip_prefix = '/api'")
            + "[[routes]]\npath = '/api/internal/{*rest}'\nrespond = { status = 403 }";
        let (origin, gateway) = way.config(&config, target).await;

        for path in [
            "/api/internal",
            "//api//internal/ids",
            "/api/./internal/ids",
            "/api/shop/../internal/ids",
            "/api/shop/%2e%2E/internal/ids",
            "/api/%69nternal/ids",
            "/api/internal%2Fids",
            "/../api/internal/ids",
            "/api/internal#/../shop",
            "http://levee.test/api/internal/ids",
        ] {
            let status = gateway.connect().await.round_trip(head("GET", path, "")).await.status;
            assert!(matches!(status, 400 | 403), "{path}: {status}");
        }
        assert_eq!(origin.total(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_prefix_is_stripped_and_the_rest_goes_on_as_sent() {
    every_way(async |way| {
        let (_origin, gateway) = way.config(&route("/api/{*rest}", "strip_prefix = '/api'"), target).await;

        for (sent, seen) in
            [("/api", "/"), ("/api?a=1", "/?a=1"), ("/api/a%2Fb//c?&x=%20", "/a%2Fb//c?&x=%20"), ("//api/a", "/a")]
        {
            assert_eq!(gateway.connect().await.round_trip(head("GET", sent, "")).await.text(), seen);
        }
    })
    .await;
}
