//! What other caches are told about an assembled page, and whose fragments a client gets.

use levee_tests::{MockResponse, ReceivedRequest};

use super::{html, page_around};
use crate::site::{every_way, route};

fn site(request: &ReceivedRequest) -> MockResponse {
    let personal = html(request.header("cookie").unwrap_or("nobody").to_owned());
    match request.path() {
        "/private" => personal.cache_control("private, max-age=60").header("Set-Cookie", "a=1"),
        "/no-store" => personal.cache_control("no-store"),
        "/unmarked" => personal,
        "/varies" => personal.cache_control("public, max-age=3600").header("Vary", "Cookie"),
        "/keyed" | "/bypassed" => personal.cache_control("public, max-age=3600"),
        "/for-levee" => html("").cache_control("private").header("Levee-Cache-Control", "max-age=3600"),
        "/not-for-cdns" => html("")
            .cache_control("max-age=600")
            .header("Levee-Cache-Control", "max-age=600")
            .header("CDN-Cache-Control", "private"),
        "/strict" => html("a".repeat(2000)).cache_control("max-age=600, no-transform, must-revalidate"),
        "/shared" => html("").cache_control("s-maxage=2000"),
        "/aged" => html("").cache_control("max-age=1500").header("Age", "500"),
        _ => page_around(request)
            .unwrap()
            .header("CDN-Cache-Control", "max-age=3600")
            .header("Surrogate-Control", "max-age=3600")
            .header("Expires", "Fri, 01 Jan 2100 00:00:00 GMT"),
    }
}

#[tokio::test]
async fn a_personal_fragment_is_each_clients_own_and_makes_the_page_private() {
    every_way(async |way| {
        let overrides = "response_headers = { Cache-Control = 'public, max-age=9', Expires = '1', X-Kept = '1' }";
        let config = route("/page/{*rest}", &format!("esi = true\nkeep_cookies = []\n{overrides}"))
            + &route("/keyed", "key_cookies = ['user']")
            + &route("/bypassed", "bypass_cookies = ['user']")
            + &route("/{*rest}", "");
        let (origin, gateway) = way.config(&config, site).await;

        for name in ["private", "no-store", "unmarked", "varies", "keyed", "bypassed"] {
            let target = format!("/page/{name}");
            for user in ["user=ann", "user=bob", "user=ann"] {
                let page = gateway.get(&target).header("cookie", user).await;
                assert_eq!(page.text(), format!("[{user}]"));
                let expected = if name == "no-store" { "private, no-store" } else { "private, no-cache" };
                assert!(page.headers.get_all("cache-control").iter().eq([expected]), "{name}: {page:?}");
                let others = ["cdn-cache-control", "surrogate-control", "expires", "set-cookie", "x-kept"];
                assert_eq!(others.map(|name| page.header(name)), [None, None, None, None, Some("1")]);
            }
            assert_eq!(origin.count(&target), 1);
        }
    })
    .await;
}

#[tokio::test]
async fn a_page_of_public_parts_lasts_as_long_as_the_shortest() {
    every_way(async |way| {
        let (_origin, gateway) = way.route("esi = true\ncompress = true", site).await;
        for _ in 0..2 {
            let cache_control = async |target| gateway.get(target).await.header("cache-control").unwrap().to_owned();
            let seconds = |text: String, before| text.strip_prefix(before).unwrap().parse::<u32>().unwrap();

            assert!((900..=1000).contains(&seconds(cache_control("/page/aged").await, "max-age=")));
            assert!((1900..=2000).contains(&seconds(cache_control("/page/shared").await, "max-age=0, s-maxage=")));
            assert_eq!(cache_control("/page/for-levee").await, "private, no-cache");
            assert_eq!(cache_control("/page/not-for-cdns").await, "private, no-cache");
            let strict = gateway.get("/page/strict").header("accept-encoding", "gzip").await;
            assert!(strict.header("cache-control").unwrap().ends_with(", must-revalidate, no-transform"));
            assert_eq!(strict.header("content-encoding"), None);
        }
    })
    .await;
}
