//! `keep_cookies`, `key_cookies` and `key_headers`.

use levee_tests::{Gateway, MockResponse, ReceivedRequest};

use crate::site::every_way;

/// The page shows the cookies that it was made with. Its path says which headers it has.
fn echo(request: &ReceivedRequest) -> MockResponse {
    let page = MockResponse::ok(request.header("cookie").unwrap_or("none").to_owned());
    match request.path() {
        "/vary" => page.cache_control("s-maxage=3600").header("Vary", "Cookie"),
        "/public" => page.cache_control("public, max-age=3600"),
        "/brief" => page.cache_control("max-age=1000"),
        _ => page,
    }
}

/// The page, and where it came from. Each `|` in `cookies` starts another header line.
async fn get(gateway: &Gateway, target: &str, cookies: &str) -> String {
    let lines = cookies.split('|').filter(|line| !line.is_empty());
    let response = lines.fold(gateway.get(target), |request, line| request.append_header("cookie", line)).await;
    format!("{} from {}", response.text(), response.source())
}

#[tokio::test]
async fn cookies_that_are_not_kept_reach_neither_the_key_nor_the_origin() {
    every_way(async |way| {
        let keys = "ttl = '1h'\nkeep_cookies = ['lang', '*_pref']\nbypass_cookies = ['*_session']";
        let (origin, gateway) = way.route(keys, echo).await;
        for (target, cookies, expected) in [
            ("/vary", "_ga=1; new_tracker=2", "none from origin"),
            ("/vary", "", "none from memory"),
            ("/vary", "_ga=2|language=fr", "none from memory"),
            ("/vary", "_ga=1; lang=fr|my_pref=a b", "lang=fr; my_pref=a b from origin"),
            ("/vary", "lang=fr; my_pref=a b; _ga=3", "lang=fr; my_pref=a b from memory"),
            ("/vary", "_ga=1; wiki_session=s", "_ga=1; wiki_session=s from origin"),
            ("/ttl", "_ga=1", "none from origin"),
            ("/ttl", "_ga=2", "none from memory"),
        ] {
            assert_eq!(get(&gateway, target, cookies).await, expected, "{target} with {cookies}");
        }
        gateway.request("HEAD", "/head?sig=1").header("cookie", "_ga=1").await;
        assert_eq!(origin.last().header("cookie"), None);
        assert_eq!(gateway.post("/").header("cookie", "_ga=1; a=2").await.text(), "_ga=1; a=2");
    })
    .await;
}

#[tokio::test]
async fn a_page_made_with_a_cookie_outside_its_key_is_never_stored_under_the_routes_ttl() {
    every_way(async |way| {
        let keys =
            "ttl = '10h'\noverride_origin = true\nkeep_cookies = ['user', 'theme']\nharmless_cookies = ['theme']";
        let (_origin, gateway) = way.route(keys, echo).await;
        for (cookies, expected) in [
            ("user=ann", "user=ann from origin"),
            ("user=ann", "user=ann from origin"),
            ("theme=dark", "theme=dark from origin"),
            ("", "theme=dark from memory"),
            ("user=bob", "user=bob from origin"),
        ] {
            assert_eq!(get(&gateway, "/ttl", cookies).await, expected);
        }

        for (target, cookies, is_overridden) in [("/brief", "user=ann", false), ("/brief?2", "theme=dark", true)] {
            get(&gateway, target, cookies).await;
            let ttl: u32 = gateway.get(target).await.cache_parameter("ttl").unwrap().parse().unwrap();
            assert_eq!(ttl > 1000, is_overridden, "{cookies}: {ttl}");
        }
    })
    .await;
}

#[tokio::test]
async fn override_origin_still_shortens_the_life_of_a_page_made_with_a_cookie() {
    let for_a_year = |_: &ReceivedRequest| MockResponse::ok("").cache_control("max-age=31536000");
    let (_origin, gateway) = crate::site::Way::HitLane.route("ttl = '1h'\noverride_origin = true", for_a_year).await;

    gateway.get("/").header("cookie", "_ga=1").await;

    let ttl: u32 = gateway.get("/").await.cache_parameter("ttl").unwrap().parse().unwrap();
    assert!((3000..=3600).contains(&ttl), "{ttl}");
}

#[tokio::test]
async fn each_value_of_a_key_cookie_has_its_own_entry() {
    every_way(async |way| {
        let (_origin, gateway) = way.route("ttl = '1h'\nkey_cookies = ['lang', 'store_*']", echo).await;
        for (target, cookies, expected) in [
            ("/ttl", "lang=fr; store_id=1", "lang=fr; store_id=1 from origin"),
            ("/ttl", "store_id=1|lang=fr", "lang=fr; store_id=1 from memory"),
            ("/ttl", "lang=de; store_id=1", "lang=de; store_id=1 from origin"),
            ("/ttl", "lang=fr; store_id=1; lang=de", "lang=fr; store_id=1; lang=de from origin"),
            ("/ttl", "lang=", "lang= from origin"),
            ("/ttl", "lang=it; user=ann", "lang=it; user=ann from origin"),
            ("/ttl", "lang=it", "lang=it from origin"),
            ("/ttl", "", "none from origin"),
            // Spellings that some origins read as a key cookie must not fill the entry of those who have none.
            ("/public", "store.id=2", "store.id=2 from origin"),
            ("/public", "LANG=fr", "LANG=fr from origin"),
            ("/public", "", "none from origin"),
        ] {
            assert_eq!(get(&gateway, target, cookies).await, expected, "{target} with {cookies}");
        }

        gateway.purge(serde_json::json!({ "urls": ["http://levee.test/ttl"] })).await;
        assert_eq!(get(&gateway, "/ttl", "lang=it").await, "lang=it from origin");
    })
    .await;
}

#[tokio::test]
async fn a_key_cookie_is_kept_though_keep_cookies_does_not_list_it() {
    every_way(async |way| {
        let (_origin, gateway) = way.route("ttl = '1h'\nkeep_cookies = []\nkey_cookies = ['lang']", echo).await;
        assert_eq!(get(&gateway, "/", "_ga=1; lang=fr; LANG=de").await, "lang=fr from origin");
        assert_eq!(get(&gateway, "/", "lang=fr; _ga=2").await, "lang=fr from memory");
    })
    .await;
}

#[tokio::test]
async fn a_response_that_changes_a_key_cookie_is_not_stored() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| echo(request).header("Set-Cookie", "lang=fr; Path=/");
        let (_origin, gateway) = way.route("key_cookies = ['lang']\nignore_set_cookie = true", handler).await;
        for (cookies, second_source) in [("", "origin"), ("lang=de", "origin"), ("lang=fr", "memory")] {
            get(&gateway, "/public", cookies).await;
            assert!(get(&gateway, "/public", cookies).await.ends_with(second_source), "{cookies}");
        }
    })
    .await;
}

#[tokio::test]
async fn key_headers_count_whatever_vary_says() {
    every_way(async |way| {
        let (origin, gateway) = way.route("key_headers = ['X-Device', 'Store']", echo).await;
        let cases: [&[(&str, &str)]; 6] = [
            &[],
            &[("x-device", "")],
            &[("x-device", "phone")],
            &[("store", "phone")],
            &[("x_device", "phone")],
            &[("x-device", "phone"), ("store", "1")],
        ];
        for source in ["origin", "memory"] {
            for headers in cases {
                let request = headers.iter().fold(gateway.get("/public"), |to, (name, value)| to.header(name, value));
                assert_eq!(request.await.source(), source, "{headers:?}");
            }
        }
        assert_eq!(origin.last().header("store"), Some("1"));
    })
    .await;
}
