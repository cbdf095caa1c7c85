//! A protected page reaches nobody who was not let in.

use levee_tests::{GatewayBuilder, MockResponse, ReceivedRequest};

use super::{Site, credentials, service};
use crate::site::{Way, every_way, head, route};

#[tokio::test]
async fn a_request_that_was_let_in_counts_as_one_with_authorization() {
    let keys =
        "auth = { forward = SERVICE, user_header = 'X-User' }\nttl = '1h'\noverride_origin = true\nkeep_cookies = []";
    let handler = |request: &ReceivedRequest| {
        let page = MockResponse::ok(request.header("x-user").unwrap().to_owned());
        match request.path() {
            "/shared" => page.cache_control("public, max-age=60, s-maxage=600").header("CDN-Cache-Control", "public"),
            "/each" => page.cache_control("s-maxage=600").header("Vary", "X-User"),
            _ => page.cache_control("max-age=600"),
        }
    };
    every_way(async |way| {
        let Site { gateway, origin: _origin, service: _service } =
            Site::start(way, &route("/{*rest}", keys), service, handler).await;
        for (target, user, page, source) in [
            ("/own", "ann", "ann", "origin"),
            ("/own", "bob", "bob", "origin"),
            ("/each", "ann", "ann", "origin"),
            ("/each", "bob", "bob", "origin"),
            ("/each", "bob", "bob", "memory"),
            ("/shared", "ann", "ann", "origin"),
            ("/shared", "bob", "ann", "memory"),
        ] {
            let response =
                gateway.get(target).header("cookie", format!("session={user}")).header("x-user", "ann").await;
            assert_eq!((response.text(), response.source()), (page, source), "{target} {user}");
            if target == "/shared" {
                let for_caches = ["cache-control", "cdn-cache-control"].map(|name| response.header(name));
                assert_eq!(for_caches, [Some("private, max-age=60"), None]);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn no_spelling_route_or_include_gets_it_from_the_cache_or_the_origin() {
    let config = route("/admin/{*rest}", "auth.basic = 'users'\nstale_if_error = '1h'")
        + &route("/admin/{*rest}", "headers.X-Preview = '*'\nrewrite = '/teaser'")
        + &route("/edit", "auth.basic = 'users'\nmethods = ['POST']")
        + &route("/Report", "auth.basic = 'users'")
        + &route("/{*rest}", "esi = true");
    let handler = |request: &ReceivedRequest| match request.path() {
        "/teaser" => MockResponse::cacheable("teaser"),
        "/page" => MockResponse::cacheable("<esi:include src='/admin/a'/>").header("Content-Type", "text/html"),
        _ => MockResponse::cacheable("secret"),
    };
    every_way(async |way| {
        let Site { gateway, origin: _origin, .. } = Site::start(way, &config, service, handler).await;
        for target in ["/admin/a", "/page", "/admin/a"] {
            let page = gateway.get(target).header("authorization", credentials("ann", "pw")).await;
            assert!(page.text() == "secret" && page.header("cache-control").unwrap().starts_with("private"), "{page:?}");
        }

        let spellings = "/admin/a /%61dmin/a //admin/a /./admin/a /b/../admin/a /admin%2Fa /ADMIN/a /admin;b/a /b/..;/admin/a \
            /b\\..\\admin\\a /admin/../b /admin/..%2Fb /admin/%2e%2e/b /b/..;/Admin/a /report /Report/ /page \
            /./admin//../a /b/../admin/a%2F..%2F../../a //b/admin/a //b%5c@c/admin/a /admin%3Bb/a /\\b/admin/a /admin%2Fa%2F..%2F..%2Fb";
        for target in spellings.split(' ') {
            for (method, lines) in [("GET", ""), ("GET", "Cache-Control: only-if-cached\r\nRange: bytes=0-\r\n"), ("HEAD", "")] {
                let response = gateway.connect().await.round_trip(head(method, target, lines)).await;
                assert!(matches!(response.status, 400 | 401 | 502), "{method} {target}: {response:?}");
            }
        }
        assert_eq!(gateway.get("/admin/a").header("host", "LEVEE.test.:80").await.status, 401);
        assert_eq!(gateway.request("post", "/edit").await.status, 400);
        for name in ["x-http-method-override", "x_http_method_override", "x-http-method", "x-method-override"] {
            assert_eq!(gateway.request("PUT", "/edit").header(name, "post, a").await.status, 400, "{name}");
        }
        assert_eq!(gateway.get("/admin/a").header("x-preview", "1").await.text(), "teaser");
    })
    .await;
}

#[tokio::test]
async fn a_public_exception_to_a_protected_site_works_in_its_ordinary_spellings() {
    let config = route("/{*rest}", "auth.basic = 'users'") + &route("/login", "") + &route("/Café/{*rest}", "");
    let Site { gateway, origin: _origin, .. } =
        Site::start(Way::HitLane, &config, service, |_| MockResponse::ok("")).await;
    for (target, status) in [
        ("/login", 200),
        ("/Caf%C3%A9/A%20b;v=1", 200),
        ("/Caf%C3%A9/a%2Fb/", 200),
        ("/login/", 401),
        ("/Caf%C3%A9/..;/a", 400),
    ] {
        assert_eq!(gateway.connect().await.round_trip(head("GET", target, "")).await.status, status, "{target}");
    }
}

#[tokio::test]
async fn a_protected_index_page_is_not_served_for_its_folder() {
    let config = "[defaults]\nroot = 'site'\n[[routes]]\n[[routes]]\npath = '/a/index.html'\nauth.basic = 'users'
        [[routes]]\npath = '/b/{*rest}'\nauth.basic = 'users'\n[[routes]]\npath = '/b/open/'
        [[routes]]\nextensions = ['html']\nauth.basic = 'users'";
    let builder = GatewayBuilder::config(config).file("users", "").file("site/a/index.html", "secret");
    let gateway = builder.file("site/app.css", "css").file("site/b/open/index.html", "open").start().await;
    assert_eq!([gateway.get("/a/").await.status, gateway.get("/b/open/").await.status], [401, 200]);
    assert_eq!(gateway.get("/app.css").await.text(), "css");
}

#[tokio::test]
async fn check_warns_of_an_open_route_that_takes_a_protected_path() {
    let (auth, open) = ("auth.basic = 'users'\n", route("/{*rest}", ""));
    let protected = |keys: &str| route("/admin/{*rest}", &format!("{auth}{keys}"));
    for (config, expected) in [
        (protected("scheme = 'https'") + &open, "http://any.host/admin/x is answered by"),
        (protected("") + &route("/{*rest}", "host = 'shop.test'"), "//shop.test/admin/x is answered by"),
        (protected("addresses = ['10.0.0.0/8']") + &open, "is answered by"),
        (route("/admin/", auth) + &open, "write \"/admin/{*rest}\""),
        (route("/admin/", "allow = ['::1']") + &open, "routes.0.allow"),
        (protected("") + &open + &route("/admin/login", ""), ""),
        (protected("methods = ['POST']") + &route("/admin/{*rest}", "addresses = ['::1']") + &open, ""),
        (
            protected("host = 'a.test'") + &open.replace("origin", "other") + "[upstreams.other]\nservers = ['a:1']\n",
            "",
        ),
    ] {
        let builder = GatewayBuilder::config(&format!("{config}[upstreams.origin]\nservers = ['127.0.0.1:1']"));
        let checked = builder.file("users", "").check().await;
        let is_as_expected = checked.stderr.contains(expected) && checked.stderr.is_empty() == expected.is_empty();
        assert!(checked.code == Some(0) && is_as_expected, "{config}: {checked:?}");
    }
}
