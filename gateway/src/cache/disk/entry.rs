//! An entry that was found on disk. It can answer a request straight from its file, or be loaded into memory.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::open_files::KeptFile;
use crate::app::cache::entry::Entry;
use crate::app::http::{BodyBuffer, Budget, Request, Response, Source};

pub(crate) struct DiskEntry {
    /// While `file` is there, its bodies are empty.
    pub entry: Arc<Entry>,
    file: Option<Arc<KeptFile>>,
    /// Whether the file was in the page cache when it was found.
    is_cached: bool,
}

impl From<Arc<Entry>> for DiskEntry {
    fn from(entry: Arc<Entry>) -> Self {
        Self { entry, file: None, is_cached: false }
    }
}

impl DiskEntry {
    pub(super) fn new(entry: Arc<Entry>, kept: Arc<KeptFile>, is_cached: bool) -> Self {
        let bodies = &kept.described.bodies;
        if bodies.iter().all(|body| body.is_empty()) {
            return entry.into();
        }
        match bodies.iter().map(|body| kept.file.in_memory(body)).collect::<Option<Vec<_>>>() {
            Some(bodies) => Arc::new(entry.with_bodies(bodies)).into(),
            None => Self { entry, file: Some(kept), is_cached },
        }
    }

    /// The length of its bodies.
    pub(crate) fn size(&self) -> u64 {
        let in_file = self.file.iter().flat_map(|kept| &kept.described.bodies).map(|body| body.end - body.start);
        in_file.sum::<u64>() + self.entry.content.responses().map(|it| it.body.len() as u64).sum::<u64>()
    }

    /// Not for an ESI template, whose body has to be in memory.
    pub(crate) fn hit(self, request: &Request<'_>, now: Instant) -> Response {
        let mut response = self.entry.hit(request, Source::Disk, now);
        let wanted = response.wanted_bytes(request.method);
        if let Some(kept) = self.file.filter(|_| !wanted.is_empty()) {
            let mut places = self.entry.content.responses().zip(&kept.described.bodies);
            let start = places.find(|(it, _)| Arc::ptr_eq(it, &response.prepared)).map_or(0, |(_, body)| body.start);
            response.stream = Some(Box::new(kept.file.body(start + wanted.start..start + wanted.end, self.is_cached)));
        }
        response
    }

    /// The error gives the entry back if the budget has no room for it, and is `None` if its file cannot be read.
    pub(crate) async fn load(self, budget: &Arc<Budget>) -> Result<Arc<Entry>, Option<Self>> {
        let Some(kept) = self.file.clone() else { return Ok(self.entry) };
        let bodies = &kept.described.bodies;
        let lengths = Vec::from_iter(bodies.iter().map(|body| (body.end - body.start) as usize));
        let buffers = lengths.iter().map(|&length| BodyBuffer::new(budget, Some(length as u64), length));
        let Ok(buffers) = buffers.collect::<Result<Vec<_>, _>>() else { return Err(Some(self)) };
        let mut all = kept.file.body(bodies[0].start..bodies[bodies.len() - 1].end, self.is_cached);
        // If the file is deleted meanwhile, the body must be the one to close it, which it does off the worker.
        drop((kept, self.file));
        let (mut loaded, mut piece) = (Vec::new(), Bytes::new());
        for (mut buffer, length) in buffers.into_iter().zip(lengths) {
            while buffer.as_slice().len() < length {
                if piece.is_empty() {
                    piece = all.next_data().await.ok().flatten().ok_or(None)?;
                }
                buffer.extend(&piece.split_to(piece.len().min(length - buffer.as_slice().len()))).map_err(|_| None)?;
            }
            loaded.push(buffer.freeze());
        }
        Ok(self.entry.with_bodies(loaded).into())
    }
}
