//! Upstreams with `protocol = "h2"`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use futures::future::join_all;
use http::{Request, Response};
use levee_tests::{Barrier, GatewayBuilder, HOST, free_address, with_timeout};
use serde_json::json;
use tokio::io::AsyncBufReadExt;

use super::message::Content;
use super::mock_origin::{Action, Http2Origin, ReceivedRequest, cacheable_head};
use super::site::{Site, Transport};
use crate::site::{head, route};

on_both_transports!(
    responses_are_cached_and_purged,
    an_http1_request_is_translated,
    many_requests_share_one_connection,
    uploads_and_downloads_larger_than_a_window_arrive_whole,
    trailers_pass_in_both_directions,
    trailers_pass_to_and_from_an_http1_client,
    a_response_with_trailers_or_an_rpc_type_is_not_cached,
    a_write_that_only_claims_to_be_grpc_purges_its_url,
    health_checks_mark_a_server_down_and_up,
);

fn version(request: &ReceivedRequest) -> Content {
    Content::body(format!("v{}", request.nth))
}

async fn responses_are_cached_and_purged(transport: Transport) {
    let origin = Http2Origin::start(transport, |request| Action::cacheable(version(request))).await;
    let site = Site::start(&origin.upstream()).await;

    assert_eq!(site.gateway.get("/").await.text(), "v1");
    let hit = site.gateway.get("/").await;
    assert_eq!((hit.source(), hit.text()), ("memory", "v1"));
    assert_eq!(site.client(Transport::Cleartext).await.get("/").await.content.body, "v1");
    site.gateway.purge(json!({ "all": true })).await;
    assert_eq!(site.gateway.get("/").await.text(), "v2");
}

async fn a_write_that_only_claims_to_be_grpc_purges_its_url(transport: Transport) {
    let origin = Http2Origin::start(transport, |request| Action::cacheable(version(request))).await;
    let site = Site::start(&origin.upstream()).await;

    for method in ["POST", "DELETE"] {
        site.gateway.get("/items/1").await;
        site.gateway.request(method, "/items/1").header("content-type", "application/grpc").await;
        assert_eq!(site.gateway.get("/items/1").await.source(), "origin", "{method}");
    }
}

async fn an_http1_request_is_translated(transport: Transport) {
    let origin = Http2Origin::start(transport, |_| {
        let head = Response::builder().status(201).header("set-cookie", "a=1").header("set-cookie", "b=2");
        Action::Respond(head, Content::body("made"))
    })
    .await;
    let site = Site::start(&origin.upstream()).await;
    let mut connection = site.gateway.raw().await;

    // The origin resets a stream that has any of these but the last (RFC 9113, 8.2.2).
    let lines =
        "Connection: keep-alive\r\nKeep-Alive: timeout=5\r\nTE: gzip\r\nTransfer-Encoding: chunked\r\nX-Own: 1\r\n";
    for _ in 0..2 {
        let response = connection.round_trip(head("PUT", "/a%20b?c=d", lines) + "4\r\nbody\r\n0\r\n\r\n").await;
        assert_eq!((response.status, response.text()), (201, "made"));
        assert_eq!(response.headers.get_all("set-cookie").iter().collect::<Vec<_>>(), ["a=1", "b=2"]);
    }
    let ReceivedRequest { head, content, .. } = origin.last();
    assert_eq!(head.method, "PUT");
    assert_eq!(head.uri.to_string(), format!("{}://{HOST}/a%20b?c=d", transport.scheme()));
    assert_eq!(head.headers["x-own"], "1");
    assert_eq!(head.headers["x-forwarded-for"], "127.0.0.1");
    assert_eq!(content, Content::body("body"));
}

async fn many_requests_share_one_connection(transport: Transport) {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Http2Origin::start(transport, move |request| match request.head.uri.path() {
        "/first" => Action::ok(Content::default()),
        path => Action::ok(Content::body(path.to_owned())).after(&held),
    })
    .await;
    let site = Site::start(&origin.upstream()).await;
    assert_eq!(site.gateway.get("/first").await.status, 200);

    let pending: Vec<_> = (0..50).map(|number| site.gateway.get(&format!("/{number}")).spawn()).collect();
    origin.wait_for(51).await;
    barrier.open();
    for (number, response) in join_all(pending).await.iter().enumerate() {
        assert_eq!(response.text(), format!("/{number}"));
    }
    assert!(origin.received().iter().all(|request| request.connection == 1));
}

