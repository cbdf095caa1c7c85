//! Redirects, headers, addresses and error pages.

use levee_tests::{MockResponse, Origin, ReceivedRequest};

use crate::site::{every_way, head, route};

fn page(_: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable("page")
        .header("Server", "app")
        .header("X-Frame-Options", "sameorigin")
        .header("ETag", "\"a\"")
}

#[tokio::test]
async fn a_redirect_is_filled_in_from_the_request_with_escaping() {
    every_way(async |way| {
        let config = "[[routes]]\nredirect = { to = 'https://{host}{target}', status = 308 }\n\
                      [[routes]]\npath = '/old/{*rest}'\nredirect = { to = '/{rest}{query}' }";
        let (_origin, gateway) = way.config(config, page).await;

        for (target, status, location) in [
            ("/a%20b?c=d", 308, "https://levee.test/a%20b?c=d"),
            ("/old/a/b?c=d", 302, "/a/b?c=d"),
            ("/old/a%0D%0AX:%20y", 302, "/a%0D%0AX%3A%20y"),
            ("/old//other.test", 302, "/other.test"),
            ("/old/%5Cother.test", 302, "/%5Cother.test"),
        ] {
            let response = gateway.connect().await.round_trip(head("GET", target, "")).await;
            assert_eq!((response.status, response.header("location")), (status, Some(location)));
        }
    })
    .await;
}

#[tokio::test]
async fn headers_are_set_and_removed_on_the_way_in_and_on_every_way_out() {
    every_way(async |way| {
        let keys = "request_headers = { Host = 'app.internal', X-Edge = 'levee', X-Debug = '' }\n\
                    response_headers = { X-Frame-Options = 'deny', Server = '' }";
        let (origin, gateway) = way.route(keys, page).await;

        let mut responses = vec![gateway.get("/").header("x-edge", "forged").header("x-debug", "1").await];
        let seen = origin.last();
        assert_eq!(seen.headers.get_all("x-edge").iter().collect::<Vec<_>>(), ["levee"]);
        assert_eq!((seen.header("host"), seen.header("x-debug")), (Some("app.internal"), None));

        responses.extend([
            gateway.get("/").await,
            gateway.get("/").header("if-none-match", "\"a\"").await,
            gateway.post("/").await,
        ]);
        origin.stop().await;
        responses.push(gateway.get("/other").await);
        for (response, status) in responses.into_iter().zip([200, 200, 304, 200, 502]) {
            assert_eq!(response.headers.get_all("x-frame-options").iter().collect::<Vec<_>>(), ["deny"]);
            assert_eq!((response.status, response.header("server")), (status, None));
        }
    })
    .await;
}

#[tokio::test]
async fn addresses_are_allowed_and_denied_for_hits_too() {
    every_way(async |way| {
        let keys = "allow = ['192.0.2.0/24', '2001:db8::/32']\ndeny = ['192.0.2.9']";
        let (_origin, gateway) =
            way.config(&format!("trusted_proxies = ['127.0.0.1']\n{}", route("/", keys)), page).await;
        let (_other_origin, untrusting) = way.route(keys, page).await;

        for (chain, status) in [
            ("192.0.2.1", 200),
            ("2001:db8::1", 200),
            ("192.0.2.9", 403),
            ("198.51.100.1", 403),
            ("192.0.2.1, 198.51.100.1", 403),
        ] {
            assert_eq!(gateway.get("/").header("x-forwarded-for", chain).await.status, status, "{chain}");
            assert_eq!(untrusting.get("/").header("x-forwarded-for", chain).await.status, 403, "{chain}");
        }
    })
    .await;
}

#[tokio::test]
async fn an_error_page_replaces_the_origins_body_and_levees_own() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::status(request.path()[1..].parse().unwrap())
                .body("the origin's")
                .cache_control("max-age=3600")
        };
        let origin = Origin::start(handler).await;
        let config = route("/{*rest}", "error_pages = { 404 = 'pages/sorry.html', 502 = 'pages/sorry.html' }");
        let gateway = way.builder(&config, &origin).file("pages/sorry.html", "<h1>Sorry</h1>").start().await;

        assert_eq!(gateway.get("/403").await.text(), "the origin's");
        let mut responses = vec![gateway.get("/404").await, gateway.get("/404").await, gateway.post("/404").await];
        origin.stop().await;
        responses.push(gateway.get("/200").await);

        for (response, status) in responses.into_iter().zip([404, 404, 404, 502]) {
            assert_eq!((response.status, response.text()), (status, "<h1>Sorry</h1>"));
            assert!(response.header("content-type").unwrap().starts_with("text/html"));
        }
    })
    .await;
}
