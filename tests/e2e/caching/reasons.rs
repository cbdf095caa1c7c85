//! Why a response was not cached: in `Cache-Status`, the access log, `/explain` and `levee explain`.

use futures::stream;
use levee_tests::{Barrier, Gateway, MockResponse, ReceivedRequest, binary, command, run};
use serde_json::{Value, json};

use crate::site::{Way, every_way, route};

fn config() -> String {
    let keys = "bypass_cookies = ['login']\nbypass_headers = ['X-Preview']\nkey_cookies = ['lang']\n";
    let routes = route("/{*rest}", keys) + &route("/ttl", "ttl = '1h'") + &route("/off", "cache = false");
    format!("log = {{ access = true, format = 'json' }}\nmemory.max_object_size = '1KiB'\n{routes}")
}

fn handler(request: &ReceivedRequest) -> MockResponse {
    let (page, cacheable) = (MockResponse::ok("page"), MockResponse::cacheable("page"));
    match request.path() {
        "/no_store" => page.cache_control("no-store"),
        "/private" => page.cache_control("private"),
        "/set_cookie" => page.cache_control("max-age=60").header("Set-Cookie", "a=1"),
        "/key_cookie" => cacheable.header("Set-Cookie", "lang=fr"),
        "/authorization" => page.cache_control("max-age=60"),
        "/no_lifetime" | "/ttl" => page,
        "/expired" => page.cache_control("max-age=0"),
        "/status" => MockResponse::status(500),
        "/vary" => cacheable.header("Vary", "*"),
        "/bad_groups" => cacheable.header("Cache-Groups", "\"open"),
        "/too_large" => cacheable.body(vec![b'a'; 2000]),
        "/chunks" => cacheable.body_stream(stream::iter([vec![b'a'; 2000].into()])),
        "/trailers" => cacheable.body_stream(stream::iter(["page".into()])).trailer("X-Sum", "1"),
        "/endless" => cacheable.header("Content-Type", "text/event-stream"),
        "/languages" => cacheable.header("Vary", "Accept-Language, X-Api-Key"),
        _ => cacheable,
    }
}

async fn explain(gateway: &Gateway, url: &str, headers: &[&str]) -> Value {
    gateway.admin.post("/explain").json(&json!({ "url": url, "headers": headers })).await.json()
}

async fn levee_explain(gateway: &Gateway, arguments: &[&str]) -> String {
    let mut levee = command(binary("levee"));
    levee.args(["explain", "--admin", &gateway.admin_address.to_string()]).args(arguments);
    let finished = run(levee).await;
    if finished.code == Some(0) { finished.stdout } else { format!("failed: {}", finished.stderr) }
}