async fn uploads_and_downloads_larger_than_a_window_arrive_whole(transport: Transport) {
    let origin = Http2Origin::start(transport, |request| Action::ok(request.content.clone())).await;
    let site = Site::start(&origin.upstream()).await;
    let upload = Content::body((0..=250).collect::<Vec<u8>>().repeat(40_000));

    assert!(site.gateway.post("/").body(upload.body.clone()).await.body == upload.body);
    assert_eq!(origin.last().head.headers["content-length"], upload.body.len().to_string());
    assert!(site.client(transport).await.send(Request::post("/"), upload.clone()).await.content == upload);
}

async fn trailers_pass_in_both_directions(transport: Transport) {
    let origin = Http2Origin::start(transport, |request| Action::ok(request.content.clone())).await;
    let site = Site::start(&origin.upstream()).await;
    let client = site.client(transport).await;

    for length in [0, 4, 300_000] {
        let sent = Content::body(vec![b'a'; length]).trailer("x-sum", "1").trailer("x-sum", "2");
        let response = client.send(Request::post("/").header("te", "trailers"), sent.clone()).await;
        assert_eq!(origin.last().head.headers["te"], "trailers");
        assert_eq!(origin.last().content.trailers, sent.trailers, "to the origin, after {length} bytes");
        assert_eq!(response.content.trailers, sent.trailers, "to the client, after {length} bytes");
        assert!(response.content.body == sent.body);
    }
}

async fn trailers_pass_to_and_from_an_http1_client(transport: Transport) {
    let origin = Http2Origin::start(transport, |_| Action::ok(Content::body("down").trailer("x-sum", "2"))).await;
    let site = Site::start(&origin.upstream()).await;
    let mut connection = site.gateway.raw().await;
    let lines = "TE: trailers\r\nConnection: TE\r\nTransfer-Encoding: chunked\r\n";
    connection.send(head("POST", "/", lines) + "2\r\nup\r\n0\r\nX-Sum: 1\r\n\r\n").await;

    // The first empty line ends the head, and the second the trailers.
    let mut response = String::new();
    while response.matches("\r\n\r\n").count() < 2 {
        let line = with_timeout("the response goes on", connection.stream.read_line(&mut response));
        assert!(line.await.unwrap() > 0, "cut short: {response}");
    }
    assert!(response.to_lowercase().ends_with("down\r\n0\r\nx-sum: 2\r\n\r\n"), "{response}");
    assert_eq!(origin.last().content, Content::body("up").trailer("x-sum", "1"));
}

async fn a_response_with_trailers_or_an_rpc_type_is_not_cached(transport: Transport) {
    let origin = Http2Origin::start(transport, |request| match &request.head.uri.path()[1..] {
        "trailers" => Action::cacheable(version(request).trailer("x-sum", "1")),
        subtype => {
            Action::Respond(cacheable_head().header("content-type", format!("application/{subtype}")), version(request))
        }
    })
    .await;
    let site = Site::start(&origin.upstream()).await;
    let client = site.client(transport).await;

    for expected in ["v1", "v2"] {
        assert_eq!(client.get("/trailers").await.content, Content::body(expected).trailer("x-sum", "1"));
        for path in ["/grpc", "/grpc+proto", "/grpc-web"] {
            assert_eq!(client.get(path).await.content.body, expected, "{path}");
        }
        assert_eq!(client.get("/json").await.content.body, "v1");
    }
}

async fn health_checks_mark_a_server_down_and_up(transport: Transport) {
    let health = Arc::new(AtomicU16::new(503));
    let status = health.clone();
    let origin = Http2Origin::start(transport, move |request| match request.head.uri.path() {
        "/healthz" => Action::Respond(Response::builder().status(status.load(Relaxed)), Content::default()),
        _ => Action::ok(Content::body("page")),
    })
    .await;
    let check = "health_check = { path = '/healthz', host = 'health.test', interval = '50ms', timeout = '30s' }";
    let site = Site::start(&(origin.upstream() + check)).await;

    site.gateway.process.wait_for_log("health check: status 503").await;
    assert_eq!(origin.last().head.uri.host(), Some("health.test"));
    health.store(200, Relaxed);
    site.gateway.process.wait_for_log("server is up again").await;
    assert_eq!(site.gateway.get("/").await.text(), "page");
}

#[tokio::test]
async fn an_unknown_protocol_is_refused_with_the_known_ones() {
    let config = route("/", &Transport::Cleartext.upstream(free_address()));
    let check = async |protocol| GatewayBuilder::config(&config.replace("'h2'", protocol)).check().await;
    for known in ["'h2'", "'h1'"] {
        let checked = check(known).await;
        assert_eq!(checked.code, Some(0), "{checked:?}");
    }

    let refused = check("'spdy'").await;
    assert_eq!(refused.code, Some(1));
    for word in ["levee.toml:5", "protocol", "spdy", "h1", "h2"] {
        assert!(refused.stderr.contains(word), "no {word:?} in {refused:?}");
    }
}
