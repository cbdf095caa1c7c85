//! Guards, limits, touch, static files and the commands.

mod commands;
mod files;
mod floods;
mod guards;
mod id_lists;
mod limits;
mod reference;
mod shipped;
mod touch;

use levee_tests::{Answer, Gateway, HOST, Launch, Origin};

/// The values of `hit_lane` that a test runs with, where the lane could make a difference.
const LANES: [bool; 2] = [true, false];

/// A configuration with `origin` as its upstream. It believes the test's `X-Forwarded-For`.
fn config(lane: bool, origin: &Origin, tables: &str) -> String {
    format!("hit_lane = {lane}\nthreads = 2\ntrusted_proxies = [\"127.0.0.1\"]\n{}\n{tables}", origin.upstream())
}

fn launch(lane: bool, origin: &Origin, tables: &str) -> Launch {
    Launch::config(&config(lane, origin, tables))
}

/// Asks for a target exactly as it is spelled, which an HTTP client would tidy up.
async fn get_verbatim(gateway: &Gateway, target: &str, header_lines: &str) -> Answer {
    gateway.raw().await.ask(format!("GET {target} HTTP/1.1\r\nHost: {HOST}\r\n{header_lines}\r\n")).await
}
