//! Hands one HTTP/2 request to the driver.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use h2::RecvStream;
use http::request::Parts;
use httparse::Header;
use smallvec::SmallVec;

use super::stream::ResponseStream;
use super::upload::Upload;
use crate::app::downstream::peer::Peer;
use crate::app::downstream::sink::Sink;
use crate::app::downstream::{check, driver};
use crate::app::http::{Body, Request, RequestBody};
use crate::app::proxy::{ConfigSnapshot, Pipeline};

/// A request that waits for I/O, or for its client's window. The result is false if the client reset it before the
/// response's head.
pub(super) type Waiting = BoxFuture<'static, bool>;

type Headers<'a> = SmallVec<[Header<'a>; 24]>;

/// Returns `None` if the whole response has been queued.
pub(super) fn start(
    snapshot: &Arc<ConfigSnapshot>,
    request: http::Request<RecvStream>,
    mut stream: ResponseStream,
    peer: Peer,
    began: Instant,
) -> Option<Waiting> {
    let (parts, body) = request.into_parts();
    let body = Upload::new(body);
    let limits = &snapshot.config.client;
    let (deferred, length) = {
        let mut headers = Headers::new();
        headers.extend(list_headers(&parts));
        let request = borrow(&parts, &headers, peer);
        let length = if body.is_none() { Some(0) } else { request.length() };
        if let Some(response) = check::early_response(&request, limits) {
            driver::answer_unrouted(snapshot, request, response, &mut stream);
            (None, length)
        } else {
            let pipeline = Pipeline::new(snapshot, request, began);
            (driver::start(&pipeline, length.unwrap_or(0), &mut stream).map(|deferred| deferred.detach()), length)
        }
    };
    let Some(deferred) = deferred else {
        return stream.needs_flush().then(|| Box::pin(flush(stream, true)) as Waiting);
    };
    let body = match body.filter(|_| length != Some(0)) {
        Some(body) => RequestBody::Stream { body: Body::new(Box::new(body)), length },
        None => RequestBody::None,
    };
    let snapshot = snapshot.clone();
    Some(Box::pin(async move {
        // A pipeline borrows its request, so the one above could not move into this future.
        let headers = Headers::from_iter(list_headers(&parts));
        let pipeline = Pipeline::new(&snapshot, borrow(&parts, &headers, peer), began);
        let was_answered = driver::finish(&pipeline, deferred, body, peer.connection, &mut stream).await;
        flush(stream, was_answered).await
    }))
}

async fn flush(mut stream: ResponseStream, was_answered: bool) -> bool {
    if poll_fn(|cx| stream.poll_flush(cx)).await.is_err() {
        stream.abort();
    }
    was_answered
}

fn list_headers(parts: &Parts) -> impl Iterator<Item = Header<'_>> {
    parts.headers.iter().map(|(name, value)| Header { name: name.as_str(), value: value.as_bytes() })
}

/// The host is empty, which fails the checks, if `:authority` and `Host` disagree (RFC 9113 §8.3.1).
fn borrow<'a>(parts: &'a Parts, headers: &'a [Header<'a>], peer: Peer) -> Request<'a> {
    let stated = parts.headers.get_all(http::header::HOST).into_iter().map(|host| host.to_str().unwrap_or_default());
    let mut hosts = parts.uri.authority().map(|authority| authority.as_str()).into_iter().chain(stated);
    let host = hosts.next().filter(|first| hosts.all(|other| other.eq_ignore_ascii_case(first)));
    let target = parts.uri.path_and_query().map_or("", |target| target.as_str());
    peer.request(parts.method.as_str(), host.unwrap_or_default(), target, headers)
}
