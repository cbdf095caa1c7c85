//! `[defaults]`, `include`, and values from the environment or a file.

use levee_tests::{GatewayBuilder, MockResponse, Origin, ReceivedRequest};
use serde_json::json;

use super::{UPSTREAM, check};
use crate::site::{Way, route, version};

fn page(request: &ReceivedRequest) -> MockResponse {
    MockResponse::ok(version(request))
}

#[tokio::test]
async fn a_route_inherits_the_defaults_that_it_does_not_set_or_turn_off() {
    let config = "[defaults]\nupstream = 'origin'\nttl = '1h'\nresponse_headers = { X-A = '1', X-B = '1' }
        [[routes]]\n[[routes]]\npath = '/own'\nttl = false\nresponse_headers = { x-b = '2' }
        [[routes]]\npath = '/fixed'\nrespond = { body = 'fixed' }
        [[routes]]\npath = '/files/{*rest}'\nroot = '.'";
    let (origin, gateway) = Way::HitLane.config(config, page).await;

    for (target, second, b) in [("/", "v1", "1"), ("/own", "v2", "2"), ("/fixed", "fixed", "1")] {
        gateway.get(target).await;
        let response = gateway.get(target).await;
        assert_eq!((response.text(), response.header("x-a")), (second, Some("1")), "{target}");
        assert!(response.headers.get_all("x-b").iter().eq([b]), "{target}");
    }
    assert_eq!((gateway.get("/files/none").await.status, origin.count("/files/none")), (404, 0));
}

#[tokio::test]
async fn a_route_to_an_upstream_does_not_inherit_a_fallback() {
    let checked =
        check(&format!("defaults = {{ root = '.', fallback = 'levee.toml' }}\n[[routes]]\n{}", route("/api", "")))
            .await;
    assert_eq!(checked.code, Some(0), "{checked:?}");
}

#[tokio::test]
async fn included_files_add_routes_and_upstreams_however_they_were_saved() {
    let origin = Origin::start(page).await;
    let shop = format!("[defaults]\nhost = 'shop.test'\nupstream = 'origin'\n\n[[routes]]\n{}", origin.upstream());
    let main = "include = ['sites/*.toml', '*.toml']\ndefaults.ttl = '1h'\n[[routes]]\nrespond = { body = 'main' }";
    let builder = GatewayBuilder::config(main)
        .file("sites/shop.toml", format!("\u{feff}{}", shop.replace('\n', "\r\n")))
        .file("sites/.shop.toml", "an editor's copy")
        .file("sites/empty.toml", "");
    let gateway = builder.start().await;
    let text = async |host| gateway.get("/").header("host", host).await.text().to_owned();
    assert_eq!([text("shop.test").await, text("shop.test").await, text("blog.test").await], ["v1", "v1", "main"]);

    let blog = "[[routes]]\nhost = 'blog.test'\nrespond = { body = 'blog' }";
    std::fs::write(gateway.builder.folder.path().join("sites/blog.toml"), blog).unwrap();
    gateway.reload(main);
    gateway.process.wait_for_log("configuration reloaded").await;
    assert_eq!(text("blog.test").await, "blog");
}

#[tokio::test]
async fn an_error_names_the_file_and_line_that_it_came_from() {
    for (included, expected) in [
        (
            "\u{feff}\r\n[[routes]]\r\npath = '/a'\r\nupstream = 'nowhere'",
            "a.toml:4: routes.1.upstream: unknown upstream",
        ),
        ("\n[defaults]\nttl = 5\n[[routes]]\npath = '/a'", "a.toml:3: routes.1.ttl: invalid type"),
        ("[defaults]\npath = '/a'", "a.toml:2: defaults.path: belongs in a route"),
        ("\n\nttl = ", "a.toml:3"),
        (UPSTREAM, "a.toml:2: upstreams.origin: is already set in another file"),
        ("include = 'b.toml'", "a.toml:1: include: works only in the main file"),
    ] {
        let main = format!("include = 'a.toml'\n{}{UPSTREAM}", route("/", ""));
        let checked = GatewayBuilder::config(&main).file("a.toml", included).check().await;
        assert!(checked.code == Some(1) && checked.stderr.contains(expected), "{expected}: {checked:?}");
    }
    for (include, expected) in
        [("'none.toml'", "none.toml"), ("'none/*.toml'", "cannot read the folder"), ("1", "a path")]
    {
        let checked = check(&format!("include = {include}\n{}", route("/", ""))).await;
        assert!(checked.code == Some(1) && checked.stderr.contains(expected), "{expected}: {checked:?}");
    }
}

#[tokio::test]
async fn a_value_from_the_environment_or_a_file_is_used_and_never_shown() {
    let origin = Origin::start(page).await;
    let headers =
        "request_headers = { X-A = { env = 'A' }, X-B = { file = 'b' } }\nresponse_headers = { env = 'live' }";
    let config = format!("log = {{ access = true, level = 'debug' }}\n{}", route("/", headers));
    let gateway =
        Way::HitLane.builder(&config, &origin).env("A", "hunter2").file("b", "\u{feff}hunter3 \r\n \r\n").start().await;

    assert_eq!(gateway.get("/").await.header("env"), Some("live"));

    assert_eq!(["x-a", "x-b"].map(|name| origin.last().header(name).unwrap().to_owned()), ["hunter2", "hunter3"]);
    let explained = gateway.admin.post("/explain").json(&json!({ "url": "http://levee.test/", "fetch": true })).await;
    assert!(explained.status == 200 && !(gateway.process.logs() + explained.text()).contains("hunter"));
    for (keys, expected) in [
        ("ttl = { env = 'A' }", "***"),
        ("host = { env = 'A' }", "***"),
        ("guard = { env = 'LONGER' }\nextensions = [{ env = 'PART' }]", "\"***\""),
        ("request_headers.X = { env = 'UNSET' }", "the variable UNSET: it is not set"),
        ("request_headers.X = { file = 'empty' }", "it is empty"),
    ] {
        let builder =
            GatewayBuilder::config(&(route("/", keys) + UPSTREAM)).env("A", "\"hunter2\"").file("empty", "\n");
        let said = builder.env("PART", "admin").env("LONGER", "admin-hunter2").check().await.stderr;
        assert!(said.contains("levee.toml:4") && said.contains(expected) && !said.contains("hunter"), "{said}");
    }
}
