//! The changes that wait for the writer. Lookups see them too, so nothing is fetched twice while the disk catches up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use super::folder::FileId;
use super::record::Value;

/// What a change takes beyond its value.
const OVERHEAD: usize = 200;

pub(super) struct Change {
    pub key: Box<[u8]>,
    /// `None` deletes the file.
    pub value: Option<Value>,
}

pub(super) struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
    capacity: usize,
}

struct State {
    /// Only the latest change to each file. It stays until it has been made.
    changes: HashMap<FileId, Arc<Change>>,
    order: VecDeque<FileId>,
    size: usize,
    /// When the writer began the change that it is making.
    busy_since: Option<Instant>,
}

impl Change {
    fn size(&self) -> usize {
        OVERHEAD + self.key.len() + self.value.as_ref().map_or(0, Value::size)
    }
}

impl Queue {
    pub(super) fn new(capacity: usize) -> Self {
        let state = State { changes: HashMap::default(), order: VecDeque::new(), size: 0, busy_since: None };
        Self { state: Mutex::new(state), has_work: Condvar::new(), capacity }
    }

    /// False if the queue is full. The last change to fit may take it past its capacity, and deletions may double that.
    pub(super) fn push(&self, id: FileId, change: Change) -> bool {
        let state = &mut *self.state.lock();
        let capacity = if change.value.is_some() { self.capacity } else { 2 * self.capacity };
        if state.size >= capacity && !state.changes.contains_key(&id) {
            return false;
        }
        state.size += change.size();
        match state.changes.insert(id, change.into()) {
            Some(replaced) => state.size -= replaced.size(),
            None => state.order.push_back(id),
        }
        self.has_work.notify_one();
        true
    }

    pub(super) fn get(&self, id: FileId) -> Option<Arc<Change>> {
        self.state.lock().changes.get(&id).cloned()
    }

    /// The oldest change, or `None` after `timeout`. Call [`finish`](Self::finish) once it has been made.
    pub(super) fn next(&self, timeout: Duration) -> Option<(FileId, Arc<Change>)> {
        let mut state = self.state.lock();
        self.has_work.wait_while_for(&mut state, |state| state.order.is_empty(), timeout);
        let id = *state.order.front()?;
        state.busy_since = Some(Instant::now());
        Some((id, state.changes.get(&id)?.clone()))
    }

    pub(super) fn finish(&self, id: FileId, made: &Arc<Change>) {
        let state = &mut *self.state.lock();
        state.order.pop_front();
        state.busy_since = None;
        if state.changes.get(&id).is_some_and(|latest| Arc::ptr_eq(latest, made)) {
            state.changes.remove(&id);
            state.size -= made.size();
        } else {
            state.order.push_back(id);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state.lock().order.is_empty()
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.state.lock().size >= self.capacity / 2
    }

    /// How long the writer has been at one change.
    pub(super) fn busy_for(&self) -> Duration {
        self.state.lock().busy_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}
