//! Request coalescing within one node: the first request for a key leads a fill, and the others wait for its outcome.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::growing_fill::GrowingFill;
use crate::app::cache::{Credentials, Entry, Key};
use crate::app::http::Source;
use crate::app::upstream::UpstreamError;

/// What the waiters learn about a fill.
#[derive(Clone)]
pub(crate) enum FillOutcome {
    /// The body can be read as it arrives. One of the other outcomes follows.
    Growing(Arc<GrowingFill>),
    /// The entry is handed over directly, because a full memory tier may have rejected it. `source` is the origin, or
    /// the tier in which the fill found an entry that another node had just stored.
    Stored {
        entry: Arc<Entry>,
        key: Box<Key>,
        source: Source,
    },
    /// The response goes only to the leader, whose request had these credentials.
    Uncacheable {
        credentials: Credentials,
        status: u16,
    },
    Failed(UpstreamError),
}

/// A key is in the map only while its fill runs.
type RunningFills = Mutex<HashMap<Box<[u8]>, RunningFill>>;

struct RunningFill {
    outcome: watch::Sender<Option<FillOutcome>>,
    /// The entry that the fill will revalidate or replace. Any request with this key may be served it.
    stale: Option<Arc<Entry>>,
}

#[derive(Default)]
pub(crate) struct Coalescer(Arc<RunningFills>);

pub(crate) enum Role {
    Leader(Leader),
    Waiter(Waiter),
}

/// The right to fill a key. If it is dropped without an outcome, the waiters see a failure.
pub(crate) struct Leader {
    fills: Arc<RunningFills>,
    key: Box<[u8]>,
    outcome: watch::Sender<Option<FillOutcome>>,
    /// The fill that it has replaced is still running.
    pub is_replacement: bool,
}

pub(crate) struct Waiter(watch::Receiver<Option<FillOutcome>>);

impl Coalescer {
    /// Waits for the running fill, or else leads a new one.
    pub(crate) fn join(&self, key: &Key, stale: Option<&Arc<Entry>>) -> Role {
        self.replace(key, stale, None)
    }

    /// Like [`join`](Self::join), but takes the place of the fill that `outdated` waited for, if that is still running.
    /// That fill goes on for its readers, and gets no new ones.
    pub(crate) fn replace(&self, key: &Key, stale: Option<&Arc<Entry>>, outdated: Option<Waiter>) -> Role {
        let mut fills = self.0.lock();
        let running = fills.get(key.as_bytes()).map(RunningFill::waiter);
        let is_replacement = running.is_some();
        if let Some(waiter) = running.filter(|running| outdated.is_none_or(|old| !old.0.same_channel(&running.0))) {
            return Role::Waiter(waiter);
        }
        let outcome = watch::Sender::new(None);
        fills.insert(key.as_bytes().into(), RunningFill { outcome: outcome.clone(), stale: stale.cloned() });
        Role::Leader(Leader { fills: self.0.clone(), key: key.as_bytes().into(), outcome, is_replacement })
    }

    /// `None` if no fill for the key is running.
    pub(crate) fn wait(&self, key: &Key) -> Option<Waiter> {
        self.0.lock().get(key.as_bytes()).map(RunningFill::waiter)
    }

    /// If a fill for the key is running, the entry that its leader found, if any.
    pub(crate) fn stale_entry_of_fill(&self, key: &Key) -> Option<Option<Arc<Entry>>> {
        self.0.lock().get(key.as_bytes()).map(|running| running.stale.clone())
    }
}

impl RunningFill {
    fn waiter(&self) -> Waiter {
        let mut receiver = self.outcome.subscribe();
        receiver.mark_changed();
        Waiter(receiver)
    }
}

impl Leader {
    pub(crate) fn has_waiters(&self) -> bool {
        !self.outcome.is_closed()
    }

    /// Lets present and later waiters read the body as it arrives.
    pub(crate) fn share(&self, fill: Arc<GrowingFill>) {
        self.outcome.send_replace(Some(FillOutcome::Growing(fill)));
    }

    /// Wakes the waiters.
    pub(crate) fn complete(self, outcome: FillOutcome) {
        let waiters = self.outcome.clone();
        // Remove the key first, so that a waiter that cannot use this outcome starts a new fill instead of rejoining.
        drop(self);
        waiters.send_replace(Some(outcome));
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        let mut fills = self.fills.lock();
        if fills.get(&self.key).is_some_and(|running| running.outcome.same_channel(&self.outcome)) {
            fills.remove(&self.key);
        }
    }
}

impl Waiter {
    /// The next outcome that this waiter has not seen.
    pub(crate) async fn next(&mut self) -> FillOutcome {
        while self.0.changed().await.is_ok() {
            if let Some(outcome) = &*self.0.borrow_and_update() {
                return outcome.clone();
            }
        }
        FillOutcome::Failed(UpstreamError::Broken)
    }
}
