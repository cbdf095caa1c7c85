//! A request head that is not plain: chunks, `Expect`, an upgrade, HTTP/1.0, an absolute URL, repeated framing headers.
//!
//! Requests are smuggled through such cases, so Pingora's parser decides what they mean.

use std::io::Cursor;

use futures::FutureExt;
use http::Version;
use httparse::Header;
use pingora::http::RequestHeader;
use pingora::protocols::http::v1::server::HttpSession;

use super::head::MALFORMED;
use crate::app::downstream::peer::Peer;
use crate::app::http::h1::Decoder;
use crate::app::http::pages::Problem;
use crate::app::http::{Request, fields};

pub(crate) struct UnusualHead {
    head: RequestHeader,
    pub decoder: Decoder,
    pub keeps_alive: bool,
}

impl UnusualHead {
    /// `bytes` is exactly one head.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let mut session = HttpSession::new(Box::new(Cursor::new(bytes.to_vec())));
        session.set_read_timeout(None);
        if session.read_request().now_or_never().and_then(Result::ok) != Some(Some(bytes.len())) {
            return Err(MALFORMED);
        }
        let head = session.req_header().clone();
        let members = |name| head.headers.get_all(name).iter().flat_map(|line| fields::members(line.as_bytes()));
        let decoder = match members("transfer-encoding").count() {
            0 => Decoder::Length(members("content-length").next().map_or(Some(0), fields::number).ok_or(MALFORMED)?),
            1 => Decoder::ChunkSize,
            _ => return Err(Problem::new(501, "The only transfer coding that is understood is chunked.")),
        };
        let says_close = members("connection").any(|option| option.eq_ignore_ascii_case(b"close"));
        Ok(Self { decoder, keeps_alive: session.will_keepalive() && !says_close, head })
    }

    pub(super) fn is_http_10(&self) -> bool {
        self.head.version != Version::HTTP_11
    }

    /// Leaves out those that `Connection` names.
    pub(crate) fn headers(&self) -> Vec<Header<'_>> {
        let head = &self.head;
        let mut headers = fields::of_map(&head.headers, head.case_header_iter().map(|(name, _)| name.as_slice()));
        fields::drop_connection_options(&mut headers);
        // Allow only WebSocket upgrades. A tunnel for another protocol, such as h2c, could carry requests past the routes.
        let may_upgrade = !self.is_http_10() && head.method == "GET" && self.decoder == Decoder::DONE;
        headers.retain(|Header { name, value }| {
            if name.eq_ignore_ascii_case("upgrade") {
                may_upgrade && value.eq_ignore_ascii_case(b"websocket")
            } else {
                // RFC 9110 §10.1.1.
                !(self.is_http_10() && name.eq_ignore_ascii_case("expect"))
            }
        });
        headers
    }

    /// Pass the result of [`headers`](Self::headers).
    pub(crate) fn request<'a>(&'a self, peer: Peer, headers: &'a [Header<'a>]) -> Request<'a> {
        let host = self.head.uri.authority().map(|authority| authority.as_str());
        let host = host.or_else(|| str::from_utf8(fields::lines(headers, "host").next()?).ok());
        let host = host.unwrap_or(if self.is_http_10() { "localhost" } else { "" });
        peer.request(self.head.method.as_str(), host, self.target(), headers)
    }

    /// The path and query, even if the target was sent as an absolute URL.
    fn target(&self) -> &str {
        let (uri, as_sent) = (&self.head.uri, str::from_utf8(self.head.raw_path()).unwrap_or_default());
        // Pingora leaves an absolute URL's authority out of `uri`, having checked that it agrees with `Host`.
        let is_url =
            uri.authority().is_some() || ["http://", "https://"].iter().any(|s| fields::has_prefix(as_sent, s));
        uri.path_and_query().filter(|_| is_url).map_or(as_sent, |target| target.as_str())
    }
}
