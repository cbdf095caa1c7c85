//! The steps that wait, for a request without a body: a file, Redis, the origin.

use futures::future::BoxFuture;
use tokio::sync::mpsc::Receiver;

use super::origin::{self, Caller, Opening, Purpose};
use super::pipeline::Waiting;
use super::snapshot::Site;
use crate::app::cache::Lookup;
use crate::app::http::pages::{NOT_FOUND, Problem};
use crate::app::http::prepared::{Head, Reply};
use crate::app::http::response::{Answer, Body, Miss};
use crate::app::observe::Source;
use crate::app::route::{Routed, path};
use crate::app::upstream::{ConnectionId, Failure};

/// An answer in the making.
pub struct Later<'a> {
    pub request_id: String,
    interim: Receiver<Box<Reply>>,
    making: BoxFuture<'a, Answer>,
    made: Option<Answer>,
}

pub enum Event {
    Interim(Box<Reply>),
    Final(Answer),
}

impl<'a> Later<'a> {
    pub fn new(site: &'a Site, routed: &'a Routed<'a>, waiting: Waiting<'a>, connection: ConnectionId) -> Self {
        let (caller, interim) = Caller::new(routed, connection);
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

impl Site {
    async fn later<'a>(&'a self, routed: &'a Routed<'a>, waiting: Waiting<'a>, caller: &Caller) -> Answer {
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

    async fn pass(&self, routed: &Routed<'_>, miss: Miss, caller: &Caller) -> Answer {
        let passing = async {
            let attempt = self.lasting.cache.attempt();
            let exchange = origin::ask(routed, origin::head(routed, Purpose::Pass, caller)?, caller).await?;
            self.settle(routed, miss, attempt, exchange, false).await
        };
        passing
            .await
            .unwrap_or_else(|failure: Failure| Answer::failure(&routed.request, failure).with_status(miss.into()))
    }
}

/// `None` leaves the request to the route's upstream.
async fn file(routed: &Routed<'_>) -> Option<Answer> {
    let route = routed.route;
    let root = route.root.as_ref().filter(|_| routed.request.is_read() || route.upstream.is_none())?;
    let Some(found) = root.serve(&routed.request, path::after(&routed.path, route.config.prefix())).await else {
        return route.upstream.is_none().then(|| Answer::new(NOT_FOUND.reply(), Source::File));
    };
    let mut head = Head::of(&found.head);
    if found.body.is_none() && head.length().is_none() && head.status != 304 {
        head.set("Content-Length", b"0");
    }
    let answer = Opening::new(routed, head).complete(found.body.map_or(Body::Ended, Body::File), Source::File).await;
    Some(
        answer.unwrap_or_else(|_| Answer::new(Problem::new(500, "The file could not be read.").reply(), Source::Error)),
    )
}
