//! A range of an open file as a body. It never makes a worker thread wait for the disk.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;
use tokio::task::{JoinHandle, spawn_blocking};

use super::body::{Body, BodyError, BodySource, FileSpan, Frame, NextFrame};
use super::page_cache;

/// The most that is read into memory at once.
const MAX_FRAME: u64 = 64 * 1024;
/// The most that is offered to `sendfile` at once.
const MAX_SPAN: u64 = 1 << 20;

pub(crate) struct FileBody {
    /// `None` only while it is being dropped.
    file: Option<Arc<File>>,
    /// What is left to send.
    range: Range<u64>,
    /// If the file no longer has this size and time of modification, the body fails.
    version: Option<Version>,
    /// Whether the range was in the page cache when the file was opened. It counts only until the first bytes are taken.
    was_cached: bool,
    has_begun: bool,
    /// It has been resumed, so time may have passed.
    has_lasted: bool,
    reading: Option<JoinHandle<io::Result<Vec<u8>>>>,
}

type Version = (u64, i64, i64);

fn version(metadata: &Metadata) -> Version {
    (metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

impl FileBody {
    pub(crate) fn new(file: impl Into<Arc<File>>, range: Range<u64>) -> Self {
        let (version, was_cached, has_begun, has_lasted, reading) = Default::default();
        Self { file: Some(file.into()), range, version, was_cached, has_begun, has_lasted, reading }
    }

    /// For a file whose content has just been verified, when it had this `metadata`.
    pub(crate) fn verified(mut self, metadata: &Metadata, was_cached: bool) -> Self {
        (self.version, self.was_cached) = (Some(version(metadata)), was_cached);
        self
    }

    fn file(&mut self) -> Result<Arc<File>, BodyError> {
        let file = self.file.clone().ok_or(BodyError::Broken)?;
        self.has_lasted |= self.has_begun;
        match self.version.filter(|_| self.has_begun) {
            Some(then) if file.metadata().map(|now| version(&now)).ok() != Some(then) => Err(BodyError::Broken),
            _ => Ok(file),
        }
    }
}

impl From<FileBody> for Body {
    fn from(body: FileBody) -> Self {
        Self::new(Box::new(body))
    }
}

impl BodySource for FileBody {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let data = loop {
            if let Some(reading) = &mut self.reading {
                let read = ready!(Pin::new(reading).poll(cx));
                self.reading = None;
                // Among the causes: the file was truncated after its length had been sent.
                break read.ok().and_then(Result::ok).ok_or(BodyError::Broken)?;
            }
            if self.range.is_empty() {
                return Poll::Ready(Ok(None));
            }
            let (file, offset) = (self.file()?, self.range.start);
            let mut data = vec![0; MAX_FRAME.min(self.range.end - offset) as usize];
            if let Ok(count @ 1..) = page_cache::read_at(&file, &mut data, offset) {
                data.truncate(count);
                break data;
            }
            self.reading = Some(spawn_blocking(move || file.read_exact_at(&mut data, offset).map(|()| data)));
        };
        self.skip(data.len() as u64);
        Poll::Ready(Ok(Some(Frame::Data(data.into()))))
    }

    fn file_span(&mut self, _: &mut Context<'_>) -> Option<FileSpan> {
        let range = self.range.start..self.range.end.min(self.range.start + MAX_SPAN);
        let file = (self.reading.is_none() && !range.is_empty()).then(|| self.file().ok())??;
        let is_cached = !self.has_begun && self.was_cached || page_cache::holds(&file, &range).unwrap_or(false);
        // From here on the span may wait for the socket, so the next one is checked afresh.
        self.has_begun = true;
        is_cached.then_some(FileSpan { file, range })
    }

    fn skip(&mut self, count: u64) {
        self.range.start += count;
        self.has_begun = true;
    }
}

impl Drop for FileBody {
    /// The file may have been deleted meanwhile, and closing it then frees its blocks on the disk.
    fn drop(&mut self) {
        if let Some(file) = self.file.take().filter(|_| self.has_lasted).and_then(Arc::into_inner)
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(file));
        }
    }
}