#[tokio::test]
async fn the_header_the_log_and_explain_give_the_same_reason() {
    every_way(async |way| {
        let (_origin, gateway) = way.config(&config(), handler).await;
        for (target, header, reason, advice) in [
            ("/no_store", "", "no_store", "Levee-Cache-Control"),
            ("/private", "", "private", "Levee-Cache-Control"),
            ("/set_cookie", "", "set_cookie", "`ignore_set_cookie"),
            ("/key_cookie", "", "key_cookie", "`key_cookies`"),
            ("/authorization", "Authorization: a", "authorization", "s-maxage"),
            ("/ttl", "Cookie: _fbp=1", "cookie", "(_fbp)"),
            ("/no_lifetime", "", "no_lifetime", "`ttl`"),
            ("/expired", "", "expired", "`override_origin"),
            ("/status", "", "status", "a 500"),
            ("/vary", "", "vary", "16 names"),
            ("/bad_groups", "", "bad_groups", "Cache-Groups"),
            ("/too_large", "", "too_large", "`memory.max_object_size`"),
            ("/trailers", "", "trailers", "trailers"),
            ("/endless", "", "endless", "never end"),
            ("/request", "Cache-Control: no-store", "request", "`ignore_request_directives"),
            ("/off", "", "bypass", "`cache = false`"),
            ("/login", "Cookie: a=1; login=2", "bypass", "cookie login matches the route's `bypass_cookies`"),
            ("/preview", "X-Preview: 1", "bypass", "header X-Preview"),
            ("/chunks", "", "too_large", "`memory.max_object_size`"),
        ] {
            // The second request finds the key marked hit-for-miss.
            for _ in 0..2 {
                let request =
                    header.split_once(": ").into_iter().fold(gateway.get(target), |to, (n, v)| to.header(n, v));
                let response = request.await;
                // These two may show only after the response has begun.
                let may_be_silent =
                    matches!(target, "/chunks" | "/trailers") && response.cache_parameter("detail").is_none();
                assert!(may_be_silent || response.cache_parameter("detail") == Some(reason), "{target}: {response:?}");
            }
            let url = format!("{}://levee.test{target}", way.scheme());
            let explained = explain(&gateway, &url, &Vec::from_iter(Some(header).filter(|it| !it.is_empty()))).await;
            assert_eq!(explained["reason"], reason, "{target}");
            assert!(explained["advice"].as_str().unwrap().contains(advice), "{explained}");
            if matches!(reason, "cookie" | "authorization") {
                assert!(explain(&gateway, &url, &[]).await["advice"].as_str().unwrap().contains("another request's"));
            }
            if reason != "bypass" {
                assert_eq!(gateway.admin.get(&format!("/explain?url={url}")).await.json()["reason"], reason);
            }
        }
        gateway.get("/stored").await;
        gateway.process.wait_for_log(r#""uri":"/stored""#).await;
        gateway.process.wait_for_log(r#""route":"/ttl","reason":"cookie""#).await;
        gateway.process.wait_for_log(r#""route":"/off","reason":"bypass""#).await;
        assert!(gateway.process.logs().lines().all(|line| !line.contains("/stored") || !line.contains("reason")));
    })
    .await;
}

#[tokio::test]
async fn a_response_that_was_purged_on_its_way_says_so_until_the_next_is_stored() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let (origin, gateway) = Way::HitLane.plain(move |_| MockResponse::cacheable("page").after(&held)).await;
    let first = gateway.get("/").spawn();
    origin.wait_for("/", 1).await;
    gateway.purge(json!({ "all": true })).await;
    barrier.open();

    assert_eq!(first.await.cache_status(), "levee; fwd=uri-miss; detail=purged");
    assert_eq!(explain(&gateway, "http://levee.test/", &[]).await["reason"], "purged");
    assert_eq!(gateway.get("/").await.cache_status(), "levee; fwd=uri-miss; stored");
    gateway.purge(json!({ "all": true })).await;
    assert_eq!(explain(&gateway, "http://levee.test/", &[]).await["reason"], Value::Null);
}

#[tokio::test]
async fn the_command_shows_the_route_the_key_and_the_variants_without_other_peoples_secrets() {
    let (_origin, gateway) = Way::HitLane.config(&config(), handler).await;
    gateway.get("/languages").header("accept-language", "de-DE,de;q=0.9").header("cookie", "lang=de").await;
    gateway.get("/languages").header("x-api-key", "somebodys-secret").header("cookie", "lang=another-secret").await;
    gateway.get("/languages?other").await;

    let arguments = ["http://levee.test/languages", "-H", "Accept-Language: de-DE,de;q=0.9", "--cookie", "lang=de"];
    let said = levee_explain(&gateway, &arguments).await;

    for fact in [
        "Route     /{*rest}\n",
        "Key       http://levee.test/languages :from=origin :cookie=lang=de accept-language=de-de,de;q=0.9 x-api-key\n",
        "Entry     in memory, fresh: status 200, 4 bytes",
        "Variant   [cookie: lang=de, accept-language: de-de,de;q=0.9, no x-api-key] (this request's) fresh",
        "Variant   [cookie: lang=***, no accept-language, x-api-key: ***] fresh",
        "would be a hit",
    ] {
        assert!(said.contains(fact), "no {fact:?} in {said}");
    }
    assert!(said.matches("Variant").count() == 2 && !said.contains("secret") && !said.contains("Reason"), "{said}");
}

#[tokio::test]
async fn the_command_judges_a_request_that_nobody_has_made_yet() {
    let (origin, gateway) = Way::HitLane.config(&config(), handler).await;
    gateway.get("/ttl").await;
    gateway.get("/stored").await;

    for (arguments, expected) in [
        (&["http://levee.test/ttl", "-b", "_ga=1; cart=2"][..], "Reason    cookie\nAdvice    There is an entry, but"),
        (&["http://levee.test/stored", "-H", "Cache-Control: max-age=0"], "`ignore_request_directives"),
        (&["http://levee.test/private"], "levee explain --fetch"),
        (&["http://levee.test/private", "--fetch"], "Reason    private\n"),
        (&["http://levee.test/new", "--fetch"], "answered 200, which would be stored for"),
        (&["http://levee.test/off", "--fetch", "--json"], r#""reason": "bypass""#),
        (&["levee.test/"], "is not a URL"),
        (&["http://levee.test/", "-H", "Authorization s3cret"], "header 1 is not `Name: value`"),
    ] {
        let said = levee_explain(&gateway, arguments).await;
        assert!(said.contains(expected) && !said.contains("s3cret"), "{arguments:?}: {said}");
    }
    assert_eq!(origin.total(), 4);
    assert_eq!(gateway.get("/new").await.source(), "origin");
}
