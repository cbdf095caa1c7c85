//! The disk tier: one file for each entry, and for each slice of a large object. Any failure here is a miss.
//!
//! No worker thread waits for the disk. Changes go through a `queue` to the `writer`'s thread. A file is read on the worker
//! only if it is in the page cache, and otherwise on a blocking thread (`reader`).

mod config;
mod entry;
mod folder;
mod index;
mod open_files;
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
use self::open_files::{KeptFile, OpenFiles};
use self::queue::{Change, Queue};
use self::reader::OpenFile;
use self::record::Value;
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
    open_files: OpenFiles,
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
            open_files: OpenFiles::new(),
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
                let (kept, is_cached) = self.open(id, key, true, None).await?;
                (kept.described.stored.clone()?, Some((kept, is_cached)))
            }
        };
        Some(match (stored, file) {
            (Stored::VaryIndex(index), _) => Found::VaryIndex(index),
            (Stored::Entry(entry), Some((kept, is_cached))) => {
                Found::Entry(DiskEntry::new(entry, kept, is_cached).into())
            }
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
        let (kept, is_cached) = self.open(id, &key, counts_as_use, Some(&part)).await?;
        Some(kept.file.body(kept.described.place_of(&part)?, is_cached))
    }

    /// Also returns whether `part` of the first body, or else the whole file, is known to be in the page cache.
    async fn open(
        self: &Arc<Self>,
        id: FileId,
        key: &[u8],
        counts_as_use: bool,
        part: Option<&Range<u64>>,
    ) -> Option<(Arc<KeptFile>, bool)> {
        let verified = self.index.get(id, counts_as_use).or_else(|| (!self.is_scanned(id)).then_some(0))?;
        if let Some(kept) = self.open_files.get(id, key)
            && kept.file.fingerprint == verified
            && !kept.described.has_expired()
            && let Some(is_cached) = kept.file.recheck(part.and_then(|part| kept.described.place_of(part)))
        {
            return Some((kept, is_cached));
        }
        let (file, is_cached) = match OpenFile::from_page_cache(&self.folder, id, verified) {
            Some(found) => found,
            None => (Box::pin(self.read(id, key)).await?, false),
        };
        let Some(described) = record::describe(&file.start, file.metadata.len(), key) else {
            self.discard(key);
            return None;
        };
        Some((self.open_files.offer(id, key, file, described), is_cached))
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
                self.index.insert(id, file.metadata.len(), file.fingerprint, Arrival::Found);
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

    /// Without looking at the disk. While the index loads, it may wrongly be false.
    pub(crate) fn has(&self, key: &[u8]) -> bool {
        let id = id_of(key);
        self.queue.get(id).map_or_else(|| self.index.get(id, false).is_some(), |change| change.value.is_some())
    }

    pub(crate) fn is_loading(&self) -> bool {
        !self.is_scanned(FileId::MAX)
    }

    /// Whether a slice that is fetched ahead is likely to be new, and to be there when it is wanted.
    pub(crate) fn is_taking_slices(&self) -> bool {
        !self.is_loading() && !self.queue.is_half_full() && self.recent_failure().is_none()
    }

    fn recent_failure(&self) -> Option<String> {
        self.failure.lock().as_ref().filter(|(at, _)| at.elapsed() < FAILURE_LASTS).map(|(_, cause)| cause.clone())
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
        if self.has(key) || self.is_loading() {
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
            // An older version must not be found in its place.
            if (self.has(key) || self.is_loading())
                && !self.queue.push(id_of(key), Change { key: key.into(), value: None })
            {
                self.index.remove(id_of(key));
            }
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

    /// Blocks.
    fn delete(&self, id: FileId) {
        self.folder.delete(id);
        self.open_files.close(id);
    }

    pub(crate) fn status(&self) -> DiskStatus {
        let (bytes, files) = self.index.totals();
        let stall = || (self.queue.busy_for() > SLOW).then(|| format!("a write is taking more than {SLOW:?}"));
        DiskStatus {
            bytes,
            capacity: self.config.size.as_u64(),
            files,
            evictions: self.evictions.load(Relaxed),
            dropped: self.dropped.load(Relaxed),
            errors: self.errors.load(Relaxed),
            is_loading: self.is_loading(),
            is_shared: self.is_shared.load(Relaxed),
            failure: self.recent_failure().or_else(stall),
        }
    }
}
