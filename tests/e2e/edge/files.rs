//! A route's `root`.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin};

use super::{HIT_LANE_SETTINGS, builder, get_verbatim};

/// A site in `html`, with a secret beside it. `keys` go into its route.
async fn site(hit_lane: bool, origin: &Origin, keys: &str) -> Gateway {
    with_files(builder(hit_lane, origin, &format!("[[routes]]\npath = '/{{*rest}}'\nroot = 'html'\n{keys}")))
        .start()
        .await
}

fn with_files(builder: GatewayBuilder) -> GatewayBuilder {
    builder
        .file("secret.txt", "secret")
        .file("html-private/secret.txt", "secret")
        .file("html/.env", "secret")
        .file("html/.git/config", "secret")
        .file("html/.well-known/security.txt", "contact")
        .file("html/index.html", "home")
        .file("html/docs/index.html", "docs")
        .file("html/js/app.js", "script")
        .file("html/茶 100%.css", "style")
        .file("html/logo.png", "")
        .file("html/digits", "0123456789")
}

async fn origin() -> Origin {
    Origin::start(|_| MockResponse::ok("dynamic")).await
}

#[tokio::test]
async fn files_come_with_their_types_and_folders_with_their_index_pages() {
    let origin = origin().await;
    for hit_lane in HIT_LANE_SETTINGS {
        let gateway = site(hit_lane, &origin, "").await;
        for (target, kind, body) in [
            ("/", "text/html; charset=utf-8", "home"),
            ("/docs/?page=2", "text/html; charset=utf-8", "docs"),
            ("/js/app.js?v=3", "text/javascript; charset=utf-8", "script"),
            ("/%E8%8C%B6%20100%25.css", "text/css; charset=utf-8", "style"),
            ("/logo.png", "image/png", ""),
            ("/digits", "application/octet-stream", "0123456789"),
            ("/.well-known/security.txt", "text/plain; charset=utf-8", "contact"),
        ] {
            let response = gateway.get(target).await;
            assert_eq!((response.status, response.header("content-type"), response.text()), (200, Some(kind), body));
            let head = gateway.request("HEAD", target).await;
            assert_eq!((head.header("content-length"), head.text()), (Some(&*body.len().to_string()), ""));
        }
        for (target, location) in [("/docs?page=2", "/docs/?page=2"), ("//docs", "/docs/")] {
            let response = get_verbatim(&gateway, target, "").await;
            assert_eq!((response.status, response.header("location")), (301, Some(location)));
        }
        for target in ["/missing", "/js/", "/digits/", "/digits/more", &format!("/{}", "a".repeat(300))] {
            assert_eq!(gateway.get(target).await.status, 404, "{target}");
        }
        assert_eq!(gateway.post("/digits").body("x").await.status, 405);
    }
}

#[tokio::test]
async fn validators_hold_until_the_file_changes() {
    let gateway = site(true, &origin().await, "").await;
    let first = gateway.get("/digits").await;
    let (etag, date) = (first.header("etag").unwrap(), first.header("last-modified").unwrap());
    let long_ago = "Mon, 01 Jan 2001 00:00:00 GMT";
    for (name, value, status) in [
        ("if-none-match", etag, 304),
        ("if-none-match", &format!("\"other\", W/{etag}"), 304),
        ("if-none-match", "\"other\"", 200),
        ("if-modified-since", date, 304),
        ("if-modified-since", long_ago, 200),
        ("if-modified-since", "yesterday", 200),
        ("if-match", etag, 200),
        ("if-match", "\"other\"", 412),
        ("if-unmodified-since", long_ago, 412),
    ] {
        assert_eq!(gateway.get("/digits").header(name, value).await.status, status, "{name}: {value}");
    }
    fs::write(gateway.builder.folder.path().join("html/digits"), "changed").unwrap();
    let response = gateway.get("/digits").header("if-none-match", etag).header("if-modified-since", date).await;
    assert_eq!(response.text(), "changed");
}

#[tokio::test]
async fn a_range_gets_its_bytes() {
    let gateway = site(true, &origin().await, "").await;
    for (range, status, content_range, body) in [
        ("bytes=2-4", 206, Some("bytes 2-4/10"), "234"),
        ("bytes=8-", 206, Some("bytes 8-9/10"), "89"),
        ("bytes=8-18446744073709551615", 206, Some("bytes 8-9/10"), "89"),
        ("bytes=-3", 206, Some("bytes 7-9/10"), "789"),
        ("bytes=-30", 206, Some("bytes 0-9/10"), "0123456789"),
        ("bytes=10-", 416, Some("bytes */10"), ""),
        ("bytes=4-2", 200, None, "0123456789"),
        ("bytes=0-1,4-5", 200, None, "0123456789"),
    ] {
        let response = gateway.get("/digits").header("range", range).await;
        assert_eq!((response.status, response.header("content-range"), response.text()), (status, content_range, body));
    }
    let whole = gateway.get("/digits").await;
    for (validator, body) in [(whole.header("etag").unwrap(), "0"), ("\"older\"", "0123456789")] {
        assert_eq!(
            gateway.get("/digits").header("range", "bytes=0-0").header("if-range", validator).await.text(),
            body
        );
    }
}

