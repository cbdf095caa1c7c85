//! A request's place under its upstream's two caps.
//!
//! `max_in_flight` protects the origin, so it counts a request only while the origin is working on it. An exchange that
//! waits for its client, or that may never end, moves to `max_streams`. Otherwise a few slow clients could take every
//! place.

use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use super::error::AttemptError;
use super::limiter::ConcurrencyLimiter;
use super::response::OwnedHead;
use super::server::Active;
use super::settings::UpstreamSettings;
use crate::app::http::Timer;

/// An exchange becomes a stream once it has waited this long in all for its client.
const SLOW_CLIENT: Duration = Duration::from_secs(1);
/// So does a response without `Content-Length` that has lasted this long.
const LONG_RESPONSE: Duration = Duration::from_secs(10);

/// The default one counts against nothing.
#[derive(Default)]
pub(crate) struct Permit {
    place: Option<Place>,
    pub(super) at_server: Option<Active>,
    /// The current wait for the client, and the sum of the earlier ones.
    client_wait: Timer,
    waited: Duration,
    is_message_stream: bool,
    /// `Some` for a response of unknown length.
    duration: Option<Timer>,
}

struct Place {
    limiter: Arc<ConcurrencyLimiter>,
    is_stream: bool,
}

impl Permit {
    /// Takes a place under `max_in_flight`. `None` if the queue is full or the wait times out.
    pub(crate) async fn acquire(limiter: &Arc<ConcurrencyLimiter>, settings: &UpstreamSettings) -> Option<Self> {
        let has_place = limiter.begin_request(settings).await;
        has_place.then(|| Self { place: Some(Place { limiter: limiter.clone(), is_stream: false }), ..Self::default() })
    }

    pub(crate) fn release(&mut self) {
        (self.place, self.at_server) = (None, None);
    }

    pub(super) fn begin_response(&mut self, head: &OwnedHead) {
        self.is_message_stream = head.is_message_stream;
        self.duration = (!head.has_length).then(Timer::default);
    }

    /// Call this on every poll. Fails if the exchange has become a stream, and there is no place for another.
    pub(super) fn poll_client(&mut self, cx: &mut Context<'_>, is_waiting: bool) -> Result<(), AttemptError> {
        if !self.is_in_flight() {
            return Ok(());
        }
        if !is_waiting {
            self.waited += self.client_wait.take_elapsed();
        }
        let is_slow =
            is_waiting && self.client_wait.poll_elapsed(cx, SLOW_CLIENT.saturating_sub(self.waited)).is_ready();
        if is_slow || self.is_message_stream { self.become_stream() } else { Ok(()) }
    }

    /// Call this while waiting for the response's body. Fails as [`poll_client`](Self::poll_client) does.
    pub(super) fn poll_duration(&mut self, cx: &mut Context<'_>) -> Result<(), AttemptError> {
        let is_long = self.is_in_flight()
            && self.duration.as_mut().is_some_and(|timer| timer.poll_elapsed(cx, LONG_RESPONSE).is_ready());
        if is_long { self.become_stream() } else { Ok(()) }
    }

    fn is_in_flight(&self) -> bool {
        self.place.as_ref().is_some_and(|place| !place.is_stream)
    }

    fn become_stream(&mut self) -> Result<(), AttemptError> {
        let Some(place) = &mut self.place else { return Ok(()) };
        place.is_stream = place.limiter.move_to_streams();
        if place.is_stream { Ok(()) } else { Err(AttemptError::TooManyStreams) }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.is_stream { self.limiter.end_stream() } else { self.limiter.end_request() }
    }
}
