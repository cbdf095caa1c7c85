//! `PURGE`, `BAN` and `PURGEKEYS`, in the forms in which applications send them.

use levee_tests::redis::{Link, TestRedis};
use levee_tests::{Gateway, GatewayBuilder, MockResponse, ReceivedRequest, Response, eventually};

use super::missing;
use crate::fleet::site::{NO_STALE_READS, Site, strict, warm};
use crate::site::{Way, every_way, route};

const FROM_LOOPBACK: &str = "[purge_requests]\nallow = ['127.0.0.1']\n";

/// Each page, and the header with its tags.
const TAGGED: [(&str, &str, &str); 13] = [
    ("/", "X-Cache-Tags", "home"),
    ("/dir/post", "X-Cache-Tags", "p-12,home-2"),
    ("/dir/other?a=1", "X-Cache-Tags", "p-123"),
    ("/magento/1", "X-Magento-Tags", "store,cat_p_1"),
    ("/magento/2", "X-Magento-Tags", "cat_c_2,cat_p_11"),
    ("/drupal/1", "Cache-Tags", "node:1 config:system.site"),
    ("/drupal/2", "Purge-Cache-Tags", "node:10 node_list"),
    ("/fos/1", "X-Cache-Tags", "a,c"),
    ("/fos/2", "xkey", "b-2 d"),
    ("/books/1", "Cache-Tags", "/books/1,/authors/1"),
    ("/books", "Surrogate-Key", "/books, /books/2"),
    ("/books/10", "xkey", "/books/10"),
    ("other.test/dir/post", "X-Cache-Tags", "elsewhere"),
];

fn pages() -> [&'static str; 13] {
    TAGGED.map(|(page, ..)| page)
}

fn tagged(request: &ReceivedRequest) -> MockResponse {
    let page = request.header("host").unwrap().replace("levee.test", "") + &request.target;
    let found = TAGGED.iter().filter(|(tagged, ..)| *tagged == page);
    found.fold(MockResponse::cacheable("page"), |response, (_, name, tags)| response.header(name, *tags))
}

/// The request is written as its method and target, and then its headers, separated by `; `.
async fn send(gateway: &Gateway, request: &str) -> Response {
    let mut lines = request.split("; ");
    let (method, target) = lines.next().unwrap().split_once(' ').unwrap();
    let headers = lines.map(|line| line.split_once(':').unwrap());
    headers.fold(gateway.request(method, target), |request, (name, value)| request.header(name, value.trim())).await
}