#[tokio::test]
async fn a_large_file_arrives_whole() {
    let gateway = site(true, &origin().await, "").await;
    let contents: Vec<u8> = (0..2_000_000u32).flat_map(u32::to_le_bytes).collect();
    fs::write(gateway.builder.folder.path().join("html/large"), &contents).unwrap();
    assert!(gateway.get("/large").await.body == contents);
    assert!(
        gateway.get("/large").header("range", "bytes=1000001-7000000").await.body == contents[1_000_001..=7_000_000]
    );
}

#[tokio::test]
async fn there_is_no_way_out_of_the_folder_or_into_its_hidden_files() {
    let origin = origin().await;
    for hit_lane in HIT_LANE_SETTINGS {
        let gateway = site(hit_lane, &origin, "").await;
        let folder = gateway.builder.folder.path();
        for (link, target) in [
            ("out", "../secret.txt"),
            ("up", ".."),
            ("neighbour", "../html-private"),
            ("settings", ".env"),
            ("js/index.html", "../../secret.txt"),
            ("loop", "loop"),
            ("inside.js", "js/app.js"),
        ] {
            symlink(target, folder.join("html").join(link)).unwrap();
        }
        let _socket = UnixListener::bind(folder.join("html/socket")).unwrap();
        assert_eq!(gateway.get("/inside.js").await.text(), "script");

        let absolute = format!("/{}/secret.txt", folder.display());
        let spellings = "/../secret.txt /js/../../secret.txt /%2e%2e/secret.txt /..%2fsecret.txt /%252e%252e/secret.txt \
            /..%5csecret.txt /js/..%2f..%2fsecret.txt /../html-private/secret.txt /index.html%00 /.env /%2eenv \
            /.git/config /.well-known/../.env /.well-known/..%2f.env /out /up/secret.txt /neighbour/secret.txt \
            /settings /js/ /loop /socket";
        for target in spellings.split(' ').chain([&*absolute]) {
            let response = get_verbatim(&gateway, target, "").await;
            assert!(matches!(response.status, 400 | 404), "{target}: {response:?}");
        }
    }
}

#[tokio::test]
async fn a_root_that_is_a_symlink_follows_a_deployment() {
    let gateway = site(true, &origin().await, "").await;
    let folder = gateway.builder.folder.path();
    assert_eq!(gateway.get("/").await.text(), "home");
    fs::rename(folder.join("html"), folder.join("release")).unwrap();
    symlink("release/docs", folder.join("html")).unwrap();
    assert_eq!(gateway.get("/").await.text(), "docs");
}

#[tokio::test]
async fn a_single_page_app_gets_its_page_for_routes_but_not_for_missing_assets() {
    let gateway = site(true, &origin().await, "fallback = 'index.html'").await;
    for target in ["/orders/7", "/orders/", "/js/", "/old.html"] {
        let response = gateway.get(target).await;
        assert_eq!(
            (response.status, response.text(), response.header("cache-control")),
            (200, "home", Some("no-cache"))
        );
    }
    assert_eq!(gateway.get("/packages/three.js").header("accept", "text/html,*/*").await.text(), "home");
    assert_eq!(gateway.get("/js/app.js").await.text(), "script");
    for target in ["/js/missing.js", "/.env"] {
        assert_eq!(gateway.get(target).await.status, 404, "{target}");
    }
}

#[tokio::test]
async fn what_is_not_a_file_goes_to_the_upstream() {
    let origin = origin().await;
    for hit_lane in HIT_LANE_SETTINGS {
        let gateway = site(hit_lane, &origin, "upstream = 'origin'").await;
        assert_eq!(gateway.get("/js/app.js").await.text(), "script");
        assert_eq!(gateway.get("/orders/7").await.text(), "dynamic");
        assert_eq!(gateway.post("/orders").body("one tea").await.text(), "dynamic");
        assert_eq!(origin.last().body, "one tea");
    }
}

#[tokio::test]
async fn a_root_can_stand_under_a_prefix() {
    let route = "[[routes]]\npath = '/app/{*rest}'\nstrip_prefix = '/app'\nroot = 'html'";
    let gateway = with_files(builder(true, &origin().await, route)).start().await;
    assert_eq!(gateway.get("/app/").await.text(), "home");
    assert_eq!(gateway.get("/app/js/app.js").await.text(), "script");
    assert_eq!(gateway.get("/app/docs").await.header("location"), Some("/app/docs/"));
}
