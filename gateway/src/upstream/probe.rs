//! The gateway's own requests to one server: health checks and fetching statistics.

use http::{HeaderValue, StatusCode};
use pingora::http::RequestHeader;
use pingora::protocols::http::v1::client::HttpSession;

use super::error::describe;
use super::server::Server;
use super::server_set::ServerSet;

const MAX_BODY: usize = 1 << 20;

/// Sends a GET on a new connection, and reads up to the final response head. The caller applies the timeout.
pub(super) async fn get(
    server_set: &ServerSet,
    server: &Server,
    path: &str,
    authorization: Option<&HeaderValue>,
) -> Result<(StatusCode, HttpSession), String> {
    let mut session = HttpSession::new(server_set.connect(server).await.map_err(|error| error.to_string())?);
    let host = server_set.config.health_check.as_ref().and_then(|check| check.host.clone());
    let exchange = async {
        let mut head = RequestHeader::build("GET", path.as_bytes(), None)?;
        head.insert_header("Host", host.unwrap_or_else(|| server.endpoint.configured.authority()))?;
        head.insert_header("User-Agent", "levee")?;
        head.insert_header("Connection", "close")?;
        if let Some(authorization) = authorization {
            head.insert_header("Authorization", authorization)?;
        }
        session.write_request_header(Box::new(head)).await?;
        loop {
            session.read_response().await?;
            if let Some(status) = session.get_status().filter(|status| !status.is_informational()) {
                return pingora::Result::<_>::Ok(status);
            }
        }
    };
    let status = exchange.await.map_err(|error| describe(&error))?;
    Ok((status, session))
}

/// Like [`get`], and returns the body. Any status other than 200 is an error.
pub(super) async fn get_body(
    server_set: &ServerSet,
    server: &Server,
    path: &str,
    authorization: Option<&HeaderValue>,
) -> Result<Vec<u8>, String> {
    let (status, mut session) = get(server_set, server, path, authorization).await?;
    if status != StatusCode::OK {
        return Err(format!("status {status}"));
    }
    let mut body = Vec::new();
    while let Some(chunk) = session.read_body_ref().await.map_err(|error| describe(&error))? {
        body.extend_from_slice(chunk);
        if body.len() > MAX_BODY {
            return Err("the answer is over 1 MiB".into());
        }
    }
    Ok(body)
}
