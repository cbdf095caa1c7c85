//! The disk tier: one file for each entry, and for each slice of a large object. Any failure here is a miss.
//!
//! No worker thread waits for the disk. Changes go through a `queue` to the `writer`'s thread. A file is read on the worker
//! only if it is in the page cache, and otherwise on a blocking thread (`reader`).

mod config;
mod entry;
mod folder;
mod index;
mod queue;
mod reader;
pub(crate) mod record;
mod writer;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

pub(crate) use self::config::DiskConfig;
pub(crate) use self::entry::DiskEntry;
use self::folder::{FileId, Folder, id_of, subfolder_of};
use self::index::{Arrival, Index};
use self::queue::{Change, Queue};
use self::reader::{OpenFile, fingerprint};
use self::record::{Described, Value};
use super::entry::{Stored, VaryIndex};
use crate::app::http::Body;
use crate::app::http::slices::Slices;

/// The queue holds this plus a sixteenth of the memory tier's size, which is half of the budget for bodies.
const BASE_QUEUE: u64 = 8 << 20;
const MAX_READS: usize = 32;
/// A read that takes longer is a miss, and a write that does is reported.
const SLOW: Duration = Duration::from_secs(2);
/// The longest that a download slows down for one slice, to let the writer catch up.
const MAX_WAIT_FOR_QUEUE: Duration = Duration::from_millis(250);
/// How long a failure is reported. One that lasts is logged again after half of this.
const FAILURE_LASTS: Duration = Duration::from_secs(60);

pub(crate) struct DiskTier {
    config: DiskConfig,
    folder: Folder,
    index: Index,
    queue: Queue,
    reads: Arc<Semaphore>,
    /// How many subfolders the index has been loaded from.
    scanned: AtomicU32,
    is_shared: AtomicBool,
    evictions: AtomicU64,
    dropped: AtomicU64,
    errors: AtomicU64,
    failure: Mutex<Option<(Instant, String)>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct DiskStatus {
    pub bytes: u64,
    pub capacity: u64,
    pub files: u64,
    pub evictions: u64,
    /// Writes that were left out because the queue was full.
    pub dropped: u64,
    pub errors: u64,
    pub is_loading: bool,
    /// Another process is using the folder.
    pub is_shared: bool,
    /// What has gone wrong within the last minute.
    pub failure: Option<String>,
}

/// What a key has on disk.
pub(crate) enum Found {
    Entry(Box<DiskEntry>),
    VaryIndex(Arc<VaryIndex>),
}

/// No key of a URL starts with a line feed.
fn slice_key(slices: &Slices, index: u64) -> Vec<u8> {
    [b"\n:slice=".as_slice(), &slices.id.to_le_bytes(), &index.to_le_bytes()].concat()
}

impl DiskTier {
    /// Returns at once. The folder is prepared and read in the background.
    pub(crate) fn start(config: &DiskConfig, memory_size: u64) -> io::Result<Arc<Self>> {
        let (scanned, is_shared, evictions, dropped, errors, failure) = Default::default();
        let tier = Arc::new(Self {
            config: config.clone(),
            folder: Folder::new(config.path.clone()),
            index: Index::new(config.size.as_u64(), config.max_files as usize),
            queue: Queue::new((BASE_QUEUE + memory_size / 16) as usize),
            reads: Semaphore::new(MAX_READS).into(),
            scanned,
            is_shared,
            evictions,
            dropped,
            errors,
            failure,
        });
        writer::start(&tier).map(|()| tier)
    }

    pub(crate) async fn get(self: &Arc<Self>, key: &[u8]) -> Option<Found> {
        let id = id_of(key);
        let (stored, file) = match self.queue.get(id) {
            Some(change) => match change.value.clone().filter(|_| *change.key == *key)? {
                Value::Stored(stored) => (stored, None),
                Value::Slice(_) => return None,
            },
            None => {
                let (file, Described { stored, bodies }) = self.open(id, key, true).await?;
                (stored?, Some((file, bodies)))
            }
        };
        Some(match (stored, file) {
            (Stored::VaryIndex(index), _) => Found::VaryIndex(index),
            (Stored::Entry(entry), Some((file, bodies))) => Found::Entry(DiskEntry::new(entry, file, bodies).into()),
            (Stored::Entry(entry), None) => Found::Entry(Box::new(entry.into())),
        })
    }

    /// The bytes `part` of one slice, counted from its start.
    pub(crate) async fn get_slice(
        self: &Arc<Self>,
        slices: &Slices,
        index: u64,
        part: Range<u64>,
        counts_as_use: bool,
    ) -> Option<Body> {
        let key = slice_key(slices, index);
        let id = id_of(&key);
        if let Some(change) = self.queue.get(id) {
            let Some(Value::Slice(bytes)) = change.value.as_ref().filter(|_| *change.key == key) else { return None };
            return Some(bytes.slice(part.start as usize..part.end as usize).into());
        }
        let (file, described) = self.open(id, &key, counts_as_use).await?;
        let body = described.bodies.first().filter(|body| body.start + part.end <= body.end)?;
        Some(file.into_body(body.start + part.start..body.start + part.end))
    }

