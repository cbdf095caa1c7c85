//! `levee purge` and `levee warm`.

use std::fs;

use levee_tests::redis::TestRedis;
use levee_tests::{
    CommandOutput, Gateway, GatewayBuilder, HOST, MockResponse, Origin, ReceivedRequest, binary, command, free_address,
    run,
};

use super::builder;
use super::guards::guarded;

const TOKEN: &str = "hush-hush";

async fn origin() -> Origin {
    Origin::start(|request: &ReceivedRequest| match request.path() {
        "/ids" => MockResponse::ok("1\n"),
        "/private" => MockResponse::ok("mine").cache_control("private"),
        "/broken" => MockResponse::status(500),
        path => MockResponse::cacheable("page").header("cache-groups", format!("\"{}\"", &path[1..])),
    })
    .await
}

async fn purge(admin: impl ToString, token: &str, arguments: &[&str]) -> CommandOutput {
    let mut levee = command(binary("levee"));
    levee.args(["purge", "--admin", &admin.to_string()]).args(arguments).env("LEVEE_ADMIN_TOKEN", token);
    run(levee).await
}

async fn warm(gateway: &Gateway, list: impl AsRef<[u8]>) -> CommandOutput {
    let path = gateway.builder.folder.path().join("urls.txt");
    fs::write(&path, list).unwrap();
    let mut levee = command(binary("levee"));
    levee.arg("warm").arg(path).args([
        "--base",
        &format!("http://{}", gateway.address),
        "-H",
        &format!("Host: {HOST}"),
    ]);
    run(levee).await
}

/// Which of three pages are cached. Afterwards all are.
async fn cached(gateway: &Gateway) -> [bool; 3] {
    let is_cached = async |target| gateway.get(target).await.source() == "memory";
    [is_cached("/a").await, is_cached("/b").await, is_cached("/c?d=1").await]
}

#[tokio::test]
async fn purge_takes_urls_groups_or_everything() {
    let origin = origin().await;
    let gateway = GatewayBuilder::flags(&["--upstream", &origin.url()]).token(TOKEN).start().await;
    cached(&gateway).await;
    let url = format!("http://{HOST}/c?d=1");
    for (arguments, said, left) in [
        (&["--url", &url][..], "Purged 1 URL.\n", [true, true, false]),
        (&["--group", "a", "--group", "b"], "Purged 2 groups.\n", [false, false, true]),
        (&["--group", "a", "--url", &url], "Purged 1 URL and 1 group.\n", [false, true, false]),
        (&["--all"], "Purged everything.\n", [false; 3]),
    ] {
        let finished = purge(gateway.admin_address, TOKEN, arguments).await;
        assert_eq!((finished.code, &*finished.stdout), (Some(0), said), "{finished:?}");
        assert_eq!(cached(&gateway).await, left);
    }
}

#[tokio::test]
async fn a_purge_that_did_not_happen_fails_and_says_why() {
    let origin = origin().await;
    let gateway = GatewayBuilder::flags(&["--upstream", &origin.url()]).token(TOKEN).start().await;
    let json_site = Origin::start(|_| MockResponse::ok("{}")).await;
    cached(&gateway).await;
    for (admin, token, arguments, cause) in [
        (gateway.admin_address, TOKEN, &[][..], "--all"),
        (gateway.admin_address, "wrong", &["--all"], "LEVEE_ADMIN_TOKEN"),
        (gateway.admin_address, TOKEN, &["--group", "a", "--url", "nonsense"], "nonsense"),
        (json_site.address, TOKEN, &["--all"], "check --admin"),
        (free_address(), TOKEN, &["--all"], "no answer from"),
    ] {
        let finished = purge(admin, token, arguments).await;
        assert!(finished.code != Some(0) && finished.stderr.contains(cause), "{finished:?}");
    }
    assert_eq!(cached(&gateway).await, [true; 3]);

    let redis = TestRedis::plain().await;
    let gateway = GatewayBuilder::flags(&["--upstream", &origin.url(), "--redis", &redis.url()]).start().await;
    redis.kill();
    let finished = purge(gateway.admin_address, TOKEN, &["--all"]).await;
    assert!(finished.code == Some(1) && finished.stderr.contains("503") && finished.stderr.contains("Redis"));
}

#[tokio::test]
async fn warm_fills_the_cache_from_a_list_as_people_save_it() {
    let origin = origin().await;
    let gateway = Gateway::in_front_of(&origin).await;
    let list = format!("\u{feff}http://{}/a\r\n\r\n# the rest\r\n  /b \t\r\n/b\n\"/c?d=1\"", gateway.address);
    let finished = warm(&gateway, &list).await;
    assert!(finished.code == Some(0) && finished.stdout.starts_with("3 URLs"), "{finished:?}");
    assert!(finished.stdout.ends_with(": 3 stored\n"), "{finished:?}");
    assert_eq!(cached(&gateway).await, [true; 3]);
    assert!(warm(&gateway, &list).await.stdout.ends_with(": 3 already cached\n"));
    assert_eq!(origin.total(), 3);
}

#[tokio::test]
async fn warm_goes_on_past_failures_and_counts_each_outcome() {
    let origin = origin().await;
    let gateway = builder(true, &origin, &guarded(&origin, "")).start().await;
    let list = format!("/broken\n/private\n/item/1\n/item/2\nhttp://{}/\n{}/a\n", free_address(), origin.url());
    let finished = warm(&gateway, list).await;
    assert_eq!(finished.code, Some(1));
    assert!(finished.stdout.ends_with(": 1 stored, 1 not cacheable, 1 refused by a guard, 3 failed\n"), "{finished:?}");
    for cause in ["/broken: 500", "refused", "/a: no Levee cache answered"] {
        assert!(finished.stderr.contains(cause), "{finished:?}");
    }
}

#[tokio::test]
async fn warm_names_a_bad_line_before_it_asks_for_anything() {
    let origin = origin().await;
    let gateway = Gateway::in_front_of(&origin).await;
    for (list, cause) in [
        (&b"/a\r\n\r\nshop.test/b\r\n"[..], "urls.txt:3: expected http://"),
        (b"/a\n/b\t120 visits\n", "urls.txt:2: expected one URL"),
        (b"\xff\xfe/\0a\0", "UTF-8"),
        (b"\n# nothing\n", "holds no URLs"),
    ] {
        let finished = warm(&gateway, list).await;
        assert!(finished.code == Some(1) && finished.stderr.contains(cause), "{finished:?}");
    }
    assert_eq!(origin.total(), 0);
}
