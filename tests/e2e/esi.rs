//! Edge Side Includes.

mod access;
mod assembly;
mod limits;
mod sharing;

use levee_tests::{MockResponse, ReceivedRequest};

use crate::site::version;

fn include(src: &str) -> String {
    format!(r#"<esi:include src="{src}"/>"#)
}

fn html(body: impl Into<bytes::Bytes>) -> MockResponse {
    MockResponse::ok(body).header("Content-Type", "text/html; charset=utf-8")
}

fn public(body: impl Into<bytes::Bytes>) -> MockResponse {
    html(body).cache_control("public, max-age=3600")
}

/// A fragment that shows its path and version, such as `a:v1`, and is in a group named after its path.
fn fragment(request: &ReceivedRequest) -> MockResponse {
    let name = &request.path()[1..];
    public(format!("{name}:{}", version(request))).header("Surrogate-Key", name)
}

/// `/page/x` includes `/x` between brackets.
fn page_around(request: &ReceivedRequest) -> Option<MockResponse> {
    request.target.strip_prefix("/page").map(|src| public(format!("[{}]", include(src))))
}
