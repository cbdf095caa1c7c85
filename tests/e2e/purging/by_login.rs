//! A route's `purge_host`.

use std::sync::atomic::{AtomicUsize, Ordering};

use levee_tests::{Barrier, Gateway, GatewayBuilder, MockResponse, ReceivedRequest, eventually};

use super::missing;
use crate::site::{Way, every_way, head, send_each};

const KEYS: &str = "bypass_cookies = ['login']
[routes.purge_host]
cookies = ['login']
verify = ['/me', '/api/me']
get_parameters = ['nonce']
except_paths = ['*/drafts']
except_parameters = ['action=heartbeat', 'route=*/drafts']
";
const PAGES: [&str; 3] = ["/", "/deep/page", "other.test/"];
const EDITOR: (&str, &str) = ("cookie", "a=1; login=editor");

fn application(request: &ReceivedRequest) -> MockResponse {
    let accepts = |(name, value)| MockResponse::status(if request.header(name) == Some(value) { 200 } else { 401 });
    match request.path() {
        "/me" if request.header("cookie") == Some("login=unreadable") => MockResponse::status(500),
        "/me" => accepts(EDITOR),
        "/api/me" => accepts(("authorization", "Basic robot")),
        "/forbidden" => MockResponse::status(403),
        "/crash" => MockResponse::status(500),
        "/hang-up" => MockResponse::raw(""),
        _ => MockResponse::cacheable("page"),
    }
}

async fn is_host_purged(gateway: &Gateway) -> bool {
    let missing = missing(gateway, &PAGES).await;
    assert!(missing.is_empty() || missing == PAGES[..2], "{missing:?}");
    !missing.is_empty()
}

#[tokio::test]
async fn a_change_purges_the_host_if_the_origin_knows_its_user() {
    every_way(async |way| {
        let (_origin, gateway) = way.route(KEYS, application).await;
        missing(&gateway, &PAGES).await;
        for (method, target, (name, value), form, purges) in [
            ("POST", "/edit", EDITOR, "action=save", true),
            ("DELETE", "/edit", ("authorization", "Basic robot"), "", true),
            ("GET", "/trash?id=1&nonce=2", EDITOR, "", true),
            ("GET", "/trash?id=1&nonce=2", ("authorization", "Basic robot"), "", true),
            ("POST", "/edit", EDITOR, "text=action%3Dheartbeat&other=/drafts", true),
            ("POST", "/crash", EDITOR, "", true),
            ("POST", "/hang-up", EDITOR, "", true),
            ("POST", "/edit", ("cookie", "login=unreadable"), "", false),
            ("GET", "/edit?id=1", EDITOR, "", false),
            ("OPTIONS", "/edit?nonce=2", EDITOR, "", false),
            ("POST", "/edit", ("cookie", "a=1"), "", false),
            ("POST", "/edit", ("cookie", "login=invented"), "", false),
            ("POST", "/edit", ("authorization", "Basic invented"), "", false),
            ("POST", "/forbidden", EDITOR, "", false),
            ("POST", "/ajax", EDITOR, "data%5Bid%5D=1&action=heartbeat", false),
            ("POST", "/posts/1/drafts", EDITOR, "", false),
            ("POST", "/index?route=%2Fposts%2F1%2Fdrafts", EDITOR, "", false),
        ] {
            let request = gateway.request(method, target).header(name, value);
            let request = request.header("content-type", "application/x-www-form-urlencoded; charset=UTF-8");
            if form.is_empty() {
                request.await
            } else {
                request.body(form).await
            };

            assert_eq!(is_host_purged(&gateway).await, purges, "{method} {target} with {value} and {form:?}");
        }
        for (action, purges) in [("heartbeat", false), ("save", true)] {
            let form = format!("--b\r\nContent-Disposition: form-data; name=\"action\"\r\n\r\n{action}\r\n--b--\r\n");
            let request = gateway.post("/ajax").header(EDITOR.0, EDITOR.1);
            request.header("content-type", "multipart/form-data; boundary=b").body(form).await;
            assert_eq!(is_host_purged(&gateway).await, purges, "{action}");
        }
        gateway.process.wait_for_log(r#"purge of host "levee.test" client=127.0.0.1 via="GET""#).await;
    })
    .await;
}

#[tokio::test]
async fn a_change_purges_the_host_if_the_check_of_its_login_fails_once_or_for_everybody() {
    for failures in [1, usize::MAX] {
        let checks = AtomicUsize::new(0);
        let handler = move |request: &ReceivedRequest| match request.path() {
            "/me" if checks.fetch_add(1, Ordering::Relaxed) < failures => MockResponse::status(500),
            _ => application(request),
        };
        let (_origin, gateway) = Way::HitLane.route(KEYS, handler).await;
        missing(&gateway, &PAGES).await;

        gateway.post("/edit").header(EDITOR.0, EDITOR.1).await;

        assert!(is_host_purged(&gateway).await, "{failures}");
    }
}

#[tokio::test]
async fn an_empty_table_purges_the_host_after_every_write() {
    let (origin, gateway) = Way::HitLane.route("purge_host = {}", application).await;
    missing(&gateway, &PAGES).await;

    gateway.post("/edit").await;

    assert_eq!(origin.total(), PAGES.len() + 1);
    assert!(is_host_purged(&gateway).await);
}

#[tokio::test]
async fn a_get_that_changes_something_purges_even_if_its_client_hangs_up() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let handler = move |request: &ReceivedRequest| match request.path() {
        "/trash" => MockResponse::status(302).after(&held),
        _ => application(request),
    };
    let (origin, gateway) = Way::HitLane.route(KEYS, handler).await;
    missing(&gateway, &PAGES).await;

    let client = send_each(&gateway, [head("GET", "/trash?nonce=1", &format!("Cookie: {}\r\n", EDITOR.1))]).await;
    origin.wait_for("/trash?nonce=1", 1).await;
    drop(client);
    send_each(&gateway, []).await;
    barrier.open();

    eventually("the host is purged", async || gateway.get("/").await.source() == "origin").await;
}

#[tokio::test]
async fn a_setting_that_could_never_match_is_an_error() {
    for (keys, cause) in [
        ("purge_host = { verify = ['me'] }", "not a path"),
        ("purge_host = { except_paths = ['/a/*/b'] }", "start or end"),
        ("purge_host = { except_parameters = ['heartbeat'] }", "not name=value"),
        ("purge_host = { cookies = ['a*b'] }", "start or end"),
        ("keep_cookies = ['a, b']", "not one cookie's name"),
        ("key_cookies = ['^lang$']", "not one cookie's name"),
        ("key_headers = ['X-*']", "not the name of one header"),
    ] {
        let config = format!("[upstreams.a]\nservers = ['127.0.0.1:1']\n[[routes]]\nupstream = 'a'\n{keys}");
        let checked = GatewayBuilder::config(&config).check().await;
        assert!(checked.stderr.contains("levee.toml:5") && checked.stderr.contains(cause), "{keys}: {checked:?}");
    }
}
