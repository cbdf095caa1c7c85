//! What has to hold for any input to Levee's parsers. A check panics where it does not.

use std::io::Cursor;
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use futures::FutureExt;
use levee::cache::{directives, format, groups, policy};
use levee::config::ClientConfig;
use levee::lane::head::{self, Parsed};
use levee::observe::Source;
use levee::reply::conditions::{self, Part};
use levee::reply::{PreparedResponse, ResponseHead};
use levee::request::Request;
use levee::route::{RouteConfig, path};
use levee::session::Peer;
use levee_shared::{Group, PurgeLog, Record, Stamp};
use pingora::protocols::http::v1::server::HttpSession;

/// `None` for an input that the parser refuses.
pub type Check = fn(&[u8]) -> Option<()>;

pub const PARSERS: [(&str, Check); 4] =
    [("request", request), ("response", response), ("entry", entry), ("record", record)];

fn peer() -> Peer {
    Peer { address: [127, 0, 0, 1].into(), scheme: "http", connection: levee::upstream::ConnectionId::next() }
}

/// A request that the lane takes is, to Pingora as well, that one request with no body.
fn request(input: &[u8]) -> Option<()> {
    let mut slots = [const { MaybeUninit::uninit() }; 100];
    let Parsed::Plain { request, length } = head::parse(input, &mut slots, peer(), &ClientConfig::default()) else {
        return None;
    };

    let mut session = HttpSession::new(Box::new(Cursor::new(input[..length].to_vec())));
    session.set_read_timeout(None);
    let read = session.read_request().now_or_never().expect("all the bytes are there");
    assert_eq!(read.expect("Pingora takes what the lane takes"), Some(length));
    assert!(session.is_body_empty() && session.will_keepalive());
    assert_eq!(session.req_header().method, request.method);
    assert_eq!(session.req_header().raw_path(), request.target.as_bytes());
    assert_eq!(session.get_header_bytes("host"), request.host.as_bytes());
    assert_eq!(session.req_header().headers.len(), request.headers.len());

    let routed = path::normalise(request.path());
    assert!(routed.starts_with('/') && !routed.contains("//"));
    assert!(!routed.split('/').any(|segment| matches!(segment, "." | "..")));
    assert_eq!(path::normalise(&path::encode(&routed)), routed);
    read_lists(&request);
    Some(())
}

fn read_lists(request: &Request<'_>) {
    static REPLY: LazyLock<PreparedResponse> = LazyLock::new(|| {
        let headers = [("ETag", "\"a\""), ("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT")];
        PreparedResponse::new(&ResponseHead::new(200, &headers), "0123456789".into())
    });
    if let Part::Bytes(range) = conditions::part(request, &REPLY, 10) {
        assert!(range.start < range.end && range.end <= 10);
    }
    assert!(request.cookies().all(|(name, value)| !name.contains(&b';') && !value.contains(&b';')));
    directives::RequestCacheControl::of(request);
    levee::reply::compress::Coding::accepted_by(request);
}

/// An origin's header lists are read without a panic, and its head is passed on as one head that frames its body.
fn response(input: &[u8]) -> Option<()> {
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Response::new(&mut slots);
    parsed.parse(input).ok().filter(httparse::Status::is_complete)?;
    let status = parsed.code.filter(|status| *status >= 100)?;
    let head = ResponseHead { status, reason: parsed.reason?, headers: parsed.headers.to_vec() };

    groups::names(&head);
    let at = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    let receipt = policy::FetchContext { credentials: Default::default(), delay: Duration::ZERO, at, jitter: 0.0 };
    if let Ok(storable) = policy::decide(&head, &RouteConfig::default(), || receipt) {
        assert!(!directives::ResponseCacheControl::of(&head).private);
        assert!(!storable.vary.iter().any(|name| name == "*"));
    }

    let sent = [&PreparedResponse::new(&head, "body".into()).head, b"\r\n".as_slice()].concat();
    let mut slots = [httparse::EMPTY_HEADER; 65];
    let mut again = httparse::Response::new(&mut slots);
    assert_eq!(again.parse(&sent), Ok(httparse::Status::Complete(sent.len())));
    assert!(levee::fields::lines(again.headers, "content-length").all(|length| length == b"4"));
    assert!(!again.headers.iter().any(|header| levee::reply::is_for_levee(header.name)));
    Some(())
}

/// Whatever decodes as an entry can be served, and encodes to something that decodes.
fn entry(input: &[u8]) -> Option<()> {
    let (now, ttl) = (Instant::now(), Duration::from_secs(60));
    let stored = format::decode(input, Some(ttl), now)?;
    let encoded = format::encode(&stored, ttl, now).expect("what was decoded encodes");
    assert!(format::decode(&encoded, Some(ttl), now).is_some());

    let levee::cache::Stored::Entry(entry) = stored else { return Some(()) };
    entry.head();
    for (name, value) in [("accept-encoding", "gzip"), ("range", "bytes=1-"), ("if-none-match", "*")] {
        let headers = [httparse::Header { name, value: value.as_bytes() }];
        let request = peer().request("GET", "shop.test", "/", &headers);
        entry.judge(&directives::RequestCacheControl::of(&request), now);
        let answer = entry.hit(&request, Source::Redis, now);
        answer.write_head(&mut Vec::new(), &Default::default());
        assert!(answer.reply.body.get(answer.span("GET")).is_some());
    }
    Some(())
}

/// Whatever decodes as a record ends the entries that it names, also after it is cut into parts.
fn record(input: &[u8]) -> Option<()> {
    let record = Record::decode(input)?;
    let log = PurgeLog::in_memory(drop);
    let before = log.position();
    for part in record.encode() {
        let part = Record::decode(part.as_bytes()).expect("a part decodes");
        log.purge(&part).now_or_never().expect("a log in memory does not wait").expect("nor does it fail");
    }
    let added = record.added.iter().map(|(guard, id)| Group::guard_id(guard, id));
    assert!(record.groups.iter().copied().chain(added).all(|group| !log.is_valid(&Stamp::new(before), &[group])));
    Some(())
}

#[cfg(test)]
mod tests {
    /// A seed that its parser refuses would leave the fuzzer at the door.
    #[test]
    fn every_seed_passes_its_check() {
        for (name, check) in super::PARSERS {
            for seed in std::fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
                let path = seed.unwrap().path();
                assert!(check(&std::fs::read(&path).unwrap()).is_some(), "{} is refused", path.display());
            }
        }
    }
}
