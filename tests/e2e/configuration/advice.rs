//! Errors that show the right form, and warnings of what is valid but doubtful.

use levee_tests::redis::TestRedis;
use levee_tests::{Certificate, Gateway, GatewayBuilder, MockResponse, Origin, ReceivedRequest, free_address};

use super::{UPSTREAM, check};
use crate::site::{Way, route};

const TO_HTTPS: &str = "[[routes]]\nscheme = 'http'\nredirect = { to = 'https://{host}{target}' }\n";

#[tokio::test]
async fn an_error_shows_the_right_form_or_the_nearest_key() {
    for (config, expected) in [
        (route("/", "ttl = 300"), r#"such as "300s""#),
        (route("/", "tll = '5m'"), "unknown field `tll`: did you mean `ttl`?"),
        (route("/", "bypass_cookie = []"), "did you mean `bypass_cookies`?"),
        (route("/", "proxy_buffering = true"), "configuration.md lists"),
        (route("/", "proxy_pass = 'a'"), "did you mean `upstream`?"),
        (route("/", "cors = false"), "leave the key out"),
        ("[upstreams.b]\nservers = ['a:1 weight=9 max_fails=3']".into(), "only a weight may follow"),
        ("includes = []".into(), "did you mean `include`?"),
        ("listen = ':80'".into(), "such as \"0.0.0.0:"),
        ("admin.listen = ':80'".into(), "such as \"127.0.0.1:8080\""),
        ("[upstreams.b]\nweight = 9".into(), "10.0.0.1:80 weight=9"),
    ] {
        let said = check(&config).await.stderr;
        assert!(said.contains(expected) && said.len() < 250, "{config}: {said}");
    }
}

#[tokio::test]
async fn a_doubtful_setting_is_valid_and_gets_a_warning_that_says_what_will_happen() {
    for (config, expected) in [
        (route("/shop/:id", ""), "levee.toml:2: routes.0.path: this matches only the text `:id`"),
        (route("/", "request_headers.X-Real-IP = '$remote_addr'"), "write {client_ip}"),
        (route("/", "response_headers.X = '$upstream_addr'"), "that very text"),
        (route("/", "ttl = '5M'\nmax_body_size = '5M'"), "levee.toml:4: routes.0.ttl: a capital M means months"),
        (route("/", "override_origin = true\nharmless_cookies = ['*']"), "shares a logged-in user's page"),
        (route("/", "response_headers.Set-Cookie = 'a=1'"), "write \"+Set-Cookie\""),
        (route("/{*rest}", "host = 'shop.test'") + TO_HTTPS, "routes.0.host: this route also answers plain HTTP"),
        (format!("defaults.ttl = '5M'\n{}{}", route("/a", ""), route("/b", "")), "levee.toml:1"),
        ("[[routes]]\nredirect.to = 'https://$host$request_uri'".into(), "Write {host}, {target}"),
        (route("/{id}", "rewrite = '/$1'"), "a parameter of the path"),
        (route("/", "host = '_'"), "For any host"),
        (route("/", "max_body_size = 0"), "refuses every body"),
        (route("/", "allow = ['::1']\ndeny = ['0.0.0.0/0']"), "also refuses those in `allow`"),
        (route("/api/{*rest}", "") + TO_HTTPS, "routes.0.path: this route also answers plain HTTP"),
    ] {
        let checked = check(&config).await;
        assert!(checked.code == Some(0) && checked.stderr.lines().count() == 1, "{config}: {checked:?}");
        assert!(checked.stderr.starts_with("warning: ") && checked.stderr.contains(expected), "{checked:?}");
    }
    let sound = route("/{*rest}", "") + &route("/a", "host = 'a.test'\nscheme = 'https'\nttl = '5m'") + TO_HTTPS;
    assert_eq!(check(&sound).await.stderr, "");
    let sound = route("/", "rewrite = '/$metadata'\nallow = ['::1']\ndeny = ['0.0.0.0/8', '240.0.0.0/4']");
    assert_eq!(check(&sound).await.stderr, "");
}

#[tokio::test]
async fn an_expired_certificate_is_warned_of_at_the_start_too() {
    let expired = Certificate::expired("levee.test");
    let tls = format!("[tls]\nlisten = '{}'\ncertificates = [{{ certificate = 'old.pem' }}]", free_address());
    let builder =
        GatewayBuilder::config(&(route("/", "") + &tls + UPSTREAM)).file("old.pem", expired.pem + &expired.key_pem);
    assert!(builder.check().await.stderr.contains("old.pem has expired"));

    let gateway = builder.start().await;
    gateway.process.wait_for_log("old.pem has expired").await;
    assert_eq!(gateway.metric("levee_certificate_expiry_time_seconds", &["tls.certificates.0"]).await, 1_577_836_800.0);
    let is_shown = async || gateway.admin.get("/stats").await.text().contains("tls.certificates.0 has expired");
    levee_tests::eventually("the dashboard says so", is_shown).await;
}

#[tokio::test]
async fn what_a_response_asks_for_in_vain_is_warned_of_at_a_bounded_rate() {
    let origin = Origin::start(|request: &ReceivedRequest| match request.path() {
        "/ids" => MockResponse::ok("1\n"),
        "/add" => MockResponse::ok("").header("Levee-Guard-Add", "shoops=(2)"),
        "/repeat" => MockResponse::status(409).header("Levee-Repeat", "30s"),
        "/varies" => MockResponse::cacheable("").header("Vary", "Cookie"),
        _ => MockResponse::ok("").header("Cache-Group-Invalidation", "\"a\""),
    })
    .await;
    let guard = format!("[guards.shops]\nsource = '{}/ids'\n", origin.url());
    let config = route("/{*rest}", "repeat_refusals = true\nharmless_cookies = ['_ga*']") + &guard;
    let gateway = Way::HitLane.builder(&config, &origin).start().await;

    gateway.post("/add").await;
    gateway.post("/repeat").await;
    gateway.get("/varies").header("cookie", "_ga=1").await;
    for _ in 0..200 {
        gateway.get("/read").await;
    }

    for warning in ["names \"shoops\"", "whole seconds", "with keep_cookies", "Cache-Group-Invalidation is ignored"] {
        gateway.process.wait_for_log(warning).await;
    }
    assert!(gateway.process.logs().matches("Cache-Group-Invalidation").count() < 100);
}

#[tokio::test]
async fn a_redis_for_gateways_alone_needs_no_persistence() {
    let redis = TestRedis::plain().await;
    let gateway = Gateway::start(&(route("/", "") + &redis.toml() + UPSTREAM)).await;
    gateway.process.wait_for_log("listening on").await;

    let said = gateway.process.logs() + gateway.admin.get("/stats").await.text();
    assert!(said.contains("warnings") && !said.contains("orders"), "{said}");
}

#[tokio::test]
async fn a_config_map_is_served_and_its_hidden_folder_is_not() {
    let builder = GatewayBuilder::config("[[routes]]\nroot = 'site'").file("site/..2027_01_01/index.html", "page");
    let builder = builder.file("site/..2027_01_01/.env", "secret");
    for (link, target) in [("..data", "..2027_01_01"), ("index.html", "..data/index.html"), ("env", "..data/.env")] {
        std::os::unix::fs::symlink(target, builder.folder.path().join("site").join(link)).unwrap();
    }
    let gateway = builder.start().await;

    assert_eq!(gateway.get("/").await.text(), "page");
    for hidden in ["/..data/index.html", "/..2027_01_01/index.html", "/env"] {
        assert_eq!(gateway.get(hidden).await.status, 404, "{hidden}");
    }
}

#[tokio::test]
async fn an_origins_own_openssl_certificate_is_trusted_and_no_other() {
    let origin = Origin::start(|_| MockResponse::ok("page")).await;
    let [own, other, nameless, misnamed] =
        ["IP:127.0.0.1", "IP:127.0.0.1", "", "DNS:other.test"].map(Certificate::by_openssl);
    for (served, trusted, status) in
        [(&own, &own, 200), (&nameless, &nameless, 200), (&own, &other, 502), (&misnamed, &misnamed, 502)]
    {
        let address = free_address();
        let tls = format!("[tls]\nlisten = '{address}'\ncertificates = [{{ certificate = 'own.pem' }}]\n");
        let server = Way::HitLane.builder(&(route("/", "") + &tls), &origin);
        let _server = server.file("own.pem", served.pem.clone() + &served.key_pem).start().await;
        let config =
            route("/", "") + &format!("[upstreams.origin]\nservers = ['https://{address}']\ntls.ca = 'ca.pem'");
        let gateway = GatewayBuilder::config(&config).file("ca.pem", &trusted.pem).start().await;

        assert_eq!(gateway.get("/").await.status, status);
    }
}