#[tokio::test]
async fn each_applications_purge_ends_exactly_the_pages_that_it_names() {
    let all = pages();
    let cases: [(&str, &[&str]); 24] = [
        ("PURGE /dir/post", &["/dir/post"]),
        ("PURGE /dir/other?a=1; X-Purge-Method: default", &["/dir/other?a=1"]),
        ("PURGE /dir/.*; X-Purge-Method: regex", &["/dir/post", "/dir/other?a=1"]),
        ("PURGE /dir/*", &["/dir/post", "/dir/other?a=1"]),
        ("PURGE /dir/*.jpg", &["/dir/post", "/dir/other?a=1"]),
        ("PURGE /; X-Host: ^levee.test$; X-Url: ^/dir/", &["/dir/post", "/dir/other?a=1"]),
        ("PURGE /.*; X-Purge-Method: regex", &all[..12]),
        ("PURGE /; X-Purge-Method: tags; X-Cache-Tags-Pattern: p-12|home", &["/", "/dir/post"]),
        (
            "PURGE /; Host: 127.0.0.1; X-Magento-Tags-Pattern: ((^|,)cat_p_1(,|$))|((^|,)cat_c_2(,|$))",
            &["/magento/1", "/magento/2"],
        ),
        ("PURGE /; X-Magento-Tags-Pattern: ((^|,)cat_p_1(,|$))", &["/magento/1"]),
        ("PURGE /; Host: 127.0.0.1; X-Magento-Tags-Pattern: .*", &all),
        ("BAN /; Cache-Tags: node:1", &["/drupal/1"]),
        ("BAN /; Purge-Cache-Tags: config:system.site|node_list", &["/drupal/1", "/drupal/2"]),
        ("BAN /; Cache-Tags: node:1 node_list", &["/drupal/1", "/drupal/2"]),
        (r"BAN /; X-Cache-Tags: (^|,)(a|b\-2)(,|$); X-Host: .*; X-Url: .*; X-Content-Type: .*", &["/fos/1", "/fos/2"]),
        ("BAN /; X-Host: ^(levee.test|other.test)$; X-Url: ^/dir/p", &["/dir/post", "/dir/other?a=1", all[12]]),
        ("BAN /; X-Host: .*; X-Url: .*; X-Content-Type: .*", &all),
        ("PURGEKEYS /; xkey-purge: a d", &["/fos/1", "/fos/2"]),
        ("PURGEKEYS /; xkey-softpurge: b-2", &["/fos/2"]),
        (r"BAN /; ApiPlatform-Ban-Regex: (/books/1|/books)($|\,)", &["/books/1", "/books"]),
        (r"BAN /; ApiPlatform-Ban-Regex: (\/authors\/1)($|\,)", &["/books/1"]),
        ("PURGE /; xkey: /books/1 /books", &["/books/1", "/books"]),
        ("PURGE /; Surrogate-Key: /books/10, /books/2", &["/books", "/books/10"]),
        ("PURGE /never-cached", &[]),
    ];
    every_way(async |way| {
        let (origin, gateway) = way.route(FROM_LOOPBACK, tagged).await;
        missing(&gateway, &all).await;
        for (request, expected) in cases {
            let response = send(&gateway, request).await;
            assert!(response.status == 200 && !response.text().contains("because"), "{request}: {response:?}");
            assert_eq!(missing(&gateway, &all).await, expected, "{request}");
        }
        assert!(send(&gateway, "PURGE /dir/p*").await.text().contains("everything under levee.test/dir/\n"));
        assert!(origin.received().iter().all(|request| request.method == "GET"));
    })
    .await;
}

#[tokio::test]
async fn a_pattern_that_is_no_list_purges_everything_and_one_that_names_nothing_is_refused() {
    let (_origin, gateway) = Way::HitLane.route(FROM_LOOPBACK, tagged).await;
    missing(&gateway, &pages()).await;

    for request in [
        "PURGE /; X-Magento-Tags-Pattern: ((^|,)cat_p_[0-9]+(,|$))",
        "PURGE /; X-Purge-Method: tags; X-Cache-Tags-Pattern: p-1.",
        "BAN /; Cache-Tags: node:.*",
        "BAN /; X-Cache-Tags: (a|b",
        "BAN /; X-Cache-Tags: ^node:",
        "BAN /; X-Host: levee; X-Url: ^/dir/",
        "BAN /; X-Host: .*; X-Url: post$",
    ] {
        let response = send(&gateway, request).await;
        assert!(response.status == 200 && response.text().starts_with("Purged everything, because"), "{response:?}");
        assert_eq!(missing(&gateway, &pages()).await, pages(), "{request}");
    }
    for (request, cause) in [
        ("PURGE /; X-Magento-Tags-Pattern: ", "names no tag"),
        ("PURGEKEYS /; xkey-purge: ,", "names no tag"),
        ("PURGE /; X-Purge-Method: tags", "needs X-Cache-Tags-Pattern"),
        ("PURGE /; X-Purge-Method: fuzzy", "fuzzy"),
        ("BAN /dir/", "needs one of the headers"),
        ("PURGEKEYS /", "needs xkey-purge"),
    ] {
        let response = send(&gateway, request).await;
        assert!(response.status == 400 && response.text().contains(cause), "{request}: {response:?}");
    }
    assert_eq!(missing(&gateway, &pages()).await, [""; 0]);
}

