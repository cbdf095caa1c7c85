//! Sends a response through a Pingora session, chunk by chunk if its body is a stream.

use std::time::Duration;

use bytes::Bytes;
use http::Version;
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use pingora::http::ResponseHeader;
use pingora::protocols::http::ServerSession;

use super::{Served, tunnel};
use crate::app::http::{Body, BodyStream, Response, fields};
use crate::app::proxy::{ClientConfig, Pipeline};

/// The client is checked for a disconnect only after the origin has been silent this long. Some clients half-close
/// their connection and go on reading, which looks the same as a disconnect.
const DISCONNECT_CHECK_DELAY: Duration = Duration::from_secs(1);

/// Sends the response and records the request.
pub(crate) async fn send_response(
    pipeline: &Pipeline<'_>,
    session: &mut ServerSession,
    mut response: Response,
    request_id: Option<&str>,
) -> Served {
    let limits = pipeline.client_config();
    let mut serialised = Vec::with_capacity(response.prepared.head.len() + 128);
    pipeline.write_head(&response, &mut serialised);
    let head = parse_head(response.status(), &serialised.into());
    let sent = match response.stream.take() {
        Some(stream) if response.status() == 101 => {
            let bytes = Box::pin(upgrade(limits, session, head, stream.body)).await;
            pipeline.record(&response, bytes.unwrap_or(0), request_id);
            None
        }
        Some(mut stream) => {
            let sent = Box::pin(send_stream(limits, session, head, &mut stream, pipeline.max_body_size())).await;
            pipeline.record(&response, session.body_bytes_sent() as u64, request_id);
            sent
        }
        None => {
            let body = response.prepared.body.slice(response.body_range(pipeline.routed.request.method));
            pipeline.record(&response, body.len() as u64, request_id);
            send_whole(limits, session, head, body).await
        }
    };
    sent.map_or(Served::Broken, |()| Served::Sent)
}

/// Converts a serialised head to Pingora's type.
pub(super) fn parse_head(status: u16, serialised: &Bytes) -> Option<ResponseHeader> {
    let mut head = ResponseHeader::build(status, Some(16)).ok()?;
    for header in fields::read(&serialised[memchr::memchr(b'\n', serialised)? + 1..]) {
        let value = http::HeaderValue::from_maybe_shared(serialised.slice_ref(header.value)).ok()?;
        head.append_header(serialised.slice_ref(header.name.as_bytes()), value).ok()?;
    }
    Some(head)
}

/// Applies `send_timeout`, because Pingora's own write timeout covers only bodies.
pub(super) async fn send_head(
    limits: &ClientConfig,
    session: &mut ServerSession,
    head: Option<ResponseHeader>,
) -> Option<()> {
    let sending = session.write_response_header(Box::new(head?));
    pingora::prelude::timeout(limits.send_timeout, sending).await.ok()?.ok()
}

async fn send_whole(
    limits: &ClientConfig,
    session: &mut ServerSession,
    head: Option<ResponseHeader>,
    body: Bytes,
) -> Option<()> {
    send_head(limits, session, head).await?;
    session.write_response_body(body, true).await.ok()
}

/// Sends a 101 and runs the WebSocket. Returns the bytes that were sent to the client after the head.
async fn upgrade(
    limits: &ClientConfig,
    session: &mut ServerSession,
    head: Option<ResponseHeader>,
    body: Body,
) -> Option<u64> {
    let (mut head, Body::Duplex(origin)) = (head?, body) else { return None };
    head.insert_header(CONNECTION, "Upgrade").ok()?;
    send_head(limits, session, Some(head)).await?;
    Some(tunnel::run(session, origin.into_upgraded(), limits.body_timeout).await)
}

/// On a failure the body is left unterminated, so the client can tell that it was cut short.
///
/// With a duplex body, the remainder of the request's body is forwarded to the origin at the same time.
async fn send_stream(
    limits: &ClientConfig,
    session: &mut ServerSession,
    head: Option<ResponseHeader>,
    stream: &mut BodyStream,
    max_body_size: u64,
) -> Option<()> {
    let mut head = head?;
    match session.req_header().version {
        _ if head.headers.contains_key(CONTENT_LENGTH) => {}
        Version::HTTP_11 => head.insert_header(TRANSFER_ENCODING, "chunked").ok()?,
        _ => session.set_keepalive(None),
    }
    send_head(limits, session, Some(head)).await?;

    let mut is_client_sending = matches!(stream.body, Body::Duplex(_));
    loop {
        let from_client = async {
            if !is_client_sending {
                tokio::time::sleep(DISCONNECT_CHECK_DELAY).await;
            }
            session.read_body_or_idle(!is_client_sending).await
        };
        tokio::select! {
            biased;
            chunk = stream.next_chunk() => match chunk.ok()? {
                Some(bytes) if bytes.is_empty() => {}
                Some(bytes) => session.write_response_body(bytes, false).await.ok()?,
                None => return Some(()),
            },
            chunk = from_client => {
                let (Body::Duplex(origin), chunk) = (&mut stream.body, chunk.ok()?) else { return None };
                if session.body_bytes_read() as u64 > max_body_size {
                    return None;
                }
                // `is_body_done` stays false for an HTTP/2 body that ends in trailers.
                let has_ended = chunk.is_none() || session.is_body_done();
                if let Some(bytes) = chunk.filter(|bytes| !bytes.is_empty()) {
                    origin.send_chunk(&bytes).await.ok()?;
                }
                if has_ended {
                    origin.finish_sending().await.ok()?;
                    is_client_sending = false;
                }
            }
        }
    }
}
