//! The dashboard, its figures, and the Prometheus metrics.
//!
//! Once a second each node makes a report of itself and leaves it in Redis. `/stats` adds up the reports that it finds
//! there, so any node can show the whole fleet.

mod assets;
mod fleet;
mod history;
mod hot_keys;
mod metrics;
mod offered;
mod report;
mod stats;
mod traffic;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::fleet::{Fleet, Member};
use self::offered::Offers;
use self::report::Reporter;
use self::stats::Stats;
use crate::admin::Refusal;
use crate::gateway::Gateway;

const REPORT_EVERY: Duration = Duration::from_secs(1);

pub struct Dashboard {
    sources: Arc<Sources>,
    stop: CancellationToken,
    reporting: TaskTracker,
    _polling: AbortOnDropHandle<()>,
}

/// Where the figures come from.
struct Sources {
    gateway: Arc<Gateway>,
    own: ArcSwap<Member>,
    fleet: Option<Fleet>,
    offers: Arc<Offers>,
}

pub fn start(gateway: Arc<Gateway>) -> Dashboard {
    let mut reporter = Reporter::new(gateway.clone());
    let offers = Arc::new(Offers::default());
    let polling = AbortOnDropHandle::new(tokio::spawn(offers.clone().poll(gateway.clone())));
    let fleet = gateway.redis().map(Fleet::new);
    let sources = Arc::new(Sources { own: ArcSwap::from_pointee(reporter.report()), gateway, fleet, offers });
    let (stop, reporting) = (CancellationToken::new(), TaskTracker::new());
    reporting.spawn(keep_reporting(sources.clone(), reporter, stop.clone()));
    reporting.close();
    Dashboard { sources, stop, reporting, _polling: polling }
}

impl Dashboard {
    /// The page itself, which holds no figures and needs no token.
    pub fn open_routes(&self) -> Router {
        assets::routes()
    }

    pub fn routes(&self) -> Router {
        Router::new()
            .route("/stats", get(stats))
            .route("/metrics", get(metrics))
            .route("/explain", get(explain))
            .with_state(self.sources.clone())
    }

    /// Tells the fleet that this node stops on purpose, so that nobody is warned of its silence.
    pub async fn leave(self) {
        self.stop.cancel();
        self.reporting.wait().await;
    }
}

async fn keep_reporting(sources: Arc<Sources>, mut reporter: Reporter, stop: CancellationToken) {
    let mut ticks = interval(REPORT_EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut shared_slot = None;
    loop {
        let has_left = stop.run_until_cancelled(ticks.tick()).await.is_none();
        let mut own = reporter.report();
        own.report.has_left = has_left;
        let own = Arc::new(own);
        sources.own.store(own.clone());
        if let Some(fleet) = &sources.fleet {
            // The history is the bulk of a report, and changes only once a slot.
            let slot = Some(history::slot(own.report.clock_ms));
            match fleet.publish(&own, has_left || slot != shared_slot).await {
                Ok(()) => shared_slot = slot,
                Err(error) => tracing::debug!(%error, "cannot share this node's figures"),
            }
        }
        if has_left {
            return;
        }
    }
}

#[derive(Deserialize)]
struct Scope {
    node: Option<String>,
}

async fn stats(State(sources): State<Arc<Sources>>, Query(scope): Query<Scope>) -> Result<Json<Stats>, Refusal> {
    let others = match &sources.fleet {
        Some(fleet) => fleet.members().await.map_err(|error| error.to_string()),
        None => Ok(Vec::new()),
    };
    Stats::new(&sources.own.load(), others, sources.offers.latest(), scope.node)
        .map(Json)
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "no node has that id"))
}

async fn metrics(State(sources): State<Arc<Sources>>) -> Response {
    let text = metrics::render(&sources.gateway, sources.own.load().report.started_ms);
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
}

#[derive(Deserialize)]
struct Question {
    #[serde(default)]
    url: String,
}

async fn explain(State(sources): State<Arc<Sources>>, Query(question): Query<Question>) -> Response {
    let explanation = sources.gateway.explain(&question.url).await;
    explanation.map(Json).map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause)).into_response()
}
