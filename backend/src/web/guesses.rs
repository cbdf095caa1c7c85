//! Slows down the guessing of the admin token. Each backend counts by itself, so that it works without Redis.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    time::{Duration, Instant},
};

use http::HeaderValue;
use parking_lot::Mutex;

/// After this many different wrong tokens, an address is refused with any token until its window ends. A program that
/// repeats one outdated token is not guessing.
const MAX_GUESSES: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);
const MAX_ADDRESSES: usize = 10_000;

/// An address, whether a proxy has forwarded the request, and whether its route is also for buyers.
type Guesser = (IpAddr, bool, bool);

/// For each guesser: when its window ends, and the hashes of the tokens that it has tried.
#[derive(Default)]
pub(crate) struct Guesses(Mutex<HashMap<Guesser, (Instant, HashSet<blake3::Hash>)>>);

impl Guesses {
    pub(super) fn is_locked_out(&self, guesser: Guesser) -> bool {
        self.0.lock().get(&guesser).is_some_and(|(ends, tried)| tried.len() >= MAX_GUESSES && *ends > Instant::now())
    }

    pub(super) fn count(&self, guesser: Guesser, token: &HeaderValue) {
        let (mut all, now) = (self.0.lock(), Instant::now());
        if all.len() >= MAX_ADDRESSES {
            // At least half go, those whose windows end first, so that this is rare.
            let mut ends = Vec::from_iter(all.values().map(|(ends, _)| *ends));
            let median = *ends.select_nth_unstable(MAX_ADDRESSES / 2).1;
            all.retain(|_, (ends, _)| *ends > median);
        }
        let (ends, tried) = all.entry(guesser).or_insert((now, HashSet::new()));
        if *ends <= now {
            (*ends, *tried) = (now + WINDOW, HashSet::new());
        }
        if tried.insert(blake3::hash(token.as_bytes())) && tried.len() == MAX_GUESSES {
            tracing::warn!(client = %guesser.0, "{MAX_GUESSES} wrong admin tokens, so it is refused for up to a minute");
        }
    }
}
