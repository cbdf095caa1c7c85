//! What must hold for any input to the gateway's parsers. The `levee-fuzz` crate calls these with generated inputs.
//!
//! Each check returns `None` for an input that its parser refuses, and panics if the input breaks an invariant.

mod framing;

use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use crate::app::cache::storability::{self, FetchContext};
use crate::app::cache::{RequestCacheControl, ResponseCacheControl, Stored, disk, format, groups};
use crate::app::downstream::Peer;
use crate::app::downstream::h1::head::{self, Parsed};
use crate::app::http::compress::Coding;
use crate::app::http::conditions::{self, Part};
use crate::app::http::slices::{ContentRange, Slices};
use crate::app::http::{PreparedResponse, Request, ResponseHead, Source, esi, fields};
use crate::app::proxy::purge_request::forms as purge_forms;
use crate::app::proxy::{ClientConfig, Purge};
use crate::app::route::{RouteConfig, path};

fn peer() -> Peer {
    Peer::new([127, 0, 0, 1].into(), "http")
}

/// Pingora must read a request and its body as Levee does, and a plain one must have a sound path.
pub fn request(input: &[u8]) -> Option<()> {
    let framed = framing::request(input).map(drop);
    let mut slots = [const { MaybeUninit::uninit() }; 100];
    let Parsed::Plain { request, .. } = head::parse(input, &mut slots, peer(), &ClientConfig::default()) else {
        return framed;
    };

    let routed = path::normalise(request.path());
    assert!(routed.starts_with('/') && !routed.contains("//"));
    assert!(!routed.split('/').any(|segment| matches!(segment, "." | "..")));
    assert_eq!(path::normalise(&path::encode(&routed)), routed);
    read_lists(&request);
    Some(())
}

fn read_lists(request: &Request<'_>) {
    static RESPONSE: LazyLock<PreparedResponse> = LazyLock::new(|| {
        let headers = [("ETag", "\"a\""), ("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT")];
        PreparedResponse::new(&ResponseHead::new(200, &headers), "0123456789".into())
    });
    if let Part::Bytes(range) = conditions::part(request, &RESPONSE, 10) {
        assert!(range.start < range.end && range.end <= 10);
    }
    assert!(request.cookies().all(|(name, value)| !name.contains(&b';') && !value.contains(&b';')));
    RequestCacheControl::of(request);
    Coding::accepted_by(request);
}

/// Pingora must find the same status and body as Levee in what an origin sends.
pub fn exchange(input: &[u8]) -> Option<()> {
    framing::response(input).map(drop)
}

/// An origin's headers must parse without a panic, and its head must be passed on as one well-framed head.
pub fn response(input: &[u8]) -> Option<()> {
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Response::new(&mut slots);
    parsed.parse(input).ok().filter(httparse::Status::is_complete)?;
    let status = parsed.code.filter(|status| *status >= 100)?;
    let head = ResponseHead { status, reason: parsed.reason?, headers: parsed.headers.to_vec() };

    groups::names(&head);
    if let Some(ContentRange { bytes, length }) = ContentRange::of(&head) {
        assert!(bytes.start <= bytes.end && bytes.end <= length);
    }
    Slices::suit(&head);
    let at = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    let context = FetchContext { credentials: Default::default(), delay: Duration::ZERO, at, jitter: 0.0 };
    if let Ok(storable) =
        storability::decide(&head, &RouteConfig::default().cache_policy(&Default::default()), || context)
    {
        assert!(!ResponseCacheControl::of(&head).private);
        assert!(!storable.vary.iter().any(|name| name == "*"));
    }

    let sent = [&PreparedResponse::new(&head, "body".into()).head, b"\r\n".as_slice()].concat();
    let mut slots = [httparse::EMPTY_HEADER; 65];
    let mut again = httparse::Response::new(&mut slots);
    assert_eq!(again.parse(&sent), Ok(httparse::Status::Complete(sent.len())));
    assert!(fields::lines(again.headers, "content-length").all(|length| length == b"4"));
    assert!(!again.headers.iter().any(|header| fields::is_for_levee(header.name)));
    Some(())
}

/// A template's texts must be in order and within the body, and its targets fit for a request line.
pub fn esi(input: &[u8]) -> Option<()> {
    let template = esi::parse(input, &Request::plain("http", "shop.test", "/a/b")).template?;
    let mut end = 0;
    for part in &template.parts {
        match part {
            esi::Part::Text(range) => {
                assert!(end <= range.start && range.start < range.end && range.end <= input.len());
                end = range.end;
            }
            esi::Part::Include(include) => {
                assert!(
                    include.targets.iter().flatten().all(|target| {
                        target.starts_with('/') && target.bytes().all(|byte| byte.is_ascii_graphic())
                    })
                )
            }
        }
    }
    Some(())
}

/// A purge request that is not refused must purge something.
pub fn purge(input: &[u8]) -> Option<()> {
    let mut slots = [httparse::EMPTY_HEADER; 16];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(input).ok().filter(httparse::Status::is_complete)?;
    let request = peer().request(parsed.method?, "shop.test", parsed.path?, parsed.headers);
    let purge = purge_forms::read(&request).ok()?.purge;
    assert!(purge != Purge::default() && purge.groups.iter().all(|name| !name.is_empty()));
    assert!(!purge.to_string().contains(['\r', '\n']));
    purge.folders().ok().map(drop)
}

/// Whatever decodes as an entry can be served, and encodes to something that decodes, for Redis and for the disk.
pub fn entry(input: &[u8]) -> Option<()> {
    let (now, ttl) = (Instant::now(), Duration::from_secs(60));
    let stored = format::decode(input, Some(ttl), now)?;
    let encoded = format::encode(&stored, ttl, now).expect("what was decoded encodes");
    assert!(format::decode(&encoded, Some(ttl), now).is_some());

    // The input's last bytes choose one to change in the file.
    let (place, byte) = (usize::from(input[input.len() - 2]), input[input.len() - 1]);
    disk::record::round_trip(stored.clone(), |file| file.get_mut(place).into_iter().for_each(|it| *it = byte));

    let Stored::Entry(entry) = stored else { return Some(()) };
    entry.head();
    for (name, value) in [("accept-encoding", "gzip"), ("range", "bytes=1-"), ("if-none-match", "*")] {
        let headers = [httparse::Header { name, value: value.as_bytes() }];
        let request = peer().request("GET", "shop.test", "/", &headers);
        entry.usability(&RequestCacheControl::of(&request), now);
        let response = entry.hit(&request, Source::Redis, now);
        response.write_head(&mut Vec::new(), &Default::default());
        assert!(response.prepared.body.get(response.body_range("GET")).is_some());
    }
    Some(())
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_mix_of_pieces_of_tags_gives_a_sound_template(
            body in "(<esi:|include|remove|</esi:remove>| src=|'/f'|'|/>|>|<!--|esi|-->|-|a){0,24}",
        ) {
            super::esi(body.as_bytes());
        }
    }
}
