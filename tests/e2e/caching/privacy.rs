//! What is personal is not served to other clients, unless headers or the route allow it.

mod connection_auth;
mod property;
mod recipe;

use futures::future::join_all;
use levee_tests::{Barrier, MockResponse, ReceivedRequest, eventually};

use crate::site::{every_way, head, route, send_each, version};

fn user(request: &ReceivedRequest) -> String {
    request.header("cookie").or(request.header("authorization")).unwrap_or("nobody").to_owned()
}

#[tokio::test]
async fn a_cookie_set_on_a_cacheable_response_reaches_no_other_client() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            let owner = request.header("x-user").unwrap();
            MockResponse::cacheable("page").header("Set-Cookie", format!("session={owner}")).after(&held)
        };
        let (origin, gateway) = way.plain(handler).await;

        let first = gateway.get("/").header("x-user", "first").spawn();
        origin.wait_for("/", 1).await;
        let waiters = send_each(&gateway, (0..5).map(|_| head("GET", "/", "X-User: other\r\n"))).await;
        barrier.open();

        assert_eq!(first.await.header("set-cookie"), Some("session=first"));
        let mut others = join_all(waiters.into_iter().map(async |mut raw| raw.read(false).await.unwrap())).await;
        others.push(gateway.get("/").header("x-user", "other").await);
        for response in others {
            assert_eq!(response.text(), "page");
            assert_ne!(response.header("set-cookie"), Some("session=first"));
        }
    })
    .await;
}

#[tokio::test]
async fn a_cookie_set_by_a_304_reaches_no_other_client() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.nth {
            1 => MockResponse::ok("page").cache_control("max-age=0").header("ETag", "\"a\""),
            2 => MockResponse::status(304).cache_control("public, max-age=3600").header("Set-Cookie", "session=second"),
            _ => MockResponse::cacheable("page"),
        };
        let (_origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        assert_eq!(gateway.get("/").await.header("set-cookie"), Some("session=second"));
        assert_eq!(gateway.get("/").await.header("set-cookie"), None);
    })
    .await;
}

#[tokio::test]
async fn twenty_users_of_one_private_url_get_their_own_answers_in_parallel() {
    every_way(async |way| {
        let (first, rest) = (Barrier::new(), Barrier::new());
        let barriers = (first.clone(), rest.clone());
        let handler = move |request: &ReceivedRequest| {
            let barrier = if request.nth == 1 { &barriers.0 } else { &barriers.1 };
            MockResponse::ok(user(request)).cache_control("private, max-age=3600").after(barrier)
        };
        let (origin, gateway) = way.plain(handler).await;

        let users = send_each(&gateway, (0..20).map(|n| head("GET", "/me", &format!("Cookie: user={n}\r\n")))).await;
        first.open();
        // None of the other nineteen has been answered, so all are at the origin at once.
        origin.wait_for("/me", 20).await;
        rest.open();

        for (n, mut user) in users.into_iter().enumerate() {
            assert_eq!(user.read(false).await.unwrap().text(), format!("user={n}"));
        }
    })
    .await;
}

