//! Keeps the files that are in use open, with their descriptions decoded, like nginx's `open_file_cache`.
//!
//! Workers only add files. The writer's thread removes them, because closing a deleted file waits for the disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::RwLock;

use super::folder::FileId;
use super::reader::OpenFile;
use super::record::Described;

const MAX_FILES: u64 = 2048;
/// A file is not kept if more of it than this is in memory.
const MAX_KEPT_BYTES: usize = 2048;
/// A file is closed after this many sweeps without a use.
const MAX_IDLE_SWEEPS: u8 = 10;

pub(super) struct OpenFiles {
    files: RwLock<HashMap<FileId, Arc<KeptFile>>>,
    capacity: usize,
}

pub(super) struct KeptFile {
    pub file: OpenFile,
    pub described: Described,
    key: Box<[u8]>,
    idle_sweeps: AtomicU8,
}

impl OpenFiles {
    /// They take at most an eighth of the process's file descriptors, which leaves the rest for connections.
    pub(super) fn new() -> Self {
        let limit = rlimit::Resource::NOFILE.get_soft().unwrap_or_default();
        Self { files: RwLock::default(), capacity: MAX_FILES.min(limit / 8) as usize }
    }

    /// The file may have changed since it was opened.
    pub(super) fn get(&self, id: FileId, key: &[u8]) -> Option<Arc<KeptFile>> {
        let kept = self.files.read().get(&id).filter(|kept| *kept.key == *key)?.clone();
        kept.idle_sweeps.store(0, Relaxed);
        Some(kept)
    }

    /// Keeps the file if there is room.
    pub(super) fn offer(&self, id: FileId, key: &[u8], file: OpenFile, described: Described) -> Arc<KeptFile> {
        let kept = Arc::new(KeptFile { file, described, key: key.into(), idle_sweeps: AtomicU8::new(0) });
        if kept.file.start.len() <= MAX_KEPT_BYTES && self.files.read().len() < self.capacity {
            let mut files = self.files.write();
            if files.len() < self.capacity {
                files.entry(id).or_insert_with(|| kept.clone());
            }
        }
        kept
    }

    /// Blocks.
    pub(super) fn close(&self, id: FileId) {
        let removed = self.files.write().remove(&id);
        drop(removed);
    }

    /// Blocks. Closes the files that are idle, and those that have been changed or deleted.
    pub(super) fn sweep(&self) {
        let files = Vec::from_iter(self.files.read().iter().map(|(id, kept)| (*id, kept.clone())));
        for (id, kept) in files {
            if kept.idle_sweeps.fetch_add(1, Relaxed) >= MAX_IDLE_SWEEPS || !kept.file.is_unchanged() {
                self.close(id);
            }
        }
    }
}
