//! What a request to the origin needs to know about the client's request, besides its head.

use tokio::sync::mpsc;

use crate::app::http::{PreparedResponse, Request};
use crate::app::upstream::{Client, ConnectionId};

pub(super) const MAX_INTERIM_RESPONSES: usize = 8;

#[derive(Clone)]
pub struct RequestContext {
    /// Sent as `X-Request-Id`, and written to the access log.
    pub request_id: String,
    connection: Option<ConnectionId>,
    /// Carries interim responses, such as 103 Early Hints, to the waiting client.
    interim: Option<mpsc::Sender<Box<PreparedResponse>>>,
}

impl RequestContext {
    pub fn new(request: &Request<'_>, connection: ConnectionId) -> Self {
        Self { connection: Some(connection), ..Self::background(request) }
    }

    /// For a fetch that no client is waiting for.
    pub fn background(request: &Request<'_>) -> Self {
        Self { request_id: request_id(request), connection: None, interim: None }
    }

    /// Interim responses are dropped unless this is called.
    pub fn receive_interim(&mut self) -> mpsc::Receiver<Box<PreparedResponse>> {
        let (sender, receiver) = mpsc::channel(MAX_INTERIM_RESPONSES);
        self.interim = Some(sender);
        receiver
    }

    pub(super) fn send_interim(&self, response: PreparedResponse) {
        let _ = self.interim.as_ref().map(|client| client.try_send(Box::new(response)));
    }

    pub(super) fn client(&self, request: &Request<'_>) -> Client {
        Client { address: request.client, connection: self.connection }
    }
}

/// The client's own `X-Request-Id` if it is short and safe to log, and otherwise a random one.
fn request_id(request: &Request<'_>) -> String {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:=".contains(&byte);
    let given = request.header("x-request-id").and_then(|id| str::from_utf8(id).ok());
    let given = given.filter(|id| (1..=128).contains(&id.len()) && id.bytes().all(is_safe));
    given.map_or_else(|| format!("{:032x}", rand::random::<u128>()), str::to_owned)
}
