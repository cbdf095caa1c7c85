//! Asking the origin, and turning what it sends into an answer.

pub mod request;
mod response;

use std::sync::Arc;

use pingora::http::RequestHeader;
use tokio::sync::mpsc;

pub use self::request::{Purpose, head, request_id};
pub use self::response::{ResponseBuilder, SMALL_BODY, answer};
use crate::app::http::prepared::{PreparedResponse, ResponseHead};
use crate::app::route::RoutedRequest;
use crate::app::upstream::{Client, ConnectionId, Exchange, Upstream, UpstreamError};

const MAX_INTERIM: usize = 8;

/// What goes with one client's request to the origin.
#[derive(Clone)]
pub struct RequestContext {
    pub request_id: String,
    pub connection: Option<ConnectionId>,
    /// Takes the interim responses, such as 103, for a client that is waiting.
    pub interim: Option<mpsc::Sender<Box<PreparedResponse>>>,
}

impl RequestContext {
    pub fn new(routed: &RoutedRequest<'_>, connection: ConnectionId) -> (Self, mpsc::Receiver<Box<PreparedResponse>>) {
        let (sender, receiver) = mpsc::channel(MAX_INTERIM);
        (
            Self { request_id: request_id(&routed.request), connection: Some(connection), interim: Some(sender) },
            receiver,
        )
    }

    pub fn client(&self, routed: &RoutedRequest<'_>) -> Client {
        Client { address: routed.request.client, connection: self.connection }
    }
}

pub fn upstream<'a>(routed: &RoutedRequest<'a>) -> Result<&'a Arc<Upstream>, UpstreamError> {
    routed.route.upstream.as_ref().ok_or(UpstreamError::Unreachable)
}

/// Sends a request without a body, and reads up to the head of the final response.
pub async fn ask(
    routed: &RoutedRequest<'_>,
    head: RequestHeader,
    caller: &RequestContext,
) -> Result<Box<Exchange>, UpstreamError> {
    let mut exchange = Box::new(upstream(routed)?.ask(head, caller.client(routed)).await?);
    reach_final(&mut exchange, caller).await?;
    Ok(exchange)
}

/// Reads past interim responses, given an exchange that has read one head.
pub async fn reach_final(exchange: &mut Exchange, caller: &RequestContext) -> Result<(), UpstreamError> {
    for _ in 0..=MAX_INTERIM {
        if is_final(exchange, caller)? {
            return Ok(());
        }
        exchange.session.read_response().await?;
    }
    Err(UpstreamError::Broken)
}

/// Whether the head that was just read is the last. An interim one is passed on (RFC 9110 §15.2).
pub fn is_final(exchange: &Exchange, caller: &RequestContext) -> Result<bool, UpstreamError> {
    let response = exchange.session.resp_header().ok_or(UpstreamError::Broken)?;
    match response.status.as_u16() {
        101 if !exchange.session.is_upgrade_req() => return Err(UpstreamError::Broken),
        101 | 200.. => return Ok(true),
        // Levee answers `Expect` itself.
        100 => {}
        _ => {
            let interim = Box::new(PreparedResponse::without_body(&ResponseHead::of(response), None));
            let _ = caller.interim.as_ref().map(|client| client.try_send(interim));
        }
    }
    Ok(false)
}

/// Gives back the connection if no body is left on it, and otherwise closes it.
pub async fn leave(mut exchange: Box<Exchange>) {
    if exchange.session.is_body_done() {
        exchange.finish().await;
    }
}

/// The end-to-end part of the response that an exchange has reached.
pub fn response_head(exchange: &Exchange) -> Result<ResponseHead<'_>, UpstreamError> {
    exchange.session.resp_header().map(ResponseHead::of).ok_or(UpstreamError::Broken)
}