#[tokio::test]
async fn mediawikis_absolute_form_is_answered_before_a_redirect_a_deny_and_a_limit() {
    let config = format!(
        "trusted_proxies = ['127.0.0.1']\n{FROM_LOOPBACK}[limits.one]\nrate = '1/1h'\n{}{}",
        "[[routes]]\nscheme = 'http'\nredirect = { to = 'https://{host}{target}' }\ndeny = ['127.0.0.1']\nlimits = ['one']\n",
        route("/{*rest}", "scheme = 'https'")
    );
    let (_origin, gateway) = Way::HitLane.config(&config, tagged).await;
    let source = async || gateway.get("/wiki/Caf%C3%A9").header("x-forwarded-proto", "https").await.source().to_owned();
    source().await;
    let mut connection = gateway.raw().await;

    for _ in 0..3 {
        assert_eq!(source().await, "memory");
        let request =
            "PURGE http://levee.test/wiki/Caf%c3%a9 HTTP/1.1\r\nHost: levee.test\r\nContent-Length: 0\r\n\r\n";
        assert_eq!(connection.round_trip(request).await.status, 200);
        assert_eq!(source().await, "origin");
    }
    gateway
        .process
        .wait_for_log(r#"purge of URL "http://levee.test/wiki/Caf%c3%a9" client=127.0.0.1 via="PURGE""#)
        .await;
}

#[tokio::test]
async fn without_the_table_a_purge_goes_to_the_origin_and_clients_see_the_tags() {
    let (origin, gateway) = Way::HitLane.plain(tagged).await;
    assert_eq!(gateway.get("/fos/2").await.header("xkey"), Some("b-2 d"));

    assert_eq!(send(&gateway, "BAN /; X-Cache-Tags: d").await.source(), "origin");

    assert_eq!((&*origin.last().method, gateway.get("/fos/2").await.source()), ("BAN", "memory"));
}

#[tokio::test]
async fn tags_are_kept_from_clients_and_outlive_a_304() {
    let thousands = (0..5000).map(|id| format!("cat_p_{id}")).collect::<Vec<_>>().join(",");
    every_way(async |way| {
        let thousands = thousands.clone();
        let handler = move |request: &ReceivedRequest| match request.header("if-none-match") {
            Some(_) => MockResponse::status(304),
            None => TAGGED.iter().fold(
                MockResponse::cacheable("page").header("ETag", "\"a\"").header("X-Magento-Tags", thousands.clone()),
                |response, (_, name, tags)| response.header(name, *tags),
            ),
        };
        let (_origin, gateway) = way.route(FROM_LOOPBACK, handler).await;

        let renewal = gateway.get("/").header("cache-control", "no-cache");
        for request in [gateway.post("/"), gateway.get("/"), gateway.get("/"), renewal] {
            let response = request.await;
            let names: Vec<_> = response.headers.keys().map(|name| name.as_str()).collect();
            assert!(!names.iter().any(|name| name.contains("tags") || name.contains("key")), "{names:?}");
        }
        assert_eq!(gateway.get("/").await.source(), "memory");
        send(&gateway, "PURGE /; Host: cache; X-Magento-Tags-Pattern: ((^|,)cat_p_4999(,|$))").await;
        assert_eq!(gateway.get("/").await.source(), "origin");
    })
    .await;
}

#[tokio::test]
async fn only_an_allowed_client_may_purge_and_only_through_trusted_proxies() {
    let config =
        "trusted_proxies = ['127.0.0.2', '10.0.0.0/8']\n[purge_requests]\nallow = ['127.0.0.0/30', '192.0.2.1']\n";
    every_way(async |way| {
        let (origin, gateway) = way.config(&(config.to_owned() + &route("/{*rest}", "")), tagged).await;
        missing(&gateway, &["/"]).await;
        for (peer, header, is_allowed) in [
            (1, None, true),
            (2, None, true),
            (9, None, false),
            (9, Some(("x-forwarded-for", "127.0.0.1")), false),
            (1, Some(("x-forwarded-for", "203.0.113.9")), false),
            (1, Some(("x-forwarded-for", "127.0.0.1")), false),
            (1, Some(("forwarded", "for=203.0.113.9")), false),
            (1, Some(("x-real-ip", "203.0.113.9")), false),
            (1, Some(("via", "1.1 proxy")), false),
            (2, Some(("x-forwarded-for", "192.0.2.1")), true),
            (2, Some(("x-forwarded-for", "192.0.2.1, 10.0.0.1")), true),
            (2, Some(("x-forwarded-for", "203.0.113.9")), false),
            (2, Some(("x-forwarded-for", "192.0.2.1, 203.0.113.9")), false),
            (2, Some(("x-forwarded-for", "192.0.2.1, 192.0.2.1")), false),
            (2, Some(("x-forwarded-for", "unknown")), false),
            (2, Some(("x-real-ip", "203.0.113.9")), false),
        ] {
            let request = gateway.client.separate_from(Some([127, 0, 0, peer].into())).request("PURGE", "/");
            let response = header.into_iter().fold(request, |request, (name, value)| request.header(name, value)).await;

            let is_purged = missing(&gateway, &["/"]).await == ["/"];
            let expected = (if is_allowed { 200 } else { 403 }, is_allowed);
            assert_eq!((response.status, is_purged), expected, "from 127.0.0.{peer} with {header:?}");
        }
        assert!(origin.received().iter().all(|request| request.method == "GET"));
        gateway.process.wait_for_log("client=192.0.2.1 via=\"PURGE\"").await;
        gateway.process.wait_for_log("a PURGE from 127.0.0.9 was refused").await;
    })
    .await;
}

#[tokio::test]
async fn the_table_needs_allow() {
    let checked = GatewayBuilder::config("[purge_requests]\n[[routes]]\nrespond = {}").check().await;
    assert!(checked.code == Some(1) && checked.stderr.contains("missing field `allow`"), "{checked:?}");
}

#[tokio::test]
async fn a_tag_is_purged_on_a_node_that_takes_no_purge_requests_itself() {
    let (site, redis) = (Site::with(|_, page| page.header("xkey", "a")).await, TestRedis::plain().await);
    let (a, b) = (site.gateway(&(strict(&redis) + FROM_LOOPBACK)).await, site.gateway(&strict(&redis)).await);
    warm(&b, "/").await;

    site.write();
    assert_eq!(send(&a, "PURGEKEYS /; xkey-purge: a").await.status, 200);

    assert_eq!(b.get("/").await.text(), "v2");
}

#[tokio::test]
async fn a_purge_that_redis_does_not_take_gets_503_and_is_made_when_redis_is_back() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let link = Link::to(redis.address()).await;
    let a = site.gateway(&format!("{}{NO_STALE_READS}{FROM_LOOPBACK}", link.toml())).await;
    let b = site.gateway(&strict(&redis)).await;
    warm(&b, "/").await;

    link.cut();
    site.write();
    assert_eq!(send(&a, "PURGE /").await.status, 503);
    a.process.wait_for_log("acknowledged=false").await;
    link.restore();

    eventually("the other node drops the page", async || b.get("/").await.text() == "v2").await;
}

#[tokio::test]
async fn a_writes_purge_is_logged_with_its_client() {
    let handler = |_: &ReceivedRequest| MockResponse::ok("").header("Cache-Group-Invalidation", r#""shop-1", "shops""#);
    let (_origin, gateway) = Way::HitLane.plain(handler).await;

    gateway.client.separate_from(Some([127, 0, 0, 7].into())).post("/shop").await;

    gateway
        .process
        .wait_for_log(r#"purge of group "shop-1" "shops" client=127.0.0.7 via="POST" acknowledged=true"#)
        .await;
}
