//! A route's `cors`.

use levee_tests::{MockResponse, ReceivedRequest};

use crate::site::{Way, every_way};

const CORS: &str = "[routes.cors]\norigins = ['https://app.test', 'https://*.shop.test']\nmethods = ['GET', 'PUT']
headers = ['X-Token']\nexpose_headers = ['X-Total']\ncredentials = true";

fn page(_: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable("page").header("Access-Control-Allow-Origin", "https://stored.test")
}

#[tokio::test]
async fn one_entry_serves_every_listed_origin_and_no_other() {
    every_way(async |way| {
        let (origin, gateway) = way.route(CORS, page).await;
        for (site, is_allowed) in [
            ("https://app.test", true),
            ("https://a.b.shop.test", true),
            ("https://evilshop.test", false),
            ("https://app.test.evil.test", false),
            ("http://app.test", false),
            ("null", false),
        ] {
            let response = gateway.get("/").header("origin", site).await;
            let headers = ["allow-origin", "allow-credentials", "expose-headers"];
            let headers = headers.map(|name| response.header(&format!("access-control-{name}")));
            assert_eq!(headers, [site, "true", "X-Total"].map(|value| is_allowed.then_some(value)), "{site}");
            assert_eq!(response.header("vary"), Some("Origin"));
        }
        assert_eq!(origin.total(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_preflight_is_answered_at_the_edge_by_the_route_of_its_method() {
    every_way(async |way| {
        let (origin, gateway) = way.route(&format!("methods = ['PUT', 'DELETE']\n{CORS}"), page).await;
        let preflight = |site, method, headers| {
            let request = gateway.request("OPTIONS", "/").header("origin", site);
            request.header("access-control-request-method", method).header("access-control-request-headers", headers)
        };

        let allowed = preflight("https://app.test", "PUT", "x-token").await;

        let headers = ["origin", "methods", "headers"]
            .map(|name| allowed.header(&format!("access-control-allow-{name}")).unwrap());
        assert_eq!((allowed.status, headers), (204, ["https://app.test", "GET, PUT", "x-token"]));
        for (site, method, headers, cause) in [
            ("https://evil.test", "PUT", "", "cors.origins"),
            ("https://app.test", "DELETE", "", "cors.methods"),
            ("https://app.test", "PUT", "x-token,x-other", "cors.headers"),
        ] {
            let refused = preflight(site, method, headers).await;
            assert!(refused.status == 403 && refused.text().contains(cause), "{refused:?}");
        }
        assert_eq!(origin.total(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_star_allows_every_origin_without_varying() {
    let (origin, gateway) = Way::HitLane.route("cors.origins = ['*']", page).await;
    let response = gateway.get("/").await;
    assert_eq!((response.header("access-control-allow-origin"), response.header("vary")), (Some("*"), None));

    gateway.request("OPTIONS", "/").await;
    assert_eq!(origin.last().method, "OPTIONS");
}
