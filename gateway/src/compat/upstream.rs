//! Release 0.1 handed out a Pingora session for each exchange. The gateway no longer uses one, so that code is here.

use std::net::IpAddr;
use std::sync::Arc;

use pingora::ErrorType;
use pingora::http::RequestHeader;
use pingora::protocols::http::v1::client::HttpSession;
use pingora::protocols::l4;

use crate::app::upstream::permit::Permit;
use crate::app::upstream::pool::{Connection, Reuse};
use crate::app::upstream::server::Server;
use crate::app::upstream::socket::Socket;
pub use crate::app::upstream::{
    Address, HealthCheck, ServerStatus, Sticky, Upstream, UpstreamConfig, UpstreamError as Failure, UpstreamStatus,
    UpstreamTls,
};
use crate::app::upstream::{OutboundRequest, is_connection_auth};

pub struct Exchange {
    pub session: HttpSession,
    /// `None` if the connection is logged in with NTLM or Negotiate, and so must not return to the server's pool.
    server: Option<Arc<Server>>,
    permit: Permit,
}

impl Exchange {
    pub fn release_permit(&mut self) {
        self.permit.release();
    }

    pub async fn finish(mut self) {
        self.session.respect_keepalive();
        if let Some((server, stream)) = self.server.zip(self.session.reuse().await) {
            server.pool.put(Connection::new(Socket::Right(stream)), None);
        }
    }
}

impl From<Box<pingora::Error>> for Failure {
    fn from(error: Box<pingora::Error>) -> Self {
        if matches!(error.etype(), ErrorType::ReadTimedout | ErrorType::WriteTimedout) {
            Self::TimedOut
        } else {
            Self::Broken
        }
    }
}

impl Upstream {
    pub async fn start(name: &str, config: &UpstreamConfig) -> anyhow::Result<Arc<Self>> {
        Self::new(name, &config.clone().into(), None).await
    }

    pub async fn ask(&self, head: RequestHeader, client: IpAddr) -> Result<Exchange, Failure> {
        self.open_session(&head, client, true).await
    }

    pub async fn open(&self, head: RequestHeader, client: IpAddr) -> Result<Exchange, Failure> {
        self.open_session(&head, client, false).await
    }

    async fn open_session(&self, head: &RequestHeader, client: IpAddr, reads_head: bool) -> Result<Exchange, Failure> {
        let permit = Permit::acquire(&self.limiter, self.settings()).await.ok_or(Failure::Busy)?;
        let mut request = OutboundRequest::new(head.method.as_str(), &[&String::from_utf8_lossy(head.raw_path())], 0);
        head.headers.iter().for_each(|(name, value)| request.append(name.as_str(), value));
        let is_shared = !head.headers.get_all("authorization").iter().any(|value| is_connection_auth(value.as_bytes()));
        let (key, mut tried, mut failure) = (self.sticky_key(&request, client), Vec::new(), Failure::Unreachable);
        while let Some(server) = self.pick(key, &tried) {
            match self.try_session(&server, head, reads_head).await {
                Ok(session) => return Ok(Exchange { session, server: is_shared.then_some(server), permit }),
                Err((error, true)) => failure = error,
                Err((error, false)) => return Err(error),
            }
            tried.push(server.id);
        }
        Err(failure)
    }

    /// The error comes with whether another server may be tried.
    async fn try_session(
        &self,
        server: &Server,
        head: &RequestHeader,
        reads_head: bool,
    ) -> Result<HttpSession, (Failure, bool)> {
        let is_repeatable = reads_head && head.method.is_idempotent();
        let mut pooled = server.pool.take(if is_repeatable { Reuse::Any } else { Reuse::Recent });
        loop {
            let was_pooled = pooled.is_some();
            let socket = match pooled.take() {
                Some(connection) => connection.stream,
                None => self.server_set.connect(server).await.map_err(|error| {
                    server.record_connect_error(&error);
                    let has_timed_out = error.kind() == std::io::ErrorKind::TimedOut;
                    (if has_timed_out { Failure::TimedOut } else { Failure::Unreachable }, true)
                })?,
            };
            let mut session = HttpSession::new(match socket {
                Socket::Left(tcp) => Box::new(l4::stream::Stream::from(tcp)),
                Socket::Right(stream) => stream,
            });
            if !was_pooled && self.config().health_check.is_none() {
                server.mark_up();
            }
            (session.read_timeout, session.write_timeout) =
                (Some(self.config().read_timeout), Some(self.config().write_timeout));
            let (error, is_safe) = match session.write_request_header(Box::new(head.clone())).await {
                Err(error) => (error, true),
                Ok(_) if !reads_head => return Ok(session),
                Ok(_) => match session.read_response().await {
                    Ok(_) => return Ok(session),
                    Err(error) => (error, is_repeatable),
                },
            };
            let may_retry = is_safe
                && matches!(error.etype(), ErrorType::ConnectionClosed | ErrorType::ReadError | ErrorType::WriteError);
            if !(was_pooled && may_retry) {
                let failure = Failure::from(error);
                server.record_failure(&failure.to_string());
                return Err((failure, may_retry));
            }
        }
    }
}
