//! The gateway's own requests to one server: health checks, fetching statistics, and a sign of life.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::attempt::Attempt;
use super::connection_auth::Sharing;
use super::error::AttemptError;
use super::exchange::Timeouts;
use super::permit::Permit;
use super::request::OutboundRequest;
use super::server::{Server, is_local_shortage};
use super::server_set::ServerSet;
use super::settings::Protocol;
use crate::app::http::Body;

const MAX_BODY: usize = 1 << 20;
const STALLED_AFTER: Duration = Duration::from_secs(3);

/// Why a server that is taken for healthy shows no sign of life.
#[derive(Clone)]
pub(crate) enum Lifeless {
    Down(String),
    Stalled,
}

/// Connects, and closes the sending side at once. A server that runs then closes its own, while for a frozen one only the
/// kernel has accepted the connection. No request is sent, so the application does no work.
pub(super) async fn sign_of_life(server: &Server) -> Result<(), Lifeless> {
    let mut socket = match timeout(STALLED_AFTER, server.endpoint.dial()).await {
        Ok(Ok(socket)) => socket,
        Ok(Err(error)) if is_local_shortage(&error) => return Ok(()),
        Ok(Err(error)) => return Err(Lifeless::Down(error.to_string())),
        Err(_) => return Err(Lifeless::Down("connecting timed out".into())),
    };
    let _ = socket.shutdown().await;
    timeout(STALLED_AFTER, socket.read(&mut [0])).await.map(drop).map_err(|_| Lifeless::Stalled)
}

/// Sends a GET on a new connection, and reads up to the final response head. The caller applies the timeout.
pub(super) async fn get(
    server_set: &ServerSet,
    server: &Arc<Server>,
    path: &str,
    authorization: Option<&HeaderValue>,
) -> Result<(StatusCode, Body), AttemptError> {
    let host = server_set.settings.base.health_check.as_ref().and_then(|check| check.host.clone());
    let mut request = OutboundRequest::new("GET", &[path], 256);
    request.append("Host", host.unwrap_or_else(|| server.endpoint.configured.authority()));
    request.append("User-Agent", "levee");
    if server_set.settings.protocol == Protocol::H1 {
        request.append("Connection", "close");
    }
    if let Some(authorization) = authorization {
        request.append("Authorization", authorization);
    }
    let mut attempt = Attempt {
        server_set,
        request: &mut request,
        sharing: Sharing::Nobody,
        timeouts: Timeouts { read: Duration::MAX, write: Duration::MAX, body: Duration::MAX },
        permit: Permit::default(),
        on_interim: &|_| {},
        was_pooled: false,
        has_consumed_body: false,
    };
    let (head, body) = attempt.run(server, false).await?;
    Ok((StatusCode::from_u16(head.status).map_err(|_| AttemptError::Malformed("its status is invalid"))?, body))
}

/// Like [`get`], and returns the body. Any status other than 200 is an error.
pub(super) async fn get_body(
    server_set: &ServerSet,
    server: &Arc<Server>,
    path: &str,
    authorization: Option<&HeaderValue>,
) -> Result<Vec<u8>, String> {
    let (status, mut body) = get(server_set, server, path, authorization).await.map_err(|error| error.to_string())?;
    if status != StatusCode::OK {
        return Err(format!("status {status}"));
    }
    let mut bytes = Vec::new();
    while let Some(data) = body.next_data().await.map_err(|_| "the answer was cut short")? {
        bytes.extend_from_slice(&data);
        if bytes.len() > MAX_BODY {
            return Err("the answer is over 1 MiB".into());
        }
    }
    Ok(bytes)
}
