//! Includes that fail, and pages beyond the limits.

use futures::stream;
use levee_tests::{MockResponse, ReceivedRequest};

use super::{fragment, html, include, page_around, public};
use crate::site::{every_way, route};

const KIB: usize = 1024;

fn site(request: &ReceivedRequest) -> MockResponse {
    let (name, number) = request.path()[1..].split_once('/').unwrap_or((&request.path()[1..], ""));
    let number = number.parse().unwrap_or(0);
    match name {
        "alt" => public(r#"[<esi:include src="/broken" alt="/a"/>]"#),
        "continue" => public(r#"[<esi:include src="/broken" alt="//other.test/" onerror="continue"/>]"#),
        "oversized" => public(r#"[<esi:include src="/kib/600" alt="/a"/>]"#),
        "broken" => MockResponse::status(500).body("a stack trace"),
        "moved" => MockResponse::status(302).header("Location", "/a"),
        "cut" => html("").body_stream(stream::iter(["half".into()])).truncated(),
        "events" => MockResponse::ok("").header("Content-Type", "text/event-stream").body_stream(stream::pending()),
        "gzipped" => html("bytes").header("Content-Encoding", "gzip"),
        "depth" if number > 0 => public(include(&format!("/depth/{}", number - 1))),
        "itself" => public(include("/itself").repeat(200)),
        "includes" => public(include("/a").repeat(number)),
        "tags" => public("<esi:comment/>".repeat(number)),
        "kib" => public("a".repeat(number * KIB)),
        "thrice" => public(include(&format!("/kib/{number}")).repeat(3)),
        "huge" => public(include("/a") + &"a".repeat(600 * KIB)),
        "long-url" => public(include(&"/a".repeat(5000))),
        _ => page_around(request).unwrap_or_else(|| fragment(request)),
    }
}

fn config() -> String {
    format!("memory.max_object_size = '512KiB'\n{}", route("/{*rest}", "esi = true"))
}

#[tokio::test]
async fn a_failed_include_gives_way_to_its_alt_or_is_left_out_if_it_may_be() {
    every_way(async |way| {
        let (_origin, gateway) = way.config(&config(), site).await;
        for (target, expected) in [("/alt", "[a:v1]"), ("/oversized", "[a:v1]"), ("/continue", "[]")] {
            let page = gateway.get(target).await;
            assert_eq!((page.text(), page.header("cache-control")), (expected, Some("private, no-cache")));
        }
        assert_eq!(gateway.metric("levee_esi_fragments_total", &[r#"result="failed""#]).await, 4.0);
        gateway
            .process
            .wait_for_log(r#"the include of "/broken" in "/alt" failed: a fragment was answered with 500"#)
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_page_that_cannot_be_assembled_gets_502_with_the_cause() {
    every_way(async |way| {
        let (_origin, gateway) = way.config(&config(), site).await;
        for (target, cause) in [
            ("/page/broken", "answered with 500"),
            ("/page/moved", "answered with 302"),
            ("/page/cut", ""),
            ("/page/events", "is a stream"),
            ("/page/gzipped", "is compressed"),
            ("/depth/6", "more than 5 deep"),
            ("/itself", "more than"),
            ("/includes/257", "more than 256 includes"),
            ("/tags/4097", "more than 4096 tags"),
            ("/thrice/171", "larger than max_object_size"),
            ("/page/kib/600", "larger than max_object_size"),
            ("/huge", "larger than max_object_size"),
            ("/long-url", "longer than max_url_size"),
        ] {
            let page = gateway.get(target).await;
            let is_explained = page.text().starts_with("The page cannot be assembled") && page.text().contains(cause);
            assert!(page.status == 502 && is_explained, "{target}: {} {:.200}", page.status, page.text());
        }
    })
    .await;
}

#[tokio::test]
async fn a_page_at_the_limits_is_assembled_and_a_larger_one_without_tags_passes() {
    every_way(async |way| {
        let (_origin, gateway) = way.config(&config(), site).await;
        for (target, expected) in [
            ("/depth/5", "depth/0:v1".into()),
            ("/includes/256", "a:v1".repeat(256)),
            ("/tags/4096", String::new()),
            ("/thrice/170", "a".repeat(510 * KIB)),
            ("/kib/2000", "a".repeat(2000 * KIB)),
        ] {
            let page = gateway.get(target).await;
            assert!(page.status == 200 && page.text() == expected, "{target}: {} {:.200}", page.status, page.text());
        }
    })
    .await;
}