    async fn open(self: &Arc<Self>, id: FileId, key: &[u8], counts_as_use: bool) -> Option<(OpenFile, Described)> {
        let verified = self.index.get(id, counts_as_use).or_else(|| (!self.is_scanned(id)).then_some(0))?;
        let file = match OpenFile::from_page_cache(&self.folder, id, verified) {
            Some(file) => file,
            None => Box::pin(self.read(id, key)).await?,
        };
        let described = record::describe(&file.start, file.metadata.len(), key);
        if described.is_none() {
            self.discard(key);
        }
        Some((file, described?))
    }

    async fn read(self: &Arc<Self>, id: FileId, key: &[u8]) -> Option<OpenFile> {
        let reading = async {
            let (permit, tier) = (self.reads.clone().acquire_owned().await.ok()?, self.clone());
            spawn_blocking(move || (OpenFile::from_disk(&tier.folder, id), drop(permit)).0).await.ok()
        };
        let Ok(read) = timeout(SLOW, reading).await else {
            self.failed(format!("a read took more than {SLOW:?}"));
            return None;
        };
        match read? {
            Ok(file) => {
                self.index.insert(id, file.metadata.len(), fingerprint(&file.metadata), Arrival::Found);
                return Some(file);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => self.index.remove(id),
            // It is damaged, or of another version. The next fetch replaces it.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
                self.errors.fetch_add(1, Relaxed);
                self.discard(key);
            }
            Err(error) => self.failed(format!("a file cannot be read: {error}")),
        }
        None
    }

    fn is_scanned(&self, id: FileId) -> bool {
        u32::from(subfolder_of(id)) < self.scanned.load(Acquire)
    }

    /// Without looking at the disk. While the index loads, it may wrongly be true.
    pub(crate) fn has(&self, key: &[u8]) -> bool {
        let id = id_of(key);
        let is_indexed = || self.index.get(id, false).is_some() || !self.is_scanned(id);
        self.queue.get(id).map_or_else(is_indexed, |change| change.value.is_some())
    }

    pub(crate) fn has_slice(&self, slices: &Slices, index: u64) -> bool {
        self.has(&slice_key(slices, index))
    }

    /// Records a hit in memory, so that the file of a popular entry is not evicted for being unused.
    pub(crate) fn touch(&self, key: &[u8]) {
        self.index.get(id_of(key), true);
    }

    pub(crate) fn put(&self, key: &[u8], stored: &Stored) {
        self.change(key, Some(Value::Stored(stored.clone())));
    }

    /// An origin is often faster than a disk, so this waits a little for room in the queue.
    pub(crate) async fn put_slice(&self, slices: &Slices, index: u64, bytes: Bytes) {
        let began = Instant::now();
        while self.queue.is_half_full() && began.elapsed() < MAX_WAIT_FOR_QUEUE && self.queue.busy_for() < SLOW {
            sleep(Duration::from_millis(1)).await;
        }
        self.change(&slice_key(slices, index), Some(Value::Slice(bytes)));
    }

    pub(crate) fn remove(&self, key: &[u8]) {
        if self.has(key) {
            self.change(key, None);
        }
    }

    /// Deletes a file that is of no use, unless a new one is on its way.
    pub(crate) fn discard(&self, key: &[u8]) {
        let id = id_of(key);
        if self.queue.get(id).is_none() {
            self.queue.push(id, Change { key: Box::default(), value: None });
        }
    }

    fn change(&self, key: &[u8], value: Option<Value>) {
        if !self.queue.push(id_of(key), Change { key: key.into(), value }) {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Returns once all that is queued has been written.
    pub(crate) async fn flush(&self) {
        while !self.queue.is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
    }

    fn failed(&self, cause: String) {
        self.errors.fetch_add(1, Relaxed);
        let mut failure = self.failure.lock();
        if failure.as_ref().is_none_or(|(at, _)| at.elapsed() > FAILURE_LASTS / 2) {
            tracing::warn!(path = ?self.config.path, "the disk tier is failing, which costs only hits: {cause}");
            *failure = Some((Instant::now(), cause));
        }
    }

    pub(crate) fn status(&self) -> DiskStatus {
        let (bytes, files) = self.index.totals();
        let failure = self.failure.lock().clone().filter(|(at, _)| at.elapsed() < FAILURE_LASTS);
        let stall = || (self.queue.busy_for() > SLOW).then(|| format!("a write is taking more than {SLOW:?}"));
        DiskStatus {
            bytes,
            capacity: self.config.size.as_u64(),
            files,
            evictions: self.evictions.load(Relaxed),
            dropped: self.dropped.load(Relaxed),
            errors: self.errors.load(Relaxed),
            is_loading: !self.is_scanned(FileId::MAX),
            is_shared: self.is_shared.load(Relaxed),
            failure: failure.map(|(_, cause)| cause).or_else(stall),
        }
    }
}
