//! Sends a request to one server: takes or opens a connection, and reads up to the head of the final response.

use std::future::poll_fn;
use std::io;
use std::mem::take;
use std::sync::Arc;

use super::connection_auth::Sharing;
use super::error::AttemptError;
use super::exchange::{Exchange, Timeouts};
use super::h1::H1Transport;
use super::h2::{self, H2Transport, StreamSlot};
use super::permit::Permit;
use super::pool::{Connection, Reuse};
use super::request::OutboundRequest;
use super::response::OwnedHead;
use super::server::Server;
use super::server_set::ServerSet;
use super::settings::Protocol;
use super::transport::Transport;
use crate::app::http::{Body, Timer};

/// Far above what any real server sends before its response.
const MAX_INTERIM_RESPONSES: usize = 100;

/// A request on its way through one or more attempts.
pub(super) struct Attempt<'a> {
    pub server_set: &'a ServerSet,
    pub request: &'a mut OutboundRequest,
    pub sharing: Sharing,
    pub timeouts: Timeouts,
    /// It moves into the response's body.
    pub permit: Permit,
    pub on_interim: &'a (dyn Fn(&OwnedHead) + Sync),
    /// Set by the last attempt: whether it used a connection that was already open.
    pub was_pooled: bool,
    /// Part of a streamed body has been taken, so no further attempt is possible.
    pub has_consumed_body: bool,
}

impl Attempt<'_> {
    pub(super) async fn run(
        &mut self,
        server: &Arc<Server>,
        may_reuse: bool,
    ) -> Result<(OwnedHead, Body), AttemptError> {
        if self.server_set.settings.protocol == Protocol::H2 {
            return Box::pin(self.run_h2(server)).await;
        }
        let reuse = if self.request.is_repeatable() { Reuse::Any } else { Reuse::Recent };
        let reserved = || server.pool.take(Reuse::Reserved(self.sharing.owner()?));
        let may_reuse = may_reuse && self.sharing != Sharing::Nobody;
        let pooled = if may_reuse { reserved().or_else(|| server.pool.take(reuse)) } else { None };
        self.was_pooled = pooled.is_some();
        let mut connection = match pooled {
            Some(connection) => connection,
            // Boxed, because a TLS handshake would make every request's future kilobytes larger.
            None => Connection::new(Box::pin(self.server_set.connect(server)).await.map_err(AttemptError::Connect)?),
        };
        let timer = take(&mut connection.timer);
        let transport = H1Transport::new(connection, server.clone(), self.request, self.sharing);
        self.exchange(transport, timer).await
    }

    async fn run_h2(&mut self, server: &Server) -> Result<(OwnedHead, Body), AttemptError> {
        let (server_set, is_shared) = (self.server_set, self.sharing == Sharing::Anybody);
        let pooled = is_shared.then(|| server.h2_pool.take()).flatten();
        self.was_pooled = pooled.is_some();
        let slot = match pooled {
            Some(slot) => slot,
            None => Box::pin(open_h2(server_set, server, is_shared)).await.map_err(AttemptError::Connect)?,
        };
        let transport = H2Transport::new(slot, self.request, server.endpoint.configured.is_tls())?;
        self.exchange(transport, Timer::default()).await
    }

    /// Not an `async fn`, so that the future holds the transport only once, inside the boxed exchange.
    fn exchange(
        &mut self,
        transport: impl Transport,
        timer: Timer,
    ) -> impl Future<Output = Result<(OwnedHead, Body), AttemptError>> {
        let mut exchange = Exchange::new(transport, timer, self.request, self.timeouts);
        exchange.permit = take(&mut self.permit);
        self.read_head(exchange)
    }

    async fn read_head<T: Transport>(
        &mut self,
        mut exchange: Box<Exchange<T>>,
    ) -> Result<(OwnedHead, Body), AttemptError> {
        let mut error = AttemptError::Malformed("more than 100 interim responses came before it");
        for _ in 0..=MAX_INTERIM_RESPONSES {
            match poll_fn(|cx| exchange.poll_head(cx)).await {
                Ok(head) if head.is_final() => return Ok((head, Body::new(exchange))),
                Ok(interim) => (self.on_interim)(&interim),
                Err(failed) => {
                    error = failed;
                    break;
                }
            }
        }
        (self.permit, self.has_consumed_body) = (take(&mut exchange.permit), exchange.has_consumed_body);
        exchange.return_body(self.request);
        Err(error)
    }

    /// Whether the request may be sent again after this error. A timeout never allows it: the server may still be
    /// working on the request, and a request that stalls one server would stall the next.
    pub(super) fn may_retry(&self, error: &AttemptError) -> bool {
        match error {
            AttemptError::Connect(_) | AttemptError::Unprocessed => !self.has_consumed_body,
            AttemptError::Disconnected => self.request.is_repeatable(),
            _ => false,
        }
    }
}

async fn open_h2(server_set: &ServerSet, server: &Server, is_shared: bool) -> io::Result<StreamSlot> {
    let write_timeout = server_set.settings.base.write_timeout;
    let connect = async { h2::Connection::handshake(server_set.connect(server).await?, write_timeout).await };
    let opening = async { if is_shared { server.h2_pool.open(connect).await } else { connect.await.map(StreamSlot) } };
    server_set.within_connect_timeout(opening).await
}
