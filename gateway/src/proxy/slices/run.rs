//! Cuts one response of the origin into slices.
//!
//! A response with many slices is read one slice ahead of its fastest client, and dropped when no client follows.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::sleep;

use crate::app::http::Body;
use crate::app::http::slices::{ContentRange, SLICE_SIZE, Slices};
use crate::app::proxy::read_through::ReadThroughCache;
use crate::app::proxy::shared_body::Writer;
use crate::app::proxy::slice_fills::{self, Claim, SliceFill};

/// How long the response is kept open for a client to reach its latest slice. A slower one gets the rest by ranges.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same for an origin that ignores `Range`, and so would have to send everything again from the start.
const PATIENCE_WITHOUT_RANGES: Duration = Duration::from_secs(60);

pub(crate) struct Run {
    cache: Arc<ReadThroughCache>,
    slices: Arc<Slices>,
    body: Body,
    /// What has been read of the next slice.
    rest: Bytes,
    /// The slices that the response has yet to give.
    next: u64,
    end: u64,
    ignores_range: bool,
}

impl Run {
    /// `content` has to begin where a slice does.
    pub(crate) fn new(
        cache: Arc<ReadThroughCache>,
        slices: Arc<Slices>,
        body: Body,
        content: ContentRange,
        ignores_range: bool,
    ) -> Self {
        let ContentRange { bytes, length } = content;
        let end = if bytes.end == length { slices.count() } else { bytes.end / SLICE_SIZE };
        Self { cache, slices, body, rest: Bytes::new(), next: bytes.start / SLICE_SIZE, end, ignores_range }
    }

    /// For the response that brought the object's entry. Its client wants the slice `index` first.
    pub(crate) fn start(self, index: u64) {
        let index = if (self.next..self.end).contains(&index) { index } else { self.next };
        if let Claim::Granted(fill) = self.cache.slice_fills.claim(&self.cache.tiers, &self.slices, index, false) {
            fill.begin(index + 1 < self.end);
            tokio::spawn(self.fill(fill));
        }
    }

    pub(super) async fn fill(mut self, mut fill: Box<SliceFill>) {
        loop {
            fill.begin(fill.index + 1 < self.end);
            while self.next < fill.index {
                let Some(()) = self.pass().await else { return };
            }
            let Some(()) = self.read(Some(&fill.writer)).await else { return };
            if self.next == self.end {
                fill.end();
                return self.body.discard().await;
            }
            // Claimed before this slice ends, so that its readers find the next one under way.
            let next = self.claim_next(&fill).await;
            fill.end();
            let Some(next) = next else { return };
            fill = next;
        }
    }

    async fn claim_next(&mut self, current: &SliceFill) -> Option<Box<SliceFill>> {
        let patience = if self.ignores_range { PATIENCE_WITHOUT_RANGES } else { PATIENCE };
        loop {
            tokio::select! {
                biased;
                () = current.first_reader() => break,
                _ = poll_fn(|cx| self.body.poll_blocked(cx)) => return None,
                // A download that has only paused keeps its response, because its URL may work only once.
                () = sleep(patience) => (Arc::strong_count(&self.slices.downloads) > 1).then_some(())?,
            }
        }
        // Slices that are there already are worth reading past only if the origin cannot skip them.
        let candidates = self.next..if self.ignores_range { self.end } else { self.next + 1 };
        let mut claims =
            candidates.map(|index| self.cache.slice_fills.claim(&self.cache.tiers, &self.slices, index, false));
        match claims.find(|claim| !matches!(claim, Claim::Stored))? {
            Claim::Granted(fill) => Some(fill).inspect(|fill| fill.begin(fill.index + 1 < self.end)),
            _ => None,
        }
    }

    /// Reads a slice that comes before the wanted one, and stores it if it is missing.
    async fn pass(&mut self) -> Option<()> {
        let is_missing = !self.cache.tiers.disk()?.has_slice(&self.slices, self.next);
        let buffer = is_missing.then(|| slice_fills::new_buffer(&self.cache.tiers, &self.slices, self.next)).flatten();
        self.read(buffer.map(Writer::new).as_ref()).await
    }

    /// Reads the next slice into `writer`, and stores it. `None` if the response breaks.
    async fn read(&mut self, writer: Option<&Writer>) -> Option<()> {
        let range = self.slices.range(self.next);
        let mut left = (range.end - range.start) as usize;
        while left > 0 {
            if self.rest.is_empty() {
                self.rest = self.body.next_data().await.ok()??;
            }
            let piece = self.rest.split_to(left.min(self.rest.len()));
            left -= piece.len();
            writer.map_or(Ok(()), |writer| writer.append(&piece, Some(range.end - range.start))).ok()?;
        }
        if let Some(writer) = writer {
            self.cache.tiers.disk()?.put_slice(&self.slices, self.next, writer.freeze()).await;
        }
        self.next += 1;
        Some(())
    }
}
