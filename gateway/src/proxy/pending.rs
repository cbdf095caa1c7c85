//! The steps that need I/O, for a request without a body: fleet-wide limits, static files, Redis and the origin.

use futures::future::BoxFuture;
use tokio::sync::mpsc::Receiver;

use super::origin::{RequestContext, ResponseBuilder};
use super::pass_through::PassThrough;
use super::pipeline::{Deferred, Pipeline};
use super::read::CacheRead;
use crate::app::http::pages::{NOT_FOUND, Problem};
use crate::app::http::{PreparedResponse, Response, Source};
use crate::app::route::{RoutedRequest, files, path};
use crate::app::upstream::ConnectionId;

/// Yields any interim responses, and then the final one.
pub(crate) struct PendingResponse<'a> {
    pub request_id: String,
    interim: Receiver<Box<PreparedResponse>>,
    future: BoxFuture<'a, Response>,
    /// The final response, held back until the interim ones before it have been yielded.
    ready: Option<Response>,
}

pub(crate) enum ResponseEvent {
    Interim(Box<PreparedResponse>),
    Final(Response),
}

impl<'a> PendingResponse<'a> {
    pub(crate) fn new(pipeline: &'a Pipeline<'a>, deferred: Deferred<'a>, connection: ConnectionId) -> Self {
        let mut context = RequestContext::new(&pipeline.routed.request, connection);
        let (request_id, interim) = (context.request_id.clone(), context.receive_interim());
        let future = Box::pin(async move { respond(pipeline, deferred, &context).await });
        Self { request_id, interim, future, ready: None }
    }

    /// Must not be called again after it has returned the final response.
    pub(crate) async fn next(&mut self) -> ResponseEvent {
        let response = match self.ready.take() {
            Some(response) => response,
            None => tokio::select! {
                biased;
                response = &mut self.future => response,
                Some(interim) = self.interim.recv() => return ResponseEvent::Interim(interim),
            },
        };
        match self.interim.try_recv() {
            Ok(interim) => {
                self.ready = Some(response);
                ResponseEvent::Interim(interim)
            }
            Err(_) => ResponseEvent::Final(response),
        }
    }
}

async fn respond<'a>(pipeline: &'a Pipeline<'a>, deferred: Deferred<'a>, context: &RequestContext) -> Response {
    let deferred = match pipeline.check_fleet_limits(deferred).await {
        Ok(response) => return response,
        Err(deferred) => deferred,
    };
    let routed = &pipeline.routed;
    if routed.route.root.is_some()
        && let Some(response) = Box::pin(static_file(routed)).await
    {
        return response;
    }
    match deferred.read.map_or_else(|| CacheRead::new(&pipeline.snapshot.shared.cache, routed).map(Box::new), Ok) {
        Ok(mut read) => read.finish(context).await,
        Err(reason) => Box::pin(PassThrough::new(pipeline, reason).send(context)).await,
    }
}

/// Returns `None` if the request should go on to the route's upstream.
async fn static_file(routed: &RoutedRequest<'_>) -> Option<Response> {
    let route = routed.route;
    let root = route.root.as_ref().filter(|_| routed.request.is_read() || route.upstream.is_none())?;
    let Some(file) = root.respond(&routed.request, path::after(&routed.path, route.config.prefix())).await else {
        return route.upstream.is_none().then(|| Response::new(NOT_FOUND.prepare(), Source::File));
    };
    let builder = ResponseBuilder::new(routed, file.head());
    let response = builder.with_body(file.body.map(files::file_body), Source::File).await;
    let unreadable = Problem::new(500, "The file could not be read.");
    Some(response.unwrap_or_else(|_| Response::new(unreadable.prepare(), Source::Error)))
}
