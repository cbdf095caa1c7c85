//! Routes that match by method, header, cookie or address, and the manual's recipes that use them.

use std::net::IpAddr;

use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin, ReceivedRequest};
use serde_json::json;

use crate::docs::recipe;
use crate::site::{Way, every_way, route, version};

#[tokio::test]
async fn the_route_with_the_most_conditions_that_hold_wins() {
    let routes = [
        ("plain", ""),
        ("write", "methods = ['POST', 'PUT']"),
        ("header", "headers = { X-App = 'ios*' }"),
        ("cookie", "cookies = { beta = '*' }"),
        ("both", "headers = { X-App = 'ios*' }\ncookies = { beta = '1' }"),
        ("office", "addresses = ['10.1.0.0/16']\nmethods = ['GET']"),
    ];
    let routes =
        routes.map(|(name, keys)| format!("[[routes]]\n{keys}\nrespond = {{}}\nresponse_headers.X-Route = '{name}'\n"));
    every_way(async |way| {
        let config = format!("trusted_proxies = ['127.0.0.1']\n{}", routes.concat());
        let (_origin, gateway) = way.config(&config, |_| MockResponse::ok("")).await;
        for (method, headers, expected) in [
            ("GET", &[][..], "plain"),
            ("PUT", &[], "write"),
            ("GET", &[("x-app", "ios-17")], "header"),
            ("GET", &[("x-app", "android"), ("cookie", "alpha=1")], "plain"),
            ("GET", &[("cookie", "a=1; beta=")], "cookie"),
            ("GET", &[("x-app", "ios"), ("cookie", "beta=2")], "header"),
            ("POST", &[("x-app", "ios"), ("cookie", "beta=1")], "both"),
            ("HEAD", &[("x-forwarded-for", "10.1.2.3")], "office"),
            ("DELETE", &[("x-forwarded-for", "10.1.2.3")], "plain"),
        ] {
            let request =
                headers.iter().fold(gateway.request(method, "/"), |request, (name, value)| request.header(name, value));
            assert_eq!(request.await.header("x-route"), Some(expected), "{method} {headers:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn each_route_of_a_url_has_its_own_entry_and_a_purge_or_a_write_ends_them_all() {
    let config = route("/a", "")
        + &route("/a", "cookies.beta = '1'\ndrop_query = ['b']\nrequest_headers.X-Beta = 'beta '")
        + &route("/a", "methods = ['POST']\ncache = false");
    let page = |request: &ReceivedRequest| {
        MockResponse::cacheable(format!("{}{}", request.header("x-beta").unwrap_or(""), request.target))
    };
    let (_origin, gateway) = Way::HitLane.config(&config, page).await;
    let both = async || {
        let [plain, beta] = [gateway.get("/a?b=1").await, gateway.get("/a?b=1").header("cookie", "beta=1").await];
        assert_eq!([plain.text(), beta.text()], ["/a?b=1", "beta/a"]);
        [plain.source().to_owned(), beta.source().to_owned()]
    };
    both().await;
    assert_eq!(both().await, ["memory"; 2]);
    assert_eq!(gateway.get("/a").await.text(), "/a");

    gateway.purge(json!({ "urls": ["http://levee.test/a?b=1"] })).await;
    assert_eq!(both().await, ["origin"; 2]);
    gateway.post("/a?b=1").await;
    assert_eq!(both().await, ["origin"; 2]);
}

#[tokio::test]
async fn a_fragment_whose_route_depends_on_the_client_makes_its_page_private() {
    let config = route("/{*rest}", "esi = true") + &route("/menu", "cookies.beta = '1'");
    let page = |request: &ReceivedRequest| {
        let body = if request.path() == "/" { "<esi:include src='/menu'/>" } else { "menu" };
        MockResponse::cacheable(body).header("Content-Type", "text/html")
    };
    let (_origin, gateway) = Way::HitLane.config(&config, page).await;
    assert_eq!(gateway.get("/").await.header("cache-control"), Some("private, no-cache"));
}

#[tokio::test]
async fn the_maintenance_recipe_lets_only_the_office_through() {
    let origin = Origin::start(|_| MockResponse::cacheable("site")).await;
    let config = recipe(include_str!("../../../docs/routing.md"), "## A maintenance page")
        .replace("127.0.0.1:8081", &origin.address.to_string())
        .replace("203.0.113.0/24", "127.0.0.2");
    let gateway = GatewayBuilder::config(&config).file("maintenance.html", "Back soon").start().await;
    let office = gateway.client.separate_from(IpAddr::from([127, 0, 0, 2]));

    for target in ["/", "/api/a", "/", "/api/a"] {
        assert_eq!(office.get(target).await.text(), "site");
        let closed = gateway.get(target).header("x-forwarded-for", "127.0.0.2").await;
        assert_eq!((closed.status, closed.text(), closed.header("retry-after")), (503, "Back soon", Some("600")));
    }
}

#[tokio::test]
async fn the_canary_recipe_keeps_the_versions_apart_and_purges_both() {
    let named = |name: &'static str| {
        Origin::start(move |request| {
            let page = MockResponse::cacheable(format!("{name} {}", version(request)));
            page.header(if request.method == "GET" { "Cache-Groups" } else { "Cache-Group-Invalidation" }, "\"a\"")
        })
    };
    let (stable, canary) = (named("stable").await, named("canary").await);
    let config = recipe(include_str!("../../../docs/routing.md"), "## A canary")
        .replace("127.0.0.1:8081", &stable.address.to_string())
        .replace("127.0.0.1:8082", &canary.address.to_string());
    let gateway = Gateway::start(&config).await;
    let joined = gateway.get("/canary/on").await;
    let cookie = joined.header("set-cookie").unwrap().split(';').next().unwrap();

    for expected in [["stable v1", "canary v1"], ["stable v2", "canary v2"]] {
        for _ in 0..2 {
            let pages = [gateway.get("/").await, gateway.get("/").header("cookie", cookie).await];
            assert_eq!(pages.each_ref().map(|page| page.text()), expected);
            assert!(pages.iter().all(|page| page.header("vary") == Some("Cookie")));
        }
        gateway.post("/edit").header("cookie", cookie).await;
    }
}

#[tokio::test]
async fn a_setting_that_could_never_work_is_an_error() {
    for (keys, cause) in [
        ("methods = ['get']", "in capitals"),
        ("headers = { 'X App' = '1' }", "is not a name"),
        ("cookies = { a = 'b*c' }", "start or end"),
        ("addresses = []", "match nobody"),
        ("rewrite = 'new/{id}'", "is not a path"),
        ("rewrite = '/new/{name}'", "no parameter {name}"),
        ("rewrite = '/new'\nstrip_prefix = '/a'", "leave out `strip_prefix`"),
        ("cors.origins = ['https://app.test/']", "without a final slash"),
        ("cors = { origins = ['*'], credentials = true }", "every site"),
        ("key_headers = ['X-Ip']\nrequest_headers.X-Ip = '{client_ip}'", "after the key"),
        (&format!("methods = ['GET']\n{}", route("/a/{name}", "methods = ['GET']")), "the same requests"),
    ] {
        let config = route("/a/{id}", keys) + "[upstreams.origin]\nservers = ['127.0.0.1:1']";
        let checked = GatewayBuilder::config(&config).check().await;
        assert!(checked.code == Some(1) && checked.stderr.contains(cause), "{keys}: {checked:?}");
    }
}
