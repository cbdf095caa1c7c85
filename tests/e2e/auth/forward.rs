//! `auth.forward`: what the service, the origin and the client each get.

use levee_tests::{Barrier, MockResponse, ReceivedRequest};

use super::{Site, service};
use crate::site::{Way, every_way, route};

fn page(_: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable("page")
}

#[tokio::test]
async fn the_origin_gets_the_services_headers_and_never_the_clients_own() {
    let auth = "auth = { forward = SERVICE, user_header = 'X-User', copy_headers = ['X-Forwarded-Email', 'X-Role'] }";
    let config = route("/admin/{*rest}", auth) + &route("/{*rest}", "");
    let service = |request: &ReceivedRequest| {
        service(request)
            .header("X-Forwarded-Email", "ann@a.test")
            .header("X-Other", "1")
            .header("Set-Cookie", "renewed=1")
    };
    every_way(async |way| {
        let Site { service, origin, gateway } = Site::start(way, &config, service, page).await;
        let forged = ["x-user", "x_user", "x-role", "x-forwarded-email", "x-forwarded-uri", "x-forwarded-for"];
        let send = |target| {
            let request = gateway.post(target).header("cookie", "session=ann").header("if-match", "\"a\"").body("form");
            forged.iter().fold(request, |request, name| request.header(name, "forged"))
        };
        let is_clean = |request: ReceivedRequest| request.headers.values().all(|value| value != "forged");

        let response = send("/%61dmin/a?b=1").await;

        assert_eq!((response.text(), response.header("set-cookie")), ("page", Some("renewed=1")));
        let (asked, sent) = (service.last(), origin.last());
        assert_eq!(
            (&*asked.method, &*asked.target, asked.body_length, asked.header("if-match")),
            ("GET", "/check?a=1", 0, None)
        );
        let told =
            ["method", "proto", "host", "uri", "for"].map(|name| asked.header(&format!("x-forwarded-{name}")).unwrap());
        assert_eq!(told, ["POST", way.scheme(), "levee.test", "/admin/a?b=1", "127.0.0.1"]);
        let copied = ["x-user", "x-forwarded-email", "x-other", "levee-user"].map(|name| sent.header(name));
        assert_eq!((copied, &*sent.body), ([Some("ann"), Some("ann@a.test"), None, None], b"form".as_slice()));
        assert!(is_clean(asked) && is_clean(sent));
        send("/admin/b").header("x-original-uri", "forged").await;
        assert!(is_clean(service.last()));
        send("/public").await;
        assert!(origin.count("/public") == 1 && is_clean(origin.last()));
    })
    .await;
}

#[tokio::test]
async fn any_other_answer_goes_to_the_client_and_a_failure_lets_nobody_in() {
    let service = |request: &ReceivedRequest| match request.header("cookie") {
        Some("crash") => MockResponse::status(500).body("crashed"),
        Some("hang-up") => MockResponse::raw(""),
        Some("switch") => MockResponse::echo("websocket"),
        _ => service(request),
    };
    every_way(async |way| {
        let Site { service, origin, gateway } =
            Site::start(way, &route("/", "auth.forward = SERVICE"), service, page).await;
        let get = |cookie| gateway.get("/").header("cookie", cookie);
        get("session=ann").await;
        assert_eq!(get("session=ann").await.source(), "memory");

        let refused = get("").await;
        let headers = ["location", "set-cookie"].map(|name| refused.header(name).unwrap());
        assert_eq!((refused.status, refused.text(), headers), (302, "Log in.", ["/login", "back=1"]));
        assert_eq!(
            [get("crash").await.status, get("hang-up").await.status, get("switch").await.status],
            [500, 502, 502]
        );
        service.stop().await;
        let failed = get("session=ann").await;
        assert!(failed.status == 502 && failed.text().contains("authentication service") && origin.total() == 1);
    })
    .await;
}

#[tokio::test]
async fn the_service_may_be_an_upstream_with_its_own_settings() {
    let held = |request: &ReceivedRequest| match request.path() {
        "/check" => MockResponse::ok("").after(&Barrier::new()),
        _ => page(request),
    };
    let config = route("/", "auth.forward = 'http://origin/check'");
    let origin = levee_tests::Origin::start(held).await;
    let gateway = levee_tests::Gateway::start(&format!("{config}{}read_timeout = '200ms'", origin.upstream())).await;

    assert_eq!((gateway.get("/").await.status, origin.count("/")), (504, 0));
}

#[tokio::test]
async fn limits_and_preflights_come_before_the_service() {
    let keys = "auth.forward = SERVICE\ncors.origins = ['https://app.test']\nlimits = ['a']\n[limits.a]\nrate = '2/h'";
    let Site { service, gateway, .. } = Site::start(Way::HitLane, &route("/", keys), service, page).await;
    let from_app = |method| gateway.request(method, "/").header("origin", "https://app.test");

    assert_eq!(from_app("OPTIONS").header("access-control-request-method", "POST").await.status, 204);
    let refused = from_app("OPTIONS").await;
    assert_eq!((refused.status, refused.header("access-control-allow-origin")), (302, Some("https://app.test")));
    assert_eq!((gateway.get("/").await.status, service.total()), (429, 1));
}
