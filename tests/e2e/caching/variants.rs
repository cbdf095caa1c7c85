//! Which requests share an entry.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use levee_tests::{Barrier, MockResponse, ReceivedRequest};

use crate::site::{every_way, head, send_each, version};

#[tokio::test]
async fn hosts_paths_and_queries_each_have_their_own_entry() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(format!("{} {}", request.header("host").unwrap(), request.target))
        };
        let (_origin, gateway) = way.plain(handler).await;
        let urls = [
            ("a.test", "/x"),
            ("b.test", "/x"),
            ("a.test:81", "/x"),
            ("a.test", "/X"),
            ("a.test", "/x?"),
            ("a.test", "/x?a=1&b=2"),
            ("a.test", "/x?b=2&a=1"),
            ("a.test", "/x%3Fa=1&b=2"),
            ("a.test", "//x"),
        ];

        for source in ["origin", "memory"] {
            for (host, target) in urls {
                let response = gateway.get(target).header("host", host).await;
                assert_eq!((response.text(), response.source()), (&*format!("{host} {target}"), source));
            }
        }
    })
    .await;
}

#[tokio::test]
async fn vary_on_two_lines_gives_an_entry_for_each_variant() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            let body = format!("{:?} {:?}", request.header("accept-language"), request.header("x-theme"));
            MockResponse::cacheable(body).header("Vary", "Accept-Language").header("vary", "x-theme")
        };
        let (origin, gateway) = way.plain(handler).await;
        let variants = [
            (Some("en"), Some("dark")),
            (Some("en"), Some("")),
            (Some("en"), None),
            (Some("fr"), None),
            (None, Some("en")),
        ];

        for round in 0..2 {
            for (n, (language, theme)) in variants.into_iter().enumerate() {
                let headers = [("accept-language", language), ("x-theme", theme)];
                let given = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
                let response = given.fold(gateway.get("/"), |call, (name, value)| call.header(name, value)).await;
                assert_eq!(response.text(), format!("{language:?} {theme:?}"));
                let miss = (round == 0).then_some(if n == 0 { "uri-miss" } else { "vary-miss" });
                assert_eq!(response.cache_parameter("fwd"), miss);
            }
        }
        assert_eq!(origin.total(), variants.len());
    })
    .await;
}

#[tokio::test]
async fn vary_star_never_matches() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(version(request)).header("Vary", "Accept").header("Vary", "*")
        };
        let (_origin, gateway) = way.route("ttl = '1h'", handler).await;

        assert_eq!(gateway.get("/").await.text(), "v1");
        assert_eq!(gateway.get("/").await.text(), "v2");
    })
    .await;
}

#[tokio::test]
async fn coalesced_requests_get_their_own_variant_at_one_fetch_each() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| {
            let language = request.header("accept-language").unwrap().to_owned();
            MockResponse::cacheable(language).header("Vary", "Accept-Language").after(&held)
        };
        let (origin, gateway) = way.plain(handler).await;
        let languages = ["en", "fr", "de"].repeat(10);

        let requests = languages.iter().map(|language| head("GET", "/", &format!("Accept-Language: {language}\r\n")));
        let clients = send_each(&gateway, requests).await;
        barrier.open();

        for (mut client, language) in clients.into_iter().zip(languages) {
            assert_eq!(client.read(false).await.unwrap().text(), language);
        }
        assert_eq!(origin.total(), 3);
    })
    .await;
}

#[tokio::test]
async fn a_client_that_does_not_accept_gzip_gets_bytes_that_it_can_read() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
            packed.write_all(b"readable").unwrap();
            let response = match request.header("accept-encoding") {
                Some(codings) if codings.contains("gzip") => {
                    MockResponse::cacheable(packed.finish().unwrap()).header("Content-Encoding", "gzip")
                }
                _ => MockResponse::cacheable("readable"),
            };
            if request.path() == "/forgets-vary" { response } else { response.header("Vary", "Accept-Encoding") }
        };
        let (_origin, gateway) = way.plain(handler).await;

        for path in ["/varies", "/forgets-vary"] {
            for source in ["origin", "memory"] {
                let packed = gateway.get(path).header("accept-encoding", "gzip").await;
                let mut text = String::new();
                GzDecoder::new(&packed.body[..]).read_to_string(&mut text).unwrap();
                assert_eq!((&*text, packed.source()), ("readable", source), "{path}");
            }
            let plain = gateway.get(path).await;
            assert_eq!((&plain.body[..], plain.header("content-encoding")), (&b"readable"[..], None), "{path}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_host_in_capitals_cannot_poison_the_entry_of_the_lowercase_host() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            MockResponse::cacheable(["host", "x-forwarded-host"].map(|name| request.header(name).unwrap()).join(" "))
        };
        let (_origin, gateway) = way.plain(handler).await;
        gateway.get("/").header("host", "A.Test").await;

        let response = gateway.get("/").header("host", "a.test").await;
        assert_eq!((response.text(), response.source()), ("a.test a.test", "memory"));
    })
    .await;
}

#[tokio::test]
async fn a_space_inside_a_language_makes_another_variant_and_one_beside_it_does_not() {
    every_way(async |way| {
        let handler =
            |request: &ReceivedRequest| MockResponse::cacheable(version(request)).header("Vary", "Accept-Language");
        let (_origin, gateway) = way.plain(handler).await;

        for (languages, expected) in [("d e,en", "v1"), ("de,en", "v2"), ("DE , en", "v2")] {
            assert_eq!(gateway.get("/").header("accept-language", languages).await.text(), expected, "{languages}");
        }
    })
    .await;
}
