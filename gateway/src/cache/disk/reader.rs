//! Opens a file of the tier, and makes sure that it is as it was written.
//!
//! A file's checksum is verified whenever it comes from the disk. While it stays in the page cache, it is enough that its
//! fingerprint is the same, because any write or replacement changes that.

use std::fs::{File, Metadata};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::quality::FixedState;

use super::folder::{FileId, Folder};
use super::record::{self, CHECKED_FROM};
use crate::app::http::{Body, FileBody, page_cache};

/// A file of up to this size is read whole.
const SMALL_FILE: u64 = 16 * 1024;
/// Of a larger one, this much is read first. It is enough for most descriptions.
const FIRST_READ: u64 = 2048;

pub(super) struct OpenFile {
    file: Arc<File>,
    pub metadata: Metadata,
    pub fingerprint: u32,
    /// At least the header and the description.
    pub start: Bytes,
}

/// Never zero.
pub(super) fn fingerprint(it: &Metadata) -> u32 {
    (FixedState::default().hash_one((it.ino(), it.len(), it.ctime(), it.ctime_nsec())) as u32).max(1)
}

fn read_start(size: u64, read: impl Fn(&mut [u8], u64) -> io::Result<()>) -> io::Result<(Bytes, blake3::Hash)> {
    let mut start = vec![0; if size <= SMALL_FILE { size } else { FIRST_READ } as usize];
    read(&mut start, 0)?;
    let (checksum, needed) = record::parse_header(&start).ok_or(ErrorKind::InvalidData)?;
    let had = start.len();
    if needed > had {
        start.resize(needed, 0);
        read(&mut start[had..], had as u64)?;
    }
    Ok((start.into(), checksum))
}

/// `None` if some of `range` has left the page cache. False if the kernel cannot say, but has its first byte.
fn still_cached(file: &File, range: &Range<u64>) -> Option<bool> {
    match page_cache::holds(file, range) {
        Ok(holds) => holds.then_some(true),
        Err(_) => page_cache::read_at(file, &mut [0], range.start).ok().map(|_| false),
    }
}

impl OpenFile {
    fn new(file: File, metadata: Metadata, start: Bytes) -> Self {
        Self { file: file.into(), fingerprint: fingerprint(&metadata), metadata, start }
    }

    /// Never waits. `None` if the file lacks the fingerprint `verified`, or has left the page cache. The flag is false if
    /// the kernel cannot say whether it has.
    pub(super) fn from_page_cache(folder: &Folder, id: FileId, verified: u32) -> Option<(Self, bool)> {
        let file = page_cache::open(&folder.path_of(id)).ok()?;
        let metadata = file.metadata().ok().filter(|metadata| fingerprint(metadata) == verified)?;
        let size = metadata.len();
        let is_cached = size > SMALL_FILE && still_cached(&file, &(0..size))?;
        let read = |buffer: &mut [u8], offset| match page_cache::read_at(&file, buffer, offset)? {
            count if count == buffer.len() => Ok(()),
            _ => Err(ErrorKind::WouldBlock.into()),
        };
        let (start, _) = read_start(size, read).ok()?;
        Some((Self::new(file, metadata, start), is_cached))
    }

    /// Blocks. It reads the whole file, which also brings that into the page cache.
    pub(super) fn from_disk(folder: &Folder, id: FileId) -> io::Result<Self> {
        let file = folder.open(id)?;
        let metadata =
            Some(file.metadata()?).filter(|it| it.is_file() && folder.owns(it)).ok_or(ErrorKind::InvalidData)?;
        let (start, checksum) = read_start(metadata.len(), |buffer, offset| file.read_exact_at(buffer, offset))?;
        let (mut hasher, mut rest) = (blake3::Hasher::new(), &file);
        io::Seek::seek(&mut rest, io::SeekFrom::Start(start.len() as u64))?;
        if hasher.update(&start[CHECKED_FROM..]).update_reader(rest)?.finalize() != checksum {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok(Self::new(file, metadata, start))
    }

    /// False also after it was deleted or replaced.
    pub(super) fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|now| now.nlink() > 0 && fingerprint(&now) == self.fingerprint)
    }

    /// The checks of [`from_page_cache`](Self::from_page_cache), for `range` or all of a file that was opened earlier.
    pub(super) fn recheck(&self, range: Option<Range<u64>>) -> Option<bool> {
        let range = range.unwrap_or(0..self.metadata.len());
        let is_in_memory = range.end <= self.start.len() as u64;
        self.is_unchanged().then(|| if is_in_memory { Some(true) } else { still_cached(&self.file, &range) })?
    }

    /// These bytes of the file, if they have been read already.
    pub(super) fn in_memory(&self, range: &Range<u64>) -> Option<Bytes> {
        (range.end <= self.start.len() as u64).then(|| self.start.slice(range.start as usize..range.end as usize))
    }

    pub(super) fn body(&self, range: Range<u64>, is_cached: bool) -> Body {
        match self.in_memory(&range) {
            Some(bytes) => bytes.into(),
            None => FileBody::new(self.file.clone(), range).verified(&self.metadata, is_cached).into(),
        }
    }
}
