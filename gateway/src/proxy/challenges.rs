//! Answers a certificate authority's HTTP-01 challenges (RFC 8555 §8.3), whichever node has placed the order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use redis::RedisResult;
use tokio::sync::Mutex;

use crate::app::cache::SecretStore;
use crate::app::http::pages::{self, Problem};
use crate::app::http::{Response, Source};
use crate::app::route::{CHALLENGE_PATH, RoutedRequest};

/// Longer than an order may take.
const LIFETIME: Duration = Duration::from_secs(600);

/// The text to answer with, by token.
pub(crate) type Answers = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct Challenges {
    own: ArcSwap<Answers>,
    /// The fleet's store, and the name of the answers in it.
    shared: ArcSwapOption<(SecretStore, String)>,
    /// When the last read of that began, and what it found.
    last_read: Mutex<Option<(Instant, Answers)>>,
}

impl Challenges {
    pub(crate) fn share_through(&self, place: Option<(SecretStore, String)>) {
        self.shared.store(place.map(Arc::new));
    }

    /// Replaces those of the last order. This node answers them even if Redis fails.
    pub(crate) async fn publish(&self, answers: &Answers) -> RedisResult<()> {
        self.own.store(Arc::new(answers.clone()));
        match self.shared.load_full().as_deref() {
            Some((store, name)) => store.set(name, answers, LIFETIME).await,
            None => Ok(()),
        }
    }

    pub(super) async fn respond(&self, routed: &RoutedRequest<'_>) -> Response {
        let token = routed.path.strip_prefix(CHALLENGE_PATH).unwrap_or_default();
        let own = self.own.load().get(token).cloned();
        match if own.is_some() { own } else { self.of_fleet(token, routed.began).await } {
            Some(answer) => {
                Response::new(pages::page(200, "application/octet-stream", answer.into()).into(), Source::Fixed)
            }
            None => Response::refusal(Problem::new(404, "There is no such challenge.")),
        }
    }

    /// No limit applies to these requests. So those that wait together share one read, and a flood costs Redis little.
    async fn of_fleet(&self, token: &str, began: Instant) -> Option<String> {
        let (store, name) = &*self.shared.load_full()?;
        let mut last_read = self.last_read.lock().await;
        if last_read.as_ref().is_none_or(|(at, _)| *at < began) {
            *last_read = Some((Instant::now(), store.get(name).await.ok().flatten().unwrap_or_default()));
        }
        last_read.as_ref()?.1.get(token).cloned()
    }
}
