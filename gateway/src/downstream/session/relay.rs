//! Sending an answer through a Pingora session, piece by piece if it is a stream.

use std::time::Duration;

use bytes::Bytes;
use http::Version;
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use pingora::http::ResponseHeader;
use pingora::protocols::http::ServerSession;

use super::{Served, tunnel};
use crate::app::http::fields;
use crate::app::http::response::{Body, BodyStream, Response};
use crate::app::proxy::snapshot::ConfigSnapshot;
use crate::app::route::RoutedRequest;

/// Some clients close their sending side and read on, so a client's silence is watched only once the origin pauses.
const QUIET: Duration = Duration::from_secs(1);

/// Also counts the request.
pub async fn relay(
    site: &ConfigSnapshot,
    routed: &RoutedRequest<'_>,
    session: &mut ServerSession,
    mut answer: Response,
    request_id: Option<&str>,
) -> Served {
    let mut written = Vec::with_capacity(answer.reply.head.len() + 128);
    answer.write_head(&mut written, &routed.route.response_headers);
    let head = parse(answer.status(), &written.into());
    let sent = match answer.rest.take() {
        Some(rest) if answer.status() == 101 => {
            let carried = Box::pin(switch(site, session, head, rest.body)).await;
            site.record(routed, &answer, carried.unwrap_or(0), request_id);
            None
        }
        Some(mut rest) => {
            let sent = Box::pin(stream(site, session, head, &mut rest, site.max_body_size(routed))).await;
            site.record(routed, &answer, session.body_bytes_sent() as u64, request_id);
            sent
        }
        None => {
            let body = answer.reply.body.slice(answer.span(routed.request.method));
            site.record(routed, &answer, body.len() as u64, request_id);
            whole(site, session, head, body).await
        }
    };
    sent.map_or(Served::Broken, |()| Served::Sent)
}

/// A written head in Pingora's form.
pub fn parse(status: u16, written: &Bytes) -> Option<ResponseHeader> {
    let mut head = ResponseHeader::build(status, Some(16)).ok()?;
    for header in fields::read(&written[memchr::memchr(b'\n', written)? + 1..]) {
        let value = http::HeaderValue::from_maybe_shared(written.slice_ref(header.value)).ok()?;
        head.append_header(written.slice_ref(header.name.as_bytes()), value).ok()?;
    }
    Some(head)
}

/// Pingora's own write timeout covers bodies only.
pub async fn send_head(site: &ConfigSnapshot, session: &mut ServerSession, head: Option<ResponseHeader>) -> Option<()> {
    let sending = session.write_response_header(Box::new(head?));
    pingora::prelude::timeout(site.config.client.send_timeout, sending).await.ok()?.ok()
}

async fn whole(
    site: &ConfigSnapshot,
    session: &mut ServerSession,
    head: Option<ResponseHeader>,
    body: Bytes,
) -> Option<()> {
    send_head(site, session, head).await?;
    session.write_response_body(body, true).await.ok()
}

async fn switch(
    site: &ConfigSnapshot,
    session: &mut ServerSession,
    head: Option<ResponseHeader>,
    body: Body,
) -> Option<u64> {
    let (mut head, Body::Duplex(exchange)) = (head?, body) else { return None };
    head.insert_header(CONNECTION, "Upgrade").ok()?;
    send_head(site, session, Some(head)).await?;
    Some(tunnel::carry(session, *exchange, site.config.client.body_timeout).await)
}

/// A failure leaves the body without its end, so the client can tell that it was cut short.
async fn stream(
    site: &ConfigSnapshot,
    session: &mut ServerSession,
    head: Option<ResponseHeader>,
    rest: &mut BodyStream,
    max_body_size: u64,
) -> Option<()> {
    let mut head = head?;
    match session.req_header().version {
        _ if head.headers.contains_key(CONTENT_LENGTH) => {}
        Version::HTTP_11 => head.insert_header(TRANSFER_ENCODING, "chunked").ok()?,
        _ => session.set_keepalive(None),
    }
    send_head(site, session, Some(head)).await?;

    let mut is_sending = matches!(rest.body, Body::Duplex(_));
    loop {
        let from_client = async {
            if !is_sending {
                tokio::time::sleep(QUIET).await;
            }
            session.read_body_or_idle(!is_sending).await
        };
        tokio::select! {
            biased;
            piece = rest.next() => match piece.ok()? {
                Some(bytes) if bytes.is_empty() => {}
                Some(bytes) => session.write_response_body(bytes, false).await.ok()?,
                None => return Some(()),
            },
            piece = from_client => {
                let (Body::Duplex(exchange), piece) = (&mut rest.body, piece.ok()?) else { return None };
                if session.body_bytes_read() as u64 > max_body_size {
                    return None;
                }
                // Pingora never calls an HTTP/2 body done that ends in trailers.
                let has_ended = piece.is_none() || session.is_body_done();
                if let Some(bytes) = piece.filter(|bytes| !bytes.is_empty()) {
                    exchange.session.write_body(&bytes).await.ok()?;
                }
                if has_ended {
                    exchange.session.finish_body().await.ok()?;
                    is_sending = false;
                }
            }
        }
    }
}
