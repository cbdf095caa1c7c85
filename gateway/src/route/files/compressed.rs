//! Static files in the codings that clients have asked for, so that each is compressed once.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use bytes::Bytes;
use moka::future::Cache;

use super::FilePart;
use crate::app::http::Budget;
use crate::app::http::compress::{self, Coding};

/// The capacity is this plus a sixteenth of the memory tier's.
const BASE_CAPACITY: u64 = 8 << 20;
/// A larger file is compressed as it is sent.
const MAX_FILE_SIZE: u64 = 32 << 20;
/// The estimated memory that moka takes for an entry.
const OVERHEAD: usize = 400;

/// The device, inode, size and time of last change, which any write or replacement alters, and the coding.
type Key = (u64, u64, u64, i64, i64, u8);

pub(crate) struct CompressedFiles(Cache<Key, Bytes>);

impl CompressedFiles {
    pub(crate) fn new(memory_size: u64) -> Self {
        let builder = Cache::builder().max_capacity(BASE_CAPACITY + memory_size / 16);
        Self(builder.weigher(|_, body: &Bytes| (body.len() + OVERHEAD) as u32).build())
    }

    /// The whole file in `coding`. `None` if it is too large, or cannot be read now.
    pub(crate) async fn get(&self, part: &FilePart, coding: Coding, budget: &Arc<Budget>) -> Option<Bytes> {
        let it = Some(&part.metadata).filter(|metadata| metadata.len() <= MAX_FILE_SIZE)?;
        let compress = async {
            let (file, size) = (part.file.try_clone().ok()?, it.len() as usize);
            let reservation = budget.reserve(size)?;
            let body = compress::on_blocking_thread(move || {
                let (mut plain, _reservation) = (vec![0; size], reservation);
                file.read_exact_at(&mut plain, 0).ok()?;
                coding.compress(&plain)
            });
            body.await
        };
        let key = (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec(), coding as u8);
        self.0.optionally_get_with(key, compress).await
    }
}
