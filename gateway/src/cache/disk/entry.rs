//! An entry that was found on disk. It can answer a request straight from its file, or be loaded into memory.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::reader::OpenFile;
use crate::app::cache::entry::Entry;
use crate::app::http::{BodyBuffer, Budget, Request, Response, Source};

pub(crate) struct DiskEntry {
    /// While `file` is there, its bodies are empty.
    pub entry: Arc<Entry>,
    /// With the place of each of the entry's bodies.
    file: Option<(OpenFile, Vec<Range<u64>>)>,
}

impl From<Arc<Entry>> for DiskEntry {
    fn from(entry: Arc<Entry>) -> Self {
        Self { entry, file: None }
    }
}

impl DiskEntry {
    pub(super) fn new(entry: Arc<Entry>, file: OpenFile, bodies: Vec<Range<u64>>) -> Self {
        match bodies.iter().map(|body| file.in_memory(body)).collect::<Option<Vec<_>>>() {
            Some(bodies) => Arc::new(entry.with_bodies(bodies)).into(),
            None => Self { entry, file: Some((file, bodies)) },
        }
    }

    /// The length of its bodies.
    pub(crate) fn size(&self) -> u64 {
        let in_file = self.file.iter().flat_map(|(_, bodies)| bodies).map(|body| body.end - body.start);
        in_file.sum::<u64>() + self.entry.content.responses().map(|it| it.body.len() as u64).sum::<u64>()
    }

    /// Not for an ESI template, whose body has to be in memory.
    pub(crate) fn hit(self, request: &Request<'_>, now: Instant) -> Response {
        let mut response = self.entry.hit(request, Source::Disk, now);
        let wanted = response.wanted_bytes(request.method);
        if let Some((file, bodies)) = self.file.filter(|_| !wanted.is_empty()) {
            let mut places = self.entry.content.responses().zip(bodies);
            let start = places.find(|(it, _)| Arc::ptr_eq(it, &response.prepared)).map_or(0, |(_, body)| body.start);
            response.stream = Some(Box::new(file.into_body(start + wanted.start..start + wanted.end)));
        }
        response
    }

    /// The error gives the entry back if the budget has no room for it, and is `None` if its file cannot be read.
    pub(crate) async fn load(self, budget: &Arc<Budget>) -> Result<Arc<Entry>, Option<Self>> {
        let Some((_, bodies)) = &self.file else { return Ok(self.entry) };
        let lengths = Vec::from_iter(bodies.iter().map(|body| (body.end - body.start) as usize));
        let buffers = lengths.iter().map(|&length| BodyBuffer::new(budget, Some(length as u64), length));
        let Ok(buffers) = buffers.collect::<Result<Vec<_>, _>>() else { return Err(Some(self)) };
        let (file, bodies) = self.file.ok_or(None)?;
        let mut all = file.into_body(bodies[0].start..bodies[bodies.len() - 1].end);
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
