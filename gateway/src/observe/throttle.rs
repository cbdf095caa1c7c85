//! Warnings that any client or response can cause. They are logged at a bounded rate, so that they cannot flood the log.

use std::fmt;
use std::mem::take;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(10);
const MAX_IN_WINDOW: u32 = 10;

#[derive(Default)]
pub(super) struct Throttle(Mutex<Window>);

#[derive(Default)]
struct Window {
    began: Option<Instant>,
    logged: u32,
    /// The warnings since the last one that was logged.
    left_out: u64,
}

impl Throttle {
    pub(super) fn warn(&self, message: fmt::Arguments<'_>) {
        match self.admit(Instant::now()) {
            Some(0) => tracing::warn!("{message}"),
            Some(left_out) => tracing::warn!(left_out, "{message}"),
            None => {}
        }
    }

    /// If a warning may be logged now, returns how many were left out before it.
    fn admit(&self, now: Instant) -> Option<u64> {
        let mut window = self.0.lock();
        if window.began.is_none_or(|began| now.saturating_duration_since(began) >= WINDOW) {
            (window.began, window.logged) = (Some(now), 0);
        }
        if window.logged == MAX_IN_WINDOW {
            window.left_out += 1;
            return None;
        }
        window.logged += 1;
        Some(take(&mut window.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_off_and_counted_in_the_next_window() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        assert_eq!((0..100).filter_map(|_| throttle.admit(start)).count(), 10);
        assert_eq!([throttle.admit(start + WINDOW), throttle.admit(start + WINDOW)], [Some(90), Some(0)]);
    }
}
