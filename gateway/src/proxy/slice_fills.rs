//! The slices that are being fetched on this node. Any number of clients read each as it arrives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::shared_body::{SharedBody, Writer};
use crate::app::cache::Cache;
use crate::app::http::slices::Slices;
use crate::app::http::{Body, BodyBuffer};
use crate::app::upstream::UpstreamError;

/// An object's id, and the slice's index.
type SliceId = (u128, u64);

/// Why a slice could not be had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SliceError {
    /// The origin has another version now. The entry has been removed.
    Changed,
    /// The request has to go to the origin as it came.
    Refused,
    Origin(UpstreamError),
}

/// The slices that are being fetched. Each reserves its size in the memory budget for bodies, which bounds their number.
#[derive(Default)]
pub(crate) struct SliceFills {
    running: Mutex<HashMap<SliceId, Arc<Slot>>>,
    fetches: AtomicU64,
}

pub(super) struct Slot {
    body: Arc<SharedBody>,
    /// Set once the origin's head has been checked.
    verdict: watch::Sender<Option<Result<(), SliceError>>>,
    is_read: Notify,
    /// The origin's response goes on after this slice.
    is_in_run: AtomicBool,
}

/// The duty to fetch one slice. If it is dropped unfinished, the readers see a failure.
pub(super) struct SliceFill {
    pub index: u64,
    pub writer: Writer,
    registration: Registration,
}

struct Registration {
    fills: Arc<SliceFills>,
    id: SliceId,
    slot: Arc<Slot>,
}

pub(super) enum Claim {
    Granted(Box<SliceFill>),
    Running(Arc<Slot>),
    /// It has reached the disk tier meanwhile.
    Stored,
    NoRoom,
}

pub(super) fn new_buffer(tiers: &Cache, slices: &Slices, index: u64) -> Option<BodyBuffer> {
    let range = slices.range(index);
    BodyBuffer::new(tiers.budget(), Some(range.end - range.start), (range.end - range.start) as usize).ok()
}

impl SliceFills {
    /// With `despite_disk`, a copy on disk does not count, because it has turned out unreadable.
    pub(super) fn claim(self: &Arc<Self>, tiers: &Cache, slices: &Slices, index: u64, despite_disk: bool) -> Claim {
        let (id, mut fills) = ((slices.id, index), self.running.lock());
        if let Some(slot) = fills.get(&id) {
            return Claim::Running(slot.clone());
        }
        // A fill stores its slice before it leaves this table, so the slice cannot be missed in both.
        if !despite_disk && tiers.disk().is_some_and(|disk| disk.has_slice(slices, index)) {
            return Claim::Stored;
        }
        let Some(buffer) = new_buffer(tiers, slices, index) else { return Claim::NoRoom };
        let writer = Writer::new(buffer);
        let slot = Arc::new(Slot {
            body: writer.body.clone(),
            verdict: watch::Sender::new(None),
            is_read: Notify::new(),
            is_in_run: false.into(),
        });
        fills.insert(id, slot.clone());
        Claim::Granted(Box::new(SliceFill {
            index,
            writer,
            registration: Registration { fills: self.clone(), id, slot },
        }))
    }

    pub(super) fn count_fetch(&self) {
        self.fetches.fetch_add(1, Relaxed);
    }

    /// The requests that were sent for missing slices.
    pub(crate) fn fetches(&self) -> u64 {
        self.fetches.load(Relaxed)
    }
}

impl Slot {
    pub(super) fn is_in_run(&self) -> bool {
        self.is_in_run.load(Relaxed)
    }

    /// The slice from its first byte.
    pub(super) async fn read(&self) -> Result<Body, SliceError> {
        let (body, broken) = (self.body.reader(), SliceError::Origin(UpstreamError::Broken));
        self.is_read.notify_one();
        let verdict = self.verdict.subscribe().wait_for(Option::is_some).await.ok().and_then(|verdict| *verdict);
        verdict.unwrap_or(Err(broken)).and_then(|()| body.ok_or(broken))
    }
}

impl SliceFill {
    pub(super) fn slot(&self) -> Arc<Slot> {
        self.registration.slot.clone()
    }

    /// Lets the readers go on. `is_in_run` says that the same response has the next slice too.
    pub(super) fn begin(&self, is_in_run: bool) {
        self.registration.slot.is_in_run.store(is_in_run, Relaxed);
        self.registration.slot.verdict.send_replace(Some(Ok(())));
    }

    pub(super) fn fail(self, error: SliceError) {
        self.registration.slot.verdict.send_replace(Some(Err(error)));
    }

    /// Returns once it has had a reader.
    pub(super) async fn first_reader(&self) {
        self.registration.slot.is_read.notified().await;
    }

    pub(super) fn end(self) {
        self.writer.end(None);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.fills.running.lock().remove(&self.id);
        self.slot.verdict.send_modify(|verdict| {
            verdict.get_or_insert(Err(SliceError::Origin(UpstreamError::Broken)));
        });
    }
}
