use levee_tests::{Client, Gateway, GatewayBuilder, MockResponse, Origin, free_port, run};
use serde_json::json;

use super::startup::assert_refused;

const TOKEN: &str = "correct-horse";
const ALL: &str = r#"{"all": true}"#;

/// A gateway that has `/page` in memory.
async fn warm_gateway(token: Option<&str>) -> (Origin, Gateway) {
    let origin = Origin::start(|_| MockResponse::cacheable("page").header("Cache-Groups", "\"pages\"")).await;
    let builder = token.into_iter().fold(GatewayBuilder::flags(&["--upstream", &origin.url()]), GatewayBuilder::token);
    let gateway = builder.start().await;
    gateway.get("/page").await;
    (origin, gateway)
}

#[tokio::test]
async fn any_one_field_purges_whatever_the_content_type() {
    let (_origin, gateway) = warm_gateway(None).await;
    for body in [r#"{"urls": ["http://levee.test/page"]}"#, "\u{feff} {\"groups\": [\"pages\"]}\r\n", ALL] {
        assert_eq!(gateway.get("/page").await.source(), "memory");
        let response =
            gateway.admin.post("/purge").header("content-type", "application/x-www-form-urlencoded").body(body).await;
        assert_eq!(response.status, 200, "{response:?}");
        assert_eq!(gateway.get("/page").await.source(), "origin", "{body}");
    }
}

#[tokio::test]
async fn a_malformed_purge_gets_400_and_purges_nothing() {
    let (_origin, gateway) = warm_gateway(None).await;
    for (body, cause) in [
        ("", "JSON object"),
        ("[[], [], true]", "JSON object"),
        (r#"{"all": true"#, "EOF"),
        ("{}", "nothing to do"),
        (r#"{"all": false, "urls": []}"#, "nothing to do"),
        (r#"{"groups": ["pages", ""]}"#, "blank"),
        (r#"{"all": "yes"}"#, "boolean"),
        (r#"{"all": true, "url": "x"}"#, "`url`"),
        (r#"{"groups": ["pages"], "urls": ["page"]}"#, "page"),
    ] {
        let response = gateway.admin.post("/purge").body(body).await;
        assert_eq!(response.status, 400, "{body}: {response:?}");
        assert!(response.json()["error"].as_str().unwrap().contains(cause), "{body}: {response:?}");
    }
    assert_eq!(gateway.get("/page").await.source(), "memory");
}

#[tokio::test]
async fn a_purge_past_the_limits_gets_413_and_one_at_them_works() {
    let (_origin, gateway) = warm_gateway(None).await;
    let groups =
        |count| json!({ "groups": (1..count).map(|n| format!("g{n}")).chain(["pages".into()]).collect::<Vec<_>>() });
    assert_eq!(gateway.admin.post("/purge").json(&groups(10_001)).await.status, 413);
    let padded = format!("{ALL}{}", " ".repeat((1 << 20) + 1 - ALL.len()));
    assert_eq!(Client::new(gateway.admin_address).post("/purge").body(padded).await.status, 413);
    assert_eq!(gateway.get("/page").await.source(), "memory");

    gateway.purge(groups(10_000)).await;
    assert_eq!(gateway.get("/page").await.source(), "origin");
}

#[tokio::test]
async fn with_a_token_only_the_probes_and_the_page_are_open() {
    let (_origin, gateway) = warm_gateway(Some(TOKEN)).await;
    let stranger = Client::new(gateway.admin_address);
    for client in [stranger.clone(), stranger.clone().with_header("authorization", "Bearer wrong")] {
        for (method, target) in [
            ("POST", "/purge"),
            ("POST", "/guards/a/ids"),
            ("GET", "/metrics"),
            ("GET", "/stats"),
            ("GET", "/explain?url=x"),
        ] {
            let response = client.request(method, target).body(ALL).header("connection", "close").await;
            assert_eq!(response.status, 401, "{target}");
            assert!(response.header("www-authenticate").unwrap().starts_with("Bearer"));
        }
    }
    for target in ["/healthz", "/readyz", "/"] {
        assert_eq!(stranger.get(target).await.status, 200, "{target}");
    }
    assert_eq!(gateway.get("/page").await.source(), "memory");
    assert_eq!(gateway.admin.get("/metrics").header("host", "gateway-3.internal").await.status, 200);
    assert!(!gateway.process.logs().contains(TOKEN));
}

#[tokio::test]
async fn without_a_token_a_page_on_another_site_is_refused() {
    let (_origin, gateway) = warm_gateway(None).await;
    for (name, value) in [
        ("origin", "http://other.test"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("sec-fetch-site", "cross-site"),
        ("host", "rebound.test"),
        ("host", "localhost.rebound.test"),
    ] {
        assert_eq!(gateway.admin.get("/stats").header(name, value).await.status, 403, "{name}: {value}");
        let purge = gateway.admin.post("/purge").header(name, value).header("connection", "close").body(ALL);
        assert_eq!(purge.await.status, 403, "{name}: {value}");
    }
    assert_eq!(gateway.get("/page").await.source(), "memory");

    let own = gateway.admin.post("/purge").header("origin", format!("http://{}", gateway.admin_address));
    assert_eq!(own.header("sec-fetch-site", "same-origin").body(ALL).await.status, 200);
    assert_eq!(gateway.admin.get("/stats").header("host", "localhost:8090").await.status, 200);
}

#[tokio::test]
async fn without_a_token_the_admin_api_does_not_leave_loopback() {
    let (origin, everywhere) = (format!("127.0.0.1:{}", free_port()), format!("0.0.0.0:{}", free_port()));
    let builder = GatewayBuilder::flags(&["--upstream", &origin, "--admin", &everywhere]);
    assert_refused(&run(builder.command()).await, &["LEVEE_ADMIN_TOKEN", "loopback"]);
}

#[tokio::test]
async fn the_public_listener_has_no_admin_routes() {
    let (origin, gateway) = warm_gateway(None).await;
    gateway.post("/purge").body(ALL).await;
    assert_eq!(gateway.get("/metrics").await.text(), "page");
    assert_eq!(origin.count("/purge"), 1);
    assert_eq!(gateway.get("/page").await.source(), "memory");
}

#[tokio::test]
async fn ids_are_added_to_a_known_guard_only() {
    let origin = Origin::start(|request| MockResponse::ok(if request.path() == "/ids" { "1\n" } else { "shop" })).await;
    let guard = format!("[guards.shops]\nsource = \"{}/ids\"\nids = \"integer\"\n", origin.url());
    let route = "[[routes]]\npath = \"/shop/{id}\"\nupstream = \"origin\"\nguard = \"shops\"\n";
    let gateway = Gateway::start(&format!("{}{guard}{route}", origin.upstream())).await;
    let add = async |guard: &str, ids| {
        gateway.admin.post(&format!("/guards/{guard}/ids")).json(&json!({ "ids": ids })).await.status
    };

    assert_eq!(add("shoes", json!(["15"])).await, 404);
    assert_eq!(add("shops", json!([])).await, 400);
    assert_eq!(add("shops", json!(["15", "fifteen"])).await, 400);
    assert_eq!(gateway.get("/shop/15").await.source(), "bloom");
    assert_eq!(add("shops", json!(["15", 16])).await, 200);
    assert_eq!(gateway.get("/shop/15").await.text(), "shop");
    assert_eq!(gateway.get("/shop/16").await.text(), "shop");
}
