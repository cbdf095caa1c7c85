//! Request coalescing within one node: the first request for a key leads a fill, and the others wait for its outcome.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::app::cache::{Credentials, Entry, Key};
use crate::app::http::Source;
use crate::app::upstream::UpstreamError;

/// What the waiters learn when a fill ends.
#[derive(Clone)]
pub(crate) enum FillOutcome {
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
type RunningFills = Mutex<HashMap<Box<[u8]>, watch::Receiver<Option<FillOutcome>>>>;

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
}

pub(crate) struct Waiter(watch::Receiver<Option<FillOutcome>>);

impl Coalescer {
    pub(crate) fn join(&self, key: &Key) -> Role {
        let mut fills = self.0.lock();
        if let Some(outcome) = fills.get(key.as_bytes()) {
            return Role::Waiter(Waiter(outcome.clone()));
        }
        let (outcome, receiver) = watch::channel(None);
        fills.insert(key.as_bytes().into(), receiver);
        Role::Leader(Leader { fills: self.0.clone(), key: key.as_bytes().into(), outcome })
    }
}

impl Leader {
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
        self.fills.lock().remove(&self.key);
    }
}

impl Waiter {
    pub(crate) async fn outcome(mut self) -> FillOutcome {
        let completed = self.0.wait_for(Option::is_some).await;
        completed.ok().and_then(|outcome| outcome.clone()).unwrap_or(FillOutcome::Failed(UpstreamError::Broken))
    }
}
