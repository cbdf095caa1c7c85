//! The same bytes get the same answers with the hit lane on or off.

mod conversation;

use std::cell::Cell;
use std::time::Duration;

use levee_tests::{Answer, Cpu, Gateway, Origin, Received, Reply};
use proptest::prop_assert_eq;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::io::AsyncWriteExt;

use self::conversation::{Conversation, conversation};
use crate::site::{Way, route};

const CASES: u32 = 400;

fn script(request: &Received) -> Reply {
    let seen = |name| format!("{:?}", request.headers.get_all(name).iter().collect::<Vec<_>>());
    let body = format!("{} {} {} {:?}", request.method, seen("host"), request.target, request.body);
    let reply = match request.path() {
        "/vary" => Reply::cacheable(body + &seen("accept-language")).header("Vary", "Accept-Language"),
        "/private" => Reply::ok(body + &seen("cookie")).cache_control("private"),
        "/bare" => Reply::ok(body),
        "/empty" => Reply::status(204).cache_control("max-age=3600"),
        "/large" | "/edited" => Reply::cacheable(body.repeat(2000)).header("Content-Type", "text/plain"),
        _ => Reply::cacheable(body),
    };
    reply.header("ETag", "\"a\"").header("Date", "Fri, 01 Jan 2100 00:00:00 GMT")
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

/// An answer without what depends on the clock or on chance.
fn steady(answer: &Answer) -> String {
    let lines = answer.headers.iter().map(|(name, value)| match name.as_str() {
        "date" | "age" | "x-request-id" => name.to_string(),
        "cache-status" => answer.cache_status().split("; ttl=").next().unwrap().to_owned(),
        _ => format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())),
    });
    let mut lines: Vec<String> = lines.collect();
    lines.sort();
    let sum = answer.body.iter().fold(0u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{} | {} | {} bytes, sum {sum:x}", answer.status, lines.join(" | "), answer.body.len())
}

/// Everything that the gateway says until it closes the connection.
async fn hold(gateway: &Gateway, conversation: &Conversation, case: u32) -> Vec<String> {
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
        let mut answer = client.read(is_head).await;
        while answer.as_ref().is_ok_and(|answer| answer.status == 100) {
            answer = client.read(is_head).await;
        }
        let Ok(answer) = answer else { break };
        said.push(steady(&answer));
    }
    said.push(format!("then {}", client.rest().await.escape_ascii()));
    said
}

#[test]
fn any_conversation_goes_the_same_way_with_the_lane_on_and_off() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(Cpu::HalfCore.reserve());
    let [(on_origin, on), (off_origin, off)]: [(Origin, Gateway); 2] =
        [Way::HitLane, Way::Http1Session].map(|way| runtime.block_on(way.config(&config(), script)));
    let config =
        Config { cases: CASES, rng_seed: RngSeed::Fixed(9111), failure_persistence: None, ..Config::default() };
    let (case, hits) = (Cell::new(0), Cell::new(0));

    let outcome = TestRunner::new(config).run(&conversation(), |conversation| {
        let case = case.replace(case.get() + 1);
        let (with_lane, without) =
            runtime.block_on(async { tokio::join!(hold(&on, &conversation, case), hold(&off, &conversation, case)) });
        hits.set(hits.get() + with_lane.iter().filter(|answer| answer.contains("detail=memory")).count());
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
