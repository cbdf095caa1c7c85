//! The steps that wait, for a request without a body: a file, Redis, the origin.

use futures::future::BoxFuture;
use tokio::sync::mpsc::Receiver;

use super::origin::{self, Purpose, RequestContext, ResponseBuilder};
use super::pipeline::Deferred;
use super::snapshot::ConfigSnapshot;
use crate::app::cache::Lookup;
use crate::app::http::pages::{NOT_FOUND, Problem};
use crate::app::http::prepared::{PreparedResponse, ResponseHead};
use crate::app::http::response::{Body, ForwardReason, Response};
use crate::app::observe::Source;
use crate::app::route::{RoutedRequest, path};
use crate::app::upstream::{ConnectionId, UpstreamError};

/// An answer in the making.
pub struct PendingResponse<'a> {
    pub request_id: String,
    interim: Receiver<Box<PreparedResponse>>,
    making: BoxFuture<'a, Response>,
    made: Option<Response>,
}

pub enum Event {
    Interim(Box<PreparedResponse>),
    Final(Response),
}

impl<'a> PendingResponse<'a> {
    pub fn new(
        site: &'a ConfigSnapshot,
        routed: &'a RoutedRequest<'a>,
        waiting: Deferred<'a>,
        connection: ConnectionId,
    ) -> Self {
        let (caller, interim) = RequestContext::new(routed, connection);
        let request_id = caller.request_id.clone();
        let making = Box::pin(async move { site.later(routed, waiting, &caller).await });
        Self { request_id, interim, making, made: None }
    }

    /// Not to be called again after the final answer.
    pub async fn next(&mut self) -> Event {
        let answer = match self.made.take() {
            Some(answer) => answer,
            None => tokio::select! {
                biased;
                answer = &mut self.making => answer,
                Some(interim) = self.interim.recv() => return Event::Interim(interim),
            },
        };
        match self.interim.try_recv() {
            Ok(interim) => {
                self.made = Some(answer);
                Event::Interim(interim)
            }
            Err(_) => Event::Final(answer),
        }
    }
}

impl ConfigSnapshot {
    async fn later<'a>(
        &'a self,
        routed: &'a RoutedRequest<'a>,
        waiting: Deferred<'a>,
        caller: &RequestContext,
    ) -> Response {
        let waiting = match self.ask_fleet(routed, waiting).await {
            Ok(answer) => return answer,
            Err(waiting) => waiting,
        };
        if routed.route.root.is_some()
            && let Some(answer) = Box::pin(file(routed)).await
        {
            return answer;
        }
        match waiting.lookup.map_or_else(|| Lookup::new(&self.lasting.cache, routed).map(Box::new), Ok) {
            Ok(mut lookup) => lookup.later(caller).await,
            Err(miss) => Box::pin(self.pass(routed, miss, caller)).await,
        }
    }

    async fn pass(&self, routed: &RoutedRequest<'_>, miss: ForwardReason, caller: &RequestContext) -> Response {
        let passing = async {
            let attempt = self.lasting.cache.attempt();
            let exchange = origin::ask(routed, origin::head(routed, Purpose::Pass, caller)?, caller).await?;
            self.settle(routed, miss, attempt, exchange, false).await
        };
        passing.await.unwrap_or_else(|failure: UpstreamError| {
            Response::failure(&routed.request, failure).with_status(miss.into())
        })
    }
}

/// `None` leaves the request to the route's upstream.
async fn file(routed: &RoutedRequest<'_>) -> Option<Response> {
    let route = routed.route;
    let root = route.root.as_ref().filter(|_| routed.request.is_read() || route.upstream.is_none())?;
    let Some(found) = root.serve(&routed.request, path::after(&routed.path, route.config.prefix())).await else {
        return route.upstream.is_none().then(|| Response::new(NOT_FOUND.reply(), Source::File));
    };
    let mut head = ResponseHead::of(&found.head);
    if found.body.is_none() && head.length().is_none() && head.status != 304 {
        head.set("Content-Length", b"0");
    }
    let answer =
        ResponseBuilder::new(routed, head).complete(found.body.map_or(Body::Ended, Body::File), Source::File).await;
    Some(
        answer
            .unwrap_or_else(|_| Response::new(Problem::new(500, "The file could not be read.").reply(), Source::Error)),
    )
}
