//! Guards, limits, touch, static files and the commands.

mod commands;
mod files;
mod floods;
pub mod guards;
mod id_lists;
mod in_flight;
mod limits;
mod shipped;
mod touch;

use levee_tests::{Gateway, GatewayBuilder, HOST, Origin, Response};

/// The values of `hit_lane` that a test runs with, where the lane could make a difference.
const HIT_LANE_SETTINGS: [bool; 2] = [true, false];

/// A configuration with `origin` as its upstream. It trusts the test's `X-Forwarded-For`.
fn config(hit_lane: bool, origin: &Origin, tables: &str) -> String {
    format!("hit_lane = {hit_lane}\nthreads = 2\ntrusted_proxies = [\"127.0.0.1\"]\n{}\n{tables}", origin.upstream())
}

fn builder(hit_lane: bool, origin: &Origin, tables: &str) -> GatewayBuilder {
    GatewayBuilder::config(&config(hit_lane, origin, tables))
}

/// Sends the target exactly as it is spelled. An HTTP client would normalize it.
async fn get_verbatim(gateway: &Gateway, target: &str, header_lines: &str) -> Response {
    gateway.raw().await.round_trip(format!("GET {target} HTTP/1.1\r\nHost: {HOST}\r\n{header_lines}\r\n")).await
}
