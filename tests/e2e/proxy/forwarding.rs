//! How requests and responses are changed as they are forwarded.

use levee_tests::{MockResponse, ReceivedRequest};

use crate::site::{Way, both_http1_ways, every_way, head, route};

const FORWARDING_HEADERS: &str =
    "X-Forwarded-For: 192.0.2.7\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: other.test\r\n";

/// The scheme that the client does not use.
fn other_scheme(way: Way) -> &'static str {
    if way.scheme() == "http" { "https" } else { "http" }
}

fn ok(_: &ReceivedRequest) -> MockResponse {
    MockResponse::ok("ok")
}

#[tokio::test]
async fn the_origin_sees_the_request_as_sent_but_no_untrusted_forwarding_headers() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(ok).await;
        let claims = FORWARDING_HEADERS.replace("https", other_scheme(way));
        let lines = format!("{claims}Forwarded: host=other.test\r\nX-Two: a\r\nX-Two: b\r\nContent-Length: 4\r\n");

        gateway.connect().await.round_trip(head("PATCH", "/a//b/../%63?&x=%20&x", &lines) + "body").await;

        let seen = origin.last();
        assert_eq!((&*seen.method, &*seen.target, &seen.body[..]), ("PATCH", "/a//b/../%63?&x=%20&x", &b"body"[..]));
        assert_eq!(seen.headers.get_all("x-two").iter().collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(seen.header("host"), Some("levee.test"));
        assert_eq!(seen.header("x-forwarded-for"), Some("127.0.0.1"));
        assert_eq!(seen.header("x-forwarded-proto"), Some(way.scheme()));
        assert!(!format!("{:?}", seen.headers).contains("other.test"), "{seen:?}");
    })
    .await;
}

#[tokio::test]
async fn a_trusted_proxys_forwarding_headers_are_passed_on_and_its_schemes_kept_apart() {
    every_way(async |way| {
        let config = format!("trusted_proxies = ['127.0.0.0/8']\n{}", route("/{*rest}", ""));
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(request.header("x-forwarded-proto").unwrap().to_owned())
        };
        let (origin, gateway) = way.config(&config, handler).await;

        let claims = FORWARDING_HEADERS.replace("https", other_scheme(way));
        assert_eq!(gateway.connect().await.round_trip(head("GET", "/", &claims)).await.text(), other_scheme(way));
        assert_eq!(origin.last().header("x-forwarded-for"), Some("192.0.2.7, 127.0.0.1"));
        assert_eq!(gateway.get("/").await.text(), way.scheme());
    })
    .await;
}

#[tokio::test]
async fn hop_by_hop_headers_stop_in_both_directions() {
    both_http1_ways(async |way| {
        let handler = |_: &ReceivedRequest| {
            let response = MockResponse::cacheable("ok").header("Connection", "X-Hop").header("X-Hop", "1");
            response.header("Keep-Alive", "timeout=77").header("Upgrade", "h2").header("X-End", "1")
        };
        let (origin, gateway) = way.plain(handler).await;
        let lines = "Connection: x-hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nProxy-Authorization: a\r\nX-End: 1\r\n";

        for source in ["origin", "memory"] {
            let response = gateway.raw().await.round_trip(head("GET", "/", lines)).await;
            assert_eq!(response.source(), source);
            for headers in [&response.headers, &origin.last().headers] {
                assert!(headers.contains_key("x-end"));
                for name in ["x-hop", "keep-alive", "upgrade", "proxy-authorization"] {
                    assert!(!headers.contains_key(name), "{name} in {headers:?}");
                }
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_header_hidden_from_the_origin_cannot_poison_a_variant() {
    both_http1_ways(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(request.header("x-theme").unwrap_or("none").to_owned()).header("Vary", "X-Theme")
        };
        let (_origin, gateway) = way.plain(handler).await;

        gateway.raw().await.round_trip(head("GET", "/", "X-Theme: dark\r\nConnection: X-Theme\r\n")).await;

        assert_eq!(gateway.get("/").header("x-theme", "dark").await.text(), "dark");
    })
    .await;
}

#[tokio::test]
async fn a_target_in_absolute_form_names_the_host() {
    both_http1_ways(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(format!("{} {}", request.header("host").unwrap(), request.target))
        };
        let (_origin, gateway) = way.plain(handler).await;

        assert_eq!(
            gateway.raw().await.round_trip(head("GET", "http://levee.test/a?b", "")).await.text(),
            "levee.test /a?b"
        );
        assert_eq!(gateway.get("/a?b").await.source(), "memory");

        let mismatch = gateway.raw().await.round_trip(head("GET", "http://other.test/c", "")).await;
        assert!(mismatch.status == 400 || mismatch.text() == "other.test /c", "{mismatch:?}");
        assert_eq!(gateway.get("/c").await.text(), "levee.test /c");
    })
    .await;
}

#[tokio::test]
async fn http_1_0_is_spoken_on_both_sides() {
    both_http1_ways(async |way| {
        let handler = |request: &ReceivedRequest| match request.path() {
            "/old" => MockResponse::raw("HTTP/1.0 200 OK\r\nCache-Control: max-age=3600\r\n\r\nuntil closed"),
            _ => MockResponse::ok("").body_stream(futures::stream::iter(["in ".into(), "parts".into()])),
        };
        let (_origin, gateway) = way.plain(handler).await;

        assert_eq!(gateway.get("/old").await.text(), "until closed");
        for (path, body) in [("/old", "until closed"), ("/chunked", "in parts")] {
            let mut client = gateway.raw().await;
            let response = client.round_trip(format!("GET {path} HTTP/1.0\r\nHost: levee.test\r\n\r\n")).await;
            assert_eq!((response.text(), response.header("transfer-encoding")), (body, None));
            assert_eq!(client.read_until_closed().await, b"");
        }
        assert_eq!(gateway.raw().await.round_trip("GET /chunked HTTP/1.0\r\n\r\n").await.text(), "in parts");
    })
    .await;
}

#[tokio::test]
async fn a_client_that_expects_100_continue_is_told_to_go_on() {
    // Not over HTTP/2, whose clients get no interim responses.
    both_http1_ways(async |way| {
        let (_origin, gateway) = way.plain(|request: &ReceivedRequest| MockResponse::ok(request.body.clone())).await;
        let mut client = gateway.raw().await;

        assert_eq!(
            client.round_trip(head("PUT", "/", "Expect: 100-continue\r\nContent-Length: 4\r\n")).await.status,
            100
        );
        assert_eq!(client.round_trip("body").await.text(), "body");
        assert_eq!(client.round_trip(head("GET", "/", "")).await.status, 200);
    })
    .await;
}

#[tokio::test]
async fn early_hints_are_passed_on_and_not_stored() {
    // Not over HTTP/2, whose clients get no interim responses.
    both_http1_ways(async |way| {
        let handler = |_: &ReceivedRequest| {
            MockResponse::raw(
                "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n\
                 HTTP/1.1 200 OK\r\nCache-Control: max-age=3600\r\nContent-Length: 4\r\nConnection: close\r\n\r\npage",
            )
        };
        let (_origin, gateway) = way.plain(handler).await;
        let mut client = gateway.raw().await;

        for method in ["POST", "GET"] {
            let hints = client.round_trip(head(method, "/", "")).await;
            assert_eq!((hints.status, hints.header("link")), (103, Some("</a.css>")), "{method}");
            assert_eq!(client.read(false).await.unwrap().text(), "page");
        }
        let hit = client.round_trip(head("GET", "/", "")).await;
        assert_eq!((hit.status, hit.source(), hit.header("link")), (200, "memory", None));
    })
    .await;
}
