//! Finds or fetches the slices of one object for one client.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::run::Run;
use crate::app::cache::{DiskTier, ResponseCacheControl};
use crate::app::http::slices::{self, ContentRange, SLICE_SIZE, Slices};
use crate::app::http::{Body, OwnedRequest, RangeBody, Source};
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::origin::{self, Purpose, RequestContext};
use crate::app::proxy::read_through::ReadThroughCache;
use crate::app::proxy::slice_fills::{Claim, SliceError, SliceFill};
use crate::app::route::{Route, RoutedRequest};
use crate::app::upstream::UpstreamError;

/// How often a client tries for one slice. A shared fetch may fail only because of its leader's request headers.
const MAX_TRIES: usize = 3;

/// It owns a copy of the client's request, because a fetch goes on for others after that client has left.
pub(super) struct Object {
    cache: Arc<ReadThroughCache>,
    disk: Arc<DiskTier>,
    slices: Arc<Slices>,
    route: Arc<Route>,
    request: OwnedRequest,
    path: String,
    context: RequestContext,
    /// The slice that was last fetched ahead for this client. Reading that one is no sign that it is popular.
    fetched_ahead: AtomicU64,
    _download: Option<Arc<()>>,
}

impl Object {
    pub(super) fn new(
        request: &CacheRequest<'_>,
        disk: Arc<DiskTier>,
        slices: Arc<Slices>,
        context: &RequestContext,
    ) -> Self {
        let RoutedRequest { request: client, route, path, .. } = request.routed;
        Self {
            cache: request.cache.clone(),
            disk,
            _download: client.header("range").is_none().then(|| slices.downloads.clone()),
            slices,
            route: Arc::clone(route),
            request: OwnedRequest::new(client),
            path: path.to_string(),
            context: context.clone(),
            fetched_ahead: u64::MAX.into(),
        }
    }

    /// A body with the first bytes of `wanted`, usually up to the end of their slice, and where that comes from.
    pub(super) async fn open(self: &Arc<Self>, wanted: Range<u64>) -> Result<(Body, Source), SliceError> {
        let index = wanted.start / SLICE_SIZE;
        let slice = self.slices.range(index);
        let part = wanted.start - slice.start..wanted.end.min(slice.end) - slice.start;
        let counts_as_use = self.fetched_ahead.load(Relaxed) != index;
        let (mut tries, mut despite_disk) = (0, false);
        let (body, source, is_in_run) = loop {
            // While the index loads, only the disk knows.
            let may_be_stored = !despite_disk && self.disk.is_loading();
            let claim = if may_be_stored {
                Claim::Stored
            } else {
                self.cache.slice_fills.claim(&self.cache.tiers, &self.slices, index, despite_disk)
            };
            let (slot, source) = match claim {
                Claim::Stored => {
                    if let Some(body) = self.disk.get_slice(&self.slices, index, part.clone(), counts_as_use).await {
                        break (body, Source::Disk, false);
                    }
                    despite_disk = true;
                    continue;
                }
                Claim::Running(slot) => (slot, Source::Collapsed),
                Claim::Granted(fill) => {
                    let slot = fill.slot();
                    self.start(fill);
                    (slot, Source::Origin)
                }
                Claim::NoRoom => return Box::pin(self.relay(index, wanted)).await.map(|body| (body, Source::Origin)),
            };
            tries += 1;
            match slot.read().await {
                Ok(body) => break (RangeBody::wrap(body, part), source, slot.is_in_run()),
                Err(error) if source == Source::Origin || error == SliceError::Changed || tries == MAX_TRIES => {
                    return Err(error);
                }
                Err(_) => {}
            }
        };
        // Fetch the next slice while this one is sent. A run that is under way claims it by itself.
        if wanted.end > slice.end
            && !is_in_run
            && self.disk.is_taking_slices()
            && let Claim::Granted(fill) =
                self.cache.slice_fills.claim(&self.cache.tiers, &self.slices, index + 1, false)
        {
            self.fetched_ahead.store(index + 1, Relaxed);
            self.start(fill);
        }
        Ok((body, source))
    }

    fn start(self: &Arc<Self>, fill: Box<SliceFill>) {
        let object = self.clone();
        tokio::spawn(async move {
            match object.fetch(fill.index).await {
                Ok((body, content)) => {
                    let ignores_range = content.is_whole();
                    let run = Run::new(object.cache.clone(), object.slices.clone(), body, content, ignores_range);
                    // While the object exists, the run would take its client for a download that has only paused.
                    drop(object);
                    run.fill(fill).await;
                }
                Err(error) => fill.fail(error),
            }
        });
    }

    /// Passes the origin's bytes on without storing them.
    async fn relay(&self, index: u64, wanted: Range<u64>) -> Result<Body, SliceError> {
        self.route.metrics.not_stored("no_room");
        let (body, ContentRange { bytes, .. }) = self.fetch(index).await?;
        Ok(RangeBody::wrap(body, wanted.start - bytes.start..wanted.end.min(bytes.end) - bytes.start))
    }

    /// A response of this version that has the slice `index`, and perhaps others.
    async fn fetch(&self, index: u64) -> Result<(Body, ContentRange), SliceError> {
        let (headers, context) = (self.request.headers(), self.context.for_subrequest());
        let (request, path) = (self.request.with(&headers), Cow::Borrowed(self.path.as_str()));
        let routed = RoutedRequest { request, route: &self.route, path, began: Instant::now() };
        let mut outbound = origin::build_request(&routed, Purpose::Fill, &context);
        outbound.remove("accept-encoding");
        outbound.append("Range", slices::range_header(index));
        self.cache.slice_fills.count_fetch();
        let (head, body) =
            origin::send(&routed, &mut outbound, &context).await.map_err(|it| SliceError::Origin(it.into()))?;
        let head = head.head();
        let ResponseCacheControl { private, no_store, must_understand, .. } = ResponseCacheControl::of(&head);
        match (head.status, ContentRange::of(&head)) {
            (200 | 206, _) if private || no_store && !must_understand => {
                self.cache.tiers.remove_version(&self.slices).await;
                Err(SliceError::Refused)
            }
            (_, Some(content)) if self.slices.is_version_of(&head, &content) => {
                if content.has_slice(index) {
                    Ok((body, content))
                } else {
                    Err(SliceError::Refused)
                }
            }
            (200 | 206 | 404 | 410 | 416, _) => {
                self.cache.tiers.remove_version(&self.slices).await;
                Err(SliceError::Changed)
            }
            (500.., _) => Err(SliceError::Origin(UpstreamError::Broken)),
            _ => Err(SliceError::Refused),
        }
    }
}
