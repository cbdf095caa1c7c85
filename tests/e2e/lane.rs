//! The same request bytes get the same responses with the hit lane on or off.

mod conversation;

use std::cell::Cell;
use std::time::Duration;

use levee_tests::{Cpu, Gateway, MockResponse, Origin, ReceivedRequest, Response};
use proptest::prop_assert_eq;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::io::AsyncWriteExt;

use self::conversation::{Conversation, conversation};
use crate::site::{Way, route};

const CASES: u32 = 400;

fn handler(request: &ReceivedRequest) -> MockResponse {
    let seen = |name| format!("{:?}", request.headers.get_all(name).iter().collect::<Vec<_>>());
    let body = format!("{} {} {} {:?}", request.method, seen("host"), request.target, request.body);
    let response = match request.path() {
        "/vary" => MockResponse::cacheable(body + &seen("accept-language")).header("Vary", "Accept-Language"),
        "/private" => MockResponse::ok(body + &seen("cookie")).cache_control("private"),
        "/bare" => MockResponse::ok(body),
        "/empty" => MockResponse::status(204).cache_control("max-age=3600"),
        "/large" | "/edited" => MockResponse::cacheable(body.repeat(2000)).header("Content-Type", "text/plain"),
        _ => MockResponse::cacheable(body),
    };
    response.header("ETag", "\"a\"").header("Date", "Fri, 01 Jan 2100 00:00:00 GMT")
}

fn config() -> String {
    [
        route("/{*rest}", ""),
        route("/bare", "ttl = '1h'"),
        route("/edited", "compress = true\nresponse_headers = { 'X-Frame-Options' = 'deny', ETag = '' }"),
        route("/denied", "deny = ['127.0.0.1']"),
        "[[routes]]\npath = '/fixed'\nrespond = { status = 418, body = 'fixed' }\n".to_owned(),
    ]
    .concat()
}

/// A response as text, without the values that depend on the clock or are random.
fn normalize(response: &Response) -> String {
    let lines = response.headers.iter().map(|(name, value)| match name.as_str() {
        "date" | "age" | "x-request-id" => name.to_string(),
        "cache-status" => response.cache_status().split("; ttl=").next().unwrap().to_owned(),
        _ => format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())),
    });
    let mut lines: Vec<String> = lines.collect();
    lines.sort();
    let sum = response.body.iter().fold(0u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{} | {} | {} bytes, sum {sum:x}", response.status, lines.join(" | "), response.body.len())
}

/// Sends the requests, and returns everything that the gateway sends until it closes the connection.
async fn replay(gateway: &Gateway, conversation: &Conversation, case: u32) -> Vec<String> {
    let mut client = gateway.raw().await;
    for piece in conversation.pieces(case) {
        if client.stream.write_all(&piece).await.is_err() {
            break;
        }
        // Gives the gateway the chance to read each piece alone.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let mut said = Vec::new();
    for is_head in conversation.heads() {
        let mut response = client.read(is_head).await;
        while response.as_ref().is_ok_and(|response| response.status == 100) {
            response = client.read(is_head).await;
        }
        let Ok(response) = response else { break };
        said.push(normalize(&response));
    }
    said.push(format!("then {}", client.read_until_closed().await.escape_ascii()));
    said
}

#[test]
fn any_conversation_goes_the_same_way_with_the_lane_on_and_off() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(Cpu::HalfCore.reserve());
    let [(on_origin, on), (off_origin, off)]: [(Origin, Gateway); 2] =
        [Way::HitLane, Way::Http1Session].map(|way| runtime.block_on(way.config(&config(), handler)));
    let config =
        Config { cases: CASES, rng_seed: RngSeed::Fixed(9111), failure_persistence: None, ..Config::default() };
    let (case, hits) = (Cell::new(0), Cell::new(0));

    let outcome = TestRunner::new(config).run(&conversation(), |conversation| {
        let case = case.replace(case.get() + 1);
        let (with_lane, without) = runtime
            .block_on(async { tokio::join!(replay(&on, &conversation, case), replay(&off, &conversation, case)) });
        hits.set(hits.get() + with_lane.iter().filter(|response| response.contains("detail=memory")).count());
        prop_assert_eq!(with_lane, without);
        Ok(())
    });

    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(hits.get() > CASES as usize / 2, "only {} answers were hits, which tests the lane too little", hits.get());
    assert_eq!(on_origin.total(), off_origin.total());
    for source in ["memory", "origin", "fixed", "refused"] {
        let label = format!("source=\"{source}\"");
        let count = |gateway: &Gateway| runtime.block_on(gateway.metric("levee_requests_total", &[&label]));
        assert_eq!(count(&on), count(&off), "requests counted under {source}");
    }
}
