//! Random requests on one connection: pipelined, cut at random bytes, mostly what browsers send and sometimes odd.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const PATHS: &[&str] =
    &["/hot", "/hot", "/vary", "/private", "/bare", "/empty", "/large", "/edited", "/denied", "/fixed", "/a/../%68ot"];

const USUAL_LINES: &[&str] = &[
    "Accept-Encoding: gzip, br\r\n",
    "Accept-Language: en\r\n",
    "accept-language:fr \r\n",
    "Cookie: a=1; b=2\r\n",
    "Authorization: Bearer x\r\n",
    "If-None-Match: \"a\"\r\n",
    "If-None-Match: W/\"b\", \"c\"\r\n",
    "If-Modified-Since: Fri, 01 Jan 2100 00:00:00 GMT\r\n",
    "Range: bytes=2-5\r\n",
    "Cache-Control: no-cache\r\n",
    "Connection: keep-alive\r\n",
    "User-Agent: a test\r\n",
];

const ODD_LINES: &[&str] = &[
    "Connection: close\r\n",
    "CONNECTION: keep-alive, Close\r\n",
    "Connection: accept-language\r\n",
    "Cache-Control: only-if-cached\r\n",
    "Pragma: no-cache\r\n",
    "Range: bytes=999999-\r\n",
    "If-Range: \"b\"\r\n",
    "If-Match: \"b\"\r\n",
    "Expect: 100-continue\r\n",
    "Upgrade: h2c\r\n",
    "Host: other.test\r\n",
    "X-Forwarded-Proto: https\r\n",
    "X-Empty:\r\n",
    "X-Wide: 店\t铺\r\n",
    "X-Bare-Feed: 1\n",
    "X-Bare-Return: 1\r2\r\n",
    "X-Folded: 1\r\n 2\r\n",
    "X-Space : 1\r\n",
    "No colon\r\n",
];

const HOSTS: &[&str] = &["Host: LEVEE.test\r\n", "host:levee.test:80\r\n", "Host: a b\r\n", "Host:\r\n", ""];

/// The end of the head, and the body.
const BODIES: &[&str] = &[
    "Content-Length: 0\r\n\r\n",
    "Content-Length: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n",
    "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n",
    "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
];

const LAST: &str = "GET /fixed HTTP/1.1\r\nHost: levee.test\r\nConnection: close\r\n\r\n";

#[derive(Clone, Debug)]
pub struct Conversation {
    /// `CASE` stands for a number that gives each conversation URLs of its own.
    requests: Vec<String>,
    cuts: Vec<Index>,
}

impl Conversation {
    pub fn pieces(&self, case: u32) -> Vec<Vec<u8>> {
        let bytes = (self.requests.concat().replace("CASE", &case.to_string()) + LAST).into_bytes();
        let mut cuts: Vec<usize> = self.cuts.iter().map(|cut| cut.index(bytes.len())).chain([0, bytes.len()]).collect();
        cuts.sort_unstable();
        cuts.windows(2).map(|ends| bytes[ends[0]..ends[1]].to_vec()).collect()
    }

    /// For each request, whether it is a HEAD.
    pub fn heads(&self) -> impl Iterator<Item = bool> {
        self.requests.iter().map(|request| request.trim_start().starts_with("HEAD ")).chain([false])
    }
}

fn mostly(usual: &'static [&str], odd: &'static [&str]) -> impl Strategy<Value = &'static str> {
    prop_oneof![24 => select(usual), 1 => select(odd)]
}

fn request(path: &'static str) -> impl Strategy<Value = String> {
    let parts = (
        mostly(&["GET", "GET", "GET", "GET", "HEAD"], &["POST", "OPTIONS", "get", "\r\nGET"]),
        prop_oneof![4 => Just(path), 1 => select(PATHS)],
        mostly(&[""], &["http://levee.test"]),
        mostly(&["HTTP/1.1"], &["HTTP/1.0", "HTTP/1.2"]),
        mostly(&["Host: levee.test\r\n"], HOSTS),
        vec(prop_oneof![8 => select(USUAL_LINES), 1 => select(ODD_LINES)], 0..4),
        prop_oneof![9 => Just("\r\n"), 1 => select(BODIES)],
    );
    parts.prop_map(|(method, path, authority, version, host, lines, end)| {
        format!("{method} {authority}{path}?CASE {version}\r\n{host}{}{end}", lines.concat())
    })
}

pub fn conversation() -> impl Strategy<Value = Conversation> {
    let requests = select(PATHS).prop_flat_map(|path| vec(request(path), 2..9));
    (requests, vec(any::<Index>(), 0..5)).prop_map(|(requests, cuts)| Conversation { requests, cuts })
}
