//! A generated case: two clients' requests for one URL, the route that they take, and the origin's response.

use levee_tests::{Client, RequestBuilder};
use proptest::prelude::*;
use proptest::sample::select;

use crate::site::head;

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub name: &'static str,
    pub keys: &'static str,
}

pub const ROUTES: [Route; 6] = [
    Route { name: "plain", keys: "" },
    Route { name: "ttl", keys: "ttl = '1h'\nnot_found_ttl = '1h'\nstale_while_revalidate = '1h'" },
    Route { name: "override", keys: "ttl = '1h'\noverride_origin = true" },
    Route { name: "harmless", keys: "ttl = '1h'\nharmless_cookies = ['_ga*']\ncompress = true" },
    Route { name: "bypass", keys: "ttl = '1h'\nbypass_cookies = ['session']" },
    Route { name: "ignore-set-cookie", keys: "ttl = '1h'\nignore_set_cookie = true" },
];

/// When and where Bob asks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    Afterwards,
    /// While the origin is still working on Alice's request.
    DuringFetch,
    /// While Alice's body is still arriving.
    DuringBody,
    /// After Alice has asked a second time, which the origin may have answered with a 304 that has no `Vary`.
    AfterRevalidation,
    /// Afterwards, on a node that shares only Redis with Alice's.
    OnAnotherNode,
}

impl Timing {
    pub const ALL: [Self; 5] =
        [Self::Afterwards, Self::DuringFetch, Self::DuringBody, Self::AfterRevalidation, Self::OnAnotherNode];
}

type Lines = Vec<(&'static str, &'static str)>;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: &'static str,
    pub lines: Lines,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub route: Route,
    pub timing: Timing,
    pub alice: Request,
    pub bob: Request,
    pub status: u16,
    /// `Cache-Control`, or a targeted form of it.
    pub control_header: &'static str,
    pub directives: Vec<&'static str>,
    pub vary: &'static str,
    pub sets_cookie: bool,
    pub has_validator: bool,
}

impl Request {
    pub fn values(&self, name: &str) -> Vec<&'static str> {
        self.lines.iter().filter(|line| line.0 == name).map(|line| line.1).collect()
    }

    /// `X-Client` tells the origin who asks. No response varies by it.
    pub fn request(&self, client: &Client, target: &str, who: &str) -> RequestBuilder {
        let call = client.request(self.method, target).header("x-client", who);
        self.lines.iter().fold(call, |call, (name, value)| call.append_header(name, value))
    }

    pub fn head(&self, target: &str, who: &str) -> String {
        let lines: String = self.lines.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        head(self.method, target, &format!("x-client: {who}\r\n{lines}"))
    }
}

impl Case {
    pub fn says(&self, directive: &str) -> bool {
        self.directives.contains(&directive)
    }

    pub fn response_headers(&self, owner: &str) -> Vec<(&'static str, String)> {
        let is_targeted = self.control_header != "Cache-Control" && !self.directives.is_empty();
        let headers = [
            (!self.directives.is_empty(), self.control_header, self.directives.join(", ")),
            // Only the targeted header counts, however much this one allows.
            (is_targeted, "Cache-Control", "public, max-age=3600".to_owned()),
            (!self.vary.is_empty(), "Vary", self.vary.to_owned()),
            (self.sets_cookie, "Set-Cookie", format!("session={owner}")),
            (self.says(r#"private="x-secret""#), "X-Secret", owner.to_owned()),
            (self.has_validator, "Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT".to_owned()),
        ];
        headers.into_iter().filter(|header| header.0).map(|(_, name, value)| (name, value)).collect()
    }
}

/// With the probability `share`, the lines of one of `choices`. Otherwise no line.
fn header(name: &'static str, share: f64, choices: &'static [&'static [&'static str]]) -> impl Strategy<Value = Lines> {
    prop::option::weighted(share, select(choices))
        .prop_map(move |values| values.unwrap_or_default().iter().map(|value| (name, *value)).collect())
}

fn request() -> impl Strategy<Value = Request> {
    let cookies: &[&[&str]] = &[
        &["session=1"],
        &["session=2"],
        &["_ga=1"],
        &["_ga=1", "session=1"],
        &["_ga=1; session=1"],
        &["a=1, b=2"],
        &["a=1", "b=2"],
    ];
    let headers = [
        header("cookie", 0.45, cookies),
        header("authorization", 0.3, &[&["Bearer 1"], &["Bearer 2"], &["NTLM 1"]]),
        header("x-user", 0.7, &[&["a"], &["a", "b"], &["a, b"]]),
        header("cache-control", 0.15, &[&["max-stale"], &["no-cache"], &["no-store"]]),
        header("range", 0.1, &[&["bytes=0-"]]),
    ];
    let method = prop_oneof![18 => Just("GET"), 1 => Just("HEAD"), 1 => Just("OPTIONS")];
    (method, headers).prop_map(|(method, headers)| Request { method, lines: headers.concat() })
}

fn directives() -> impl Strategy<Value = Vec<&'static str>> {
    let one_of = |share, choices: &'static [&'static str]| prop::option::weighted(share, select(choices));
    let groups = [
        one_of(0.7, &["max-age=3600", "max-age=3600", "max-age=3600", "max-age=0", "s-maxage=3600"]),
        one_of(0.3, &["must-revalidate", "proxy-revalidate"]),
        one_of(0.35, &["public", "public", "private", "no-store", r#"private="x-secret""#]),
        one_of(0.15, &["no-cache", "stale-while-revalidate=3600"]),
        one_of(0.1, &["must-understand"]),
    ];
    groups.prop_map(|chosen| chosen.into_iter().flatten().collect())
}

pub fn case() -> impl Strategy<Value = Case> {
    let timing = select(&Timing::ALL);
    let status = prop_oneof![9 => Just(200), 1 => select(&[302, 404, 500])];
    let control_header = prop_oneof![4 => Just("Cache-Control"), 1 => Just("CDN-Cache-Control")];
    let vary = prop_oneof![10 => Just(""), 4 => Just("Cookie"), 3 => Just("X-User"), 2 => Just("Authorization"), 1 => Just("*")];
    let response = (status, control_header, directives(), vary, prop::bool::weighted(0.2), prop::bool::weighted(0.3));
    (select(&ROUTES), timing, request(), request(), response).prop_map(|(route, timing, alice, bob, response)| {
        let (status, control_header, directives, vary, sets_cookie, has_validator) = response;
        Case { route, timing, alice, bob, status, control_header, directives, vary, sets_cookie, has_validator }
    })
}
