//! Calls that keep a login alive.

use levee_tests::{Barrier, Gateway, MockResponse, Origin, ReceivedRequest, eventually};

use super::{HIT_LANE_SETTINGS, builder};

async fn origin(touched: impl Fn() -> MockResponse + Send + Sync + 'static) -> Origin {
    Origin::start(move |request: &ReceivedRequest| match request.path() {
        "/me" => touched(),
        _ => MockResponse::ok("page").cache_control("public, max-age=3600"),
    })
    .await
}

/// Two routes with the same `touch`, in which `URL` stands for the origin's `/me`.
async fn gateway(hit_lane: bool, origin: &Origin, touch: &str) -> Gateway {
    let touch = touch.replace("URL", &format!("'{}/me'", origin.url()));
    let routes =
        ["/a", "/b"].map(|path| format!("[[routes]]\npath = '{path}'\nupstream = 'origin'\ntouch = {touch}\n"));
    builder(hit_lane, origin, &routes.concat()).start().await
}

fn credentials(origin: &Origin) -> Vec<String> {
    let touches = origin.received().into_iter().filter(|request| request.path() == "/me");
    let mut credentials: Vec<_> = touches
        .map(|touch| ["authorization", "cookie"].map(|name| touch.header(name).unwrap_or_default()).concat())
        .collect();
    credentials.sort();
    credentials
}

#[tokio::test]
async fn a_reader_of_cached_pages_is_touched_once_with_its_credential_and_nothing_else() {
    for hit_lane in HIT_LANE_SETTINGS {
        let origin = origin(|| MockResponse::ok("me")).await;
        let gateway = gateway(hit_lane, &origin, "{ url = URL, cookie = 'login', every = '1h' }").await;
        for path in ["/a", "/b"].repeat(5) {
            gateway.get(path).header("cookie", "theme=dark").await;
            assert_eq!(gateway.get(path).header("authorization", "ann").await.source(), "memory");
            assert_eq!(gateway.get(path).header("cookie", "theme=dark; login=bob").await.source(), "memory");
        }
        gateway.get("/a").header("authorization", "NTLM dan").await;
        gateway.get("/a").header("authorization", "cat").await;
        eventually("the last reader is touched", async || credentials(&origin).contains(&"cat".into())).await;
        origin.wait_for("/me", 3).await;
        assert_eq!(credentials(&origin), ["ann", "cat", "login=bob"]);
    }
}

#[tokio::test]
async fn a_credential_is_touched_again_when_it_is_due() {
    let origin = origin(|| MockResponse::ok("me")).await;
    let gateway = gateway(true, &origin, "{ url = URL, every = '200ms' }").await;
    eventually("it is touched three times", async || {
        gateway.get("/a").header("authorization", "ann").await;
        origin.count("/me") >= 3
    })
    .await;
}

#[tokio::test]
async fn invented_credentials_cannot_flood_the_origin_with_touches() {
    let origin = origin(|| MockResponse::status(401)).await;
    let gateway = gateway(true, &origin, "{ url = URL, rate = '5/h' }").await;
    for n in 0..200 {
        gateway.get("/a").header("authorization", format!("invented-{n}")).await;
    }
    origin.wait_for("/me", 5).await;
    assert_eq!(origin.count("/me"), 5);
}

#[tokio::test]
async fn nobody_waits_for_a_touch_and_a_failed_one_is_logged_without_the_credential() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = origin(move || MockResponse::status(500).after(&held)).await;
    let gateway = gateway(true, &origin, "URL").await;
    gateway.get("/a").await;
    assert_eq!(gateway.get("/a").header("authorization", "hush-hush").await.text(), "page");
    origin.wait_for("/me", 1).await;
    assert!(!gateway.process.logs().contains("a touch failed"));
    barrier.open();
    gateway.process.wait_for_log("a touch failed").await;
    assert!(!gateway.process.logs().contains("hush-hush"));
}
