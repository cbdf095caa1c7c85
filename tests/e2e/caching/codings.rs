//! A response that the origin compressed is one entry for all the clients that accept its coding.

use levee_tests::redis::TestRedis;
use levee_tests::{Barrier, MockResponse, Origin, ReceivedRequest, eventually};

use crate::fleet::site::{LONG_TIMEOUT, entry_keys};
use crate::site::{every_way, head, route, send_each};

const SPELLINGS: [&str; 5] =
    ["gzip, deflate, br, zstd", "gzip, deflate, br", "gzip, deflate", "br;q=1.0, GZIP;q=0.8, *;q=0.1", "gzip"];

/// The gateway never decodes a body, so this one is only labelled as gzip.
fn gzips(request: &ReceivedRequest) -> MockResponse {
    let accepted = request.header("accept-encoding").unwrap_or_default().to_lowercase();
    let response = MockResponse::cacheable(request.header("accept-language").unwrap_or("page").to_owned());
    let response = match request.path() {
        "/forgets-vary" => response,
        "/by-language" => response.header("Vary", "Accept-Language, Accept-Encoding"),
        _ => response.header("Vary", "Accept-Encoding"),
    };
    let is_accepted = accepted.contains("gzip") && !accepted.ends_with("gzip;q=0");
    if is_accepted { response.header("Content-Encoding", "gzip") } else { response }
}

#[tokio::test]
async fn every_spelling_of_accept_encoding_shares_the_origins_gzip_and_no_other_client_gets_it() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(gzips).await;

        for (path, languages) in [("/varies", &["en"][..]), ("/forgets-vary", &["en"]), ("/by-language", &["en", "fr"])]
        {
            for spelling in SPELLINGS {
                for &language in languages {
                    let response =
                        gateway.get(path).header("accept-encoding", spelling).header("accept-language", language).await;
                    assert_eq!((response.text(), response.header("content-encoding")), (language, Some("gzip")));
                }
            }
            assert_eq!(origin.count(path), languages.len(), "{path}");

            for refusal in ["br", "identity", "br, gzip;q=0", "*, gzip;q=0", ""] {
                let response =
                    gateway.get(path).header("accept-encoding", refusal).header("accept-language", "en").await;
                assert_eq!(response.header("content-encoding"), None, "{path} for {refusal:?}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn every_spelling_of_accept_encoding_shares_one_fetch_and_one_entry_in_redis() {
    every_way(async |way| {
        let (barrier, redis) = (Barrier::new(), TestRedis::plain().await);
        let held = barrier.clone();
        let origin = Origin::start(move |request| gzips(request).after(&held)).await;
        let config = route("/{*rest}", &(redis.toml() + LONG_TIMEOUT));
        let (first, second) =
            tokio::join!(way.builder(&config, &origin).start(), way.builder(&config, &origin).start());

        let requests =
            SPELLINGS[1..].iter().map(|spelling| head("GET", "/", &format!("Accept-Encoding: {spelling}\r\n")));
        let clients = send_each(&first, requests).await;
        barrier.open();
        for mut client in clients {
            assert_eq!(client.read(false).await.unwrap().header("content-encoding"), Some("gzip"));
        }
        eventually("the entry is in Redis", async || !redis.keys(&entry_keys()).await.is_empty()).await;

        let copy = second.get("/").header("accept-encoding", SPELLINGS[0]).await;
        assert_eq!((copy.header("content-encoding"), origin.total()), (Some("gzip"), 1));
    })
    .await;
}
