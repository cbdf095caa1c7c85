//! Who may not read a growing fill. The rules are those for a stored entry.

use levee_tests::{Barrier, HOST, MockResponse, ReceivedRequest};
use serde_json::json;

use crate::proxy::site::read_first;
use crate::site::{every_way, head, send_each};

/// The first response for a target is `first rest`, with its second word held. Every later one is `own`.
fn held_once(request: &ReceivedRequest, barrier: &Barrier, response: MockResponse) -> MockResponse {
    match request.nth {
        1 => response.header("Content-Length", "10").body_held("first ", barrier, "rest"),
        _ => response.body("own"),
    }
}

#[tokio::test]
async fn a_client_that_comes_after_a_purge_does_not_read_the_fill_that_began_before_it() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            held_once(request, &held, MockResponse::cacheable("").header("Cache-Groups", "\"pages\""))
        };
        let (_origin, gateway) = way.plain(handler).await;

        for path in ["/url", "/group", "/all", "/write"] {
            barrier.close();
            let leader = read_first(gateway.get(path), "first ").await;
            match path {
                "/url" => gateway.purge(json!({ "urls": [format!("http://{HOST}{path}")] })).await,
                "/group" => gateway.purge(json!({ "groups": ["pages"] })).await,
                "/all" => gateway.purge(json!({ "all": true })).await,
                _ => assert_eq!(gateway.post(path).await.status, 200),
            }
            let mut late =
                send_each(&gateway, ["", "Range: bytes=0-2\r\n"].map(|lines| head("GET", path, lines))).await;
            barrier.open();

            assert_eq!(leader.text().await.unwrap(), "rest");
            for client in &mut late {
                assert_eq!(client.read(false).await.unwrap().text(), "own", "{path}");
            }
            assert_eq!(gateway.get(path).await.text(), "own", "{path}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_client_with_another_variant_or_with_credentials_does_not_read_the_fill() {
    // The header of the response, and that of the request which may not have it. The route's `ttl` is the fallback.
    const CASES: [([&str; 2], &str); 5] = [
        (["Vary", "Accept-Language"], "Accept-Language: fr\r\n"),
        (["Content-Encoding", "gzip"], "Accept-Encoding: identity\r\n"),
        (["Cache-Control", "max-age=3600"], "Authorization: Bearer a\r\nAccept-Encoding: gzip\r\n"),
        (["Content-Type", "text/html"], "Cookie: session=a\r\nAccept-Encoding: gzip\r\n"),
        (["Cache-Control", "private"], "Accept-Encoding: gzip\r\n"),
    ];
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            let ([name, value], _) = CASES[request.path()[1..].parse::<usize>().unwrap()];
            let has_header = request.nth == 1 || name != "Content-Encoding";
            held_once(
                request,
                &held,
                if has_header { MockResponse::ok("").header(name, value) } else { MockResponse::ok("") },
            )
        };
        let (_origin, gateway) = way.route("ttl = '1h'", handler).await;

        for (n, (_, lines)) in CASES.into_iter().enumerate() {
            barrier.close();
            let path = format!("/{n}");
            let leader = read_first(gateway.get(&path).header("accept-encoding", "gzip"), "first ").await;
            let requests = ["", "Range: bytes=0-2\r\n"].map(|range| head("GET", &path, &format!("{lines}{range}")));
            let others = send_each(&gateway, requests).await;
            barrier.open();

            assert_eq!(leader.text().await.unwrap(), "rest");
            for mut other in others {
                assert_eq!(other.read(false).await.unwrap().text(), "own", "{lines:?}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_client_that_joins_a_fill_gets_none_of_the_headers_that_are_for_its_leader() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            let response = MockResponse::ok("").cache_control("public, max-age=3600, private=\"X-User\"");
            let response =
                response.header("Set-Cookie", "session=a").header("X-User", "a").header("Levee-Repeat", "30");
            held_once(request, &held, response)
        };
        let (_origin, gateway) = way.plain(handler).await;
        let present = |response: &reqwest::Response| {
            ["set-cookie", "x-user", "levee-repeat"].map(|name| response.headers().contains_key(name))
        };

        let leader = read_first(gateway.get("/"), "first ").await;
        let joiner = read_first(gateway.get("/"), "first ").await;
        let range = read_first(gateway.get("/").header("range", "bytes=0-"), "first ").await;

        assert_eq!([&leader, &joiner, &range].map(present), [[true, true, false], [false; 3], [false; 3]]);
    })
    .await;
}

#[tokio::test]
async fn a_leaders_stale_variant_is_not_passed_on_after_vary_has_changed() {
    every_way(async |way| {
        let [second, third] = [Barrier::new(), Barrier::new()];
        let held = [second.clone(), third.clone()];
        let handler = move |request: &ReceivedRequest| match request.nth {
            1 => {
                let page = MockResponse::ok("alice's page").cache_control("max-age=100, stale-if-error=3600");
                page.header("Age", "110").header("Vary", "Cookie")
            }
            2 => MockResponse::cacheable("English").header("Vary", "Accept-Language").after(&held[0]),
            _ => MockResponse::status(503).after(&held[1]),
        };
        let (origin, gateway) = way.plain(handler).await;
        let request = |user, language| head("GET", "/", &format!("Cookie: {user}\r\nAccept-Language: {language}\r\n"));
        gateway.get("/").header("cookie", "alice").await;

        let _english = send_each(&gateway, [request("alice", "en")]).await;
        origin.wait_for("/", 2).await;
        // This one waits for that fill, and then leads the one for French with its stale entry in hand.
        let _french = send_each(&gateway, [request("alice", "fr")]).await;
        second.open();
        origin.wait_for("/", 3).await;
        let mut bob = send_each(&gateway, [request("bob", "fr")]).await;
        third.open();

        assert_eq!(bob[0].read(false).await.unwrap().status, 503);
    })
    .await;
}