#[tokio::test]
async fn an_authorized_response_is_shared_only_if_it_says_so() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::ok(user(request)).cache_control(request.header("x-control").unwrap())
        };
        let (_origin, gateway) = way.plain(handler).await;

        let cases = [
            ("max-age=3600", "bob"),
            ("max-age=3600, proxy-revalidate", "bob"),
            ("max-age=3600, must-revalidate", "alice"),
            ("public, max-age=3600", "alice"),
            ("s-maxage=3600", "alice"),
        ];
        for (n, (control, seen_by_bob)) in cases.into_iter().enumerate() {
            let ask = |user| gateway.get(&format!("/{n}")).header("x-control", control).header("authorization", user);
            assert_eq!(ask("alice").await.text(), "alice");
            assert_eq!(ask("bob").await.text(), seen_by_bob, "{control}");
        }
        for target in ["/0", "/1"] {
            assert_eq!(gateway.get(target).header("x-control", "max-age=3600").await.text(), "nobody", "{target}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_routes_ttl_neither_stores_nor_serves_a_page_for_a_request_with_a_cookie() {
    every_way(async |way| {
        let (_origin, gateway) =
            way.route("ttl = '1h'", |request: &ReceivedRequest| MockResponse::ok(user(request))).await;

        assert_eq!(gateway.get("/").header("cookie", "session=alice").await.text(), "session=alice");
        assert_eq!(gateway.get("/").await.text(), "nobody");
        assert_eq!(gateway.get("/").await.source(), "memory");
        assert_eq!(gateway.get("/").header("cookie", "session=bob").await.text(), "session=bob");
        assert_eq!(gateway.get("/").header("authorization", "carol").await.text(), "carol");

        let anonymous = gateway.get("/").await;
        assert_eq!((anonymous.text(), anonymous.source()), ("nobody", "memory"));
    })
    .await;
}

#[tokio::test]
async fn a_request_with_a_cookie_does_not_take_the_anonymous_fetch_that_it_waited_for() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| MockResponse::ok(user(request)).after(&held);
        let (origin, gateway) = way.route("ttl = '1h'", handler).await;

        let anonymous = gateway.get("/").spawn();
        origin.wait_for("/", 1).await;
        let mut alice = send_each(&gateway, [head("GET", "/", "Cookie: session=alice\r\n")]).await;
        barrier.open();

        assert_eq!(anonymous.await.text(), "nobody");
        assert_eq!(alice[0].read(false).await.unwrap().text(), "session=alice");
    })
    .await;
}

#[tokio::test]
async fn what_the_origin_keeps_from_shared_caches_is_not_stored_whatever_the_routes_ttl() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::ok(version(request)).cache_control(request.header("x-control").unwrap())
        };
        let (_origin, gateway) = way.route("ttl = '1h'", handler).await;

        for (n, control) in ["private", "no-store", "public, max-age=60, NO-STORE", "no-cache"].into_iter().enumerate()
        {
            gateway.get(&format!("/{n}")).header("x-control", control).await;
            assert_eq!(gateway.get(&format!("/{n}")).header("x-control", control).await.text(), "v2", "{control}");
        }
    })
    .await;
}

#[tokio::test]
async fn levees_own_headers_stop_at_the_gateway_and_mean_nothing_in_a_request() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.path() {
            "/kept" => {
                MockResponse::ok("kept").header("Levee-Cache-Control", "max-age=3600").header("levee-other", "1")
            }
            _ => MockResponse::ok(version(request)).cache_control("no-store").header("Levee-Repeat", "30"),
        };
        let (_origin, gateway) = way.plain(handler).await;

        for call in [gateway.get("/kept"), gateway.get("/kept"), gateway.get("/own"), gateway.post("/own")] {
            let response = call.header("levee-cache-control", "public, max-age=3600").await;
            assert!(!response.headers.keys().any(|name| name.as_str().starts_with("levee-")), "{response:?}");
        }
        assert_eq!(gateway.get("/own").await.text(), "v3");
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_response_that_varies_by_the_forwarded_address_stays_with_that_address() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(request.header("x-forwarded-for").unwrap().to_owned())
                .header("Vary", "X-Forwarded-For")
        };
        let (origin, gateway) = way.plain(handler).await;

        for address in ["127.0.0.1", "127.0.0.2", "127.0.0.1"] {
            let client = gateway.client.separate_from(address.parse().ok());
            assert_eq!(client.get("/").await.text(), address);
        }
        assert_eq!(origin.total(), 2);
    })
    .await;
}

