//! One fetch per key within a node: the first request leads, and the others wait for its outcome.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::app::cache::entry::Entry;
use crate::app::cache::key::Key;
use crate::app::cache::storability::Credentials;
use crate::app::observe::Source;
use crate::app::upstream::UpstreamError;

/// How a fetch ended, as far as those who waited may know.
#[derive(Clone)]
pub enum FillOutcome {
    /// `source` says where the fill got it.
    Stored {
        entry: Arc<Entry>,
        key: Box<Key>,
        source: Source,
    },
    /// The response was for the leader alone, who had these credentials.
    Unshared {
        credentials: Credentials,
        status: u16,
    },
    Failed(UpstreamError),
}

type Board = Mutex<HashMap<Box<[u8]>, watch::Receiver<Option<FillOutcome>>>>;

/// Holds a key only while a task is fetching it.
#[derive(Default)]
pub struct Coalescer(Arc<Board>);

pub enum Role {
    Leader(Flight),
    Waiter(Waiter),
}

/// Dropping it frees the key.
pub struct Flight {
    board: Arc<Board>,
    key: Box<[u8]>,
    outcome: watch::Sender<Option<FillOutcome>>,
}

pub struct Waiter(watch::Receiver<Option<FillOutcome>>);

impl Coalescer {
    pub fn join(&self, key: &Key) -> Role {
        let mut board = self.0.lock();
        if let Some(outcome) = board.get(key.as_bytes()) {
            return Role::Waiter(Waiter(outcome.clone()));
        }
        let (outcome, receiver) = watch::channel(None);
        board.insert(key.as_bytes().into(), receiver);
        Role::Leader(Flight { board: self.0.clone(), key: key.as_bytes().into(), outcome })
    }
}

impl Flight {
    pub fn land(self, outcome: FillOutcome) {
        let waiters = self.outcome.clone();
        // The key is freed first, so that a waiter who cannot use the outcome does not meet it again.
        drop(self);
        waiters.send_replace(Some(outcome));
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.board.lock().remove(&self.key);
    }
}

impl Waiter {
    pub async fn outcome(mut self) -> FillOutcome {
        let landed = self.0.wait_for(Option::is_some).await;
        landed.ok().and_then(|outcome| outcome.clone()).unwrap_or(FillOutcome::Failed(UpstreamError::Broken))
    }
}