#[tokio::test]
async fn lines_of_one_header_share_a_variant_only_if_the_origin_gets_the_same() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            let name = &request.path()[1..];
            MockResponse::cacheable(request.header(name).unwrap().to_owned()).header("Vary", name)
        };
        let (_origin, gateway) = way.plain(handler).await;

        for (target, lines, first_line, source) in [
            ("/cookie", "Cookie: a=1, b=2\r\n", "a=1, b=2", "origin"),
            ("/cookie", "Cookie: a=1\r\nCookie: b=2\r\n", "a=1; b=2", "origin"),
            ("/cookie", "Cookie: a=1; b=2\r\n", "a=1; b=2", "memory"),
            ("/x-user", "X-User: ann\r\nX-User: bob\r\n", "ann", "origin"),
            ("/x-user", "X-User: ann, bob\r\n", "ann, bob", "origin"),
        ] {
            let response = send_each(&gateway, [head("GET", target, lines)]).await[0].read(false).await.unwrap();
            assert_eq!((response.text(), response.source()), (first_line, source), "{lines}");
        }
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_forwarding_header_that_the_origin_never_gets_selects_no_variant() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(request.header("x-real-ip").unwrap_or("nobody").to_owned())
                .header("Vary", "X-Real-IP")
        };
        let config = "trusted_proxies = ['127.0.0.2']\n".to_owned() + &route("/{*rest}", "");
        let (_origin, gateway) = way.config(&config, handler).await;

        for (peer, expected) in [("127.0.0.2", "192.0.2.7"), ("127.0.0.1", "nobody"), ("127.0.0.2", "192.0.2.7")] {
            let client = gateway.client.separate_from(peer.parse().ok());
            assert_eq!(client.get("/").header("x-real-ip", "192.0.2.7").await.text(), expected, "from {peer}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_304_with_a_shorter_vary_does_not_widen_an_entry() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.header("if-none-match") {
            Some(_) => MockResponse::status(304).cache_control("max-age=3600").header("Vary", "Accept-Language"),
            None => MockResponse::cacheable(user(request)).header("ETag", "\"a\"").header("Vary", "Cookie"),
        };
        let (_origin, gateway) = way.plain(handler).await;
        let ask = |user| gateway.get("/").header("cookie", user);

        ask("alice").await;
        assert_eq!(ask("alice").header("cache-control", "no-cache").await.cache_parameter("fwd-status"), Some("304"));
        assert_eq!(ask("bob").await.text(), "bob");
    })
    .await;
}

/// CGI, PHP and WSGI servers give an application `X_User` and `X-User` under one name.
#[tokio::test]
async fn a_header_that_is_spelt_with_an_underscore_counts_as_the_one_with_a_hyphen() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(request.header("x_user").unwrap_or("nobody").to_owned()).header("Vary", "X-User")
        };
        let keys = "bypass_headers = ['X-Preview']\nrequest_headers = { X-Role = '' }";
        let (origin, gateway) = way.route(keys, handler).await;

        assert_eq!(gateway.get("/").header("x_user", "alice").await.text(), "alice");
        assert_eq!(gateway.get("/").await.text(), "nobody");
        let forged = ["x_role", "x_forwarded_host", "x_real_ip"];
        let request = forged.iter().fold(gateway.get("/"), |request, name| request.header(name, "forged"));
        assert_eq!(request.header("x_preview", "1").await.cache_parameter("fwd"), Some("bypass"));
        assert_eq!(forged.map(|name| origin.last().header(name).is_some()), [false; 3]);
    })
    .await;
}

#[tokio::test]
async fn a_request_that_says_no_store_does_not_refresh_an_entry() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.nth {
            1 => MockResponse::ok("old").cache_control("max-age=100, stale-while-revalidate=3600").header("Age", "110"),
            _ => MockResponse::cacheable(user(request)),
        };
        let (_origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        assert_eq!(gateway.get("/").header("cookie", "alice").header("cache-control", "no-store").await.text(), "old");
        eventually("the entry is refreshed", async || gateway.get("/").await.text() != "old").await;
        assert_eq!(gateway.get("/").await.text(), "nobody");
    })
    .await;
}
