//! Fetches the fragments of one page, side by side and within its limits.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};
use httparse::Header;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::pieces::Pieces;
use super::sharing::Sharing;
use crate::app::http::esi::{Include, MAX_TAGS, Part, Template};
use crate::app::http::{Body, Esi, LARGE_BODY, Request, RequestBody, Reservation, Response, Source, fields};
use crate::app::observe::EsiEvent;
use crate::app::proxy::auth;
use crate::app::proxy::origin::RequestContext;
use crate::app::proxy::pipeline::Pipeline;
use crate::app::route::RoutedRequest;

/// The page's own includes are at depth 1.
const MAX_DEPTH: usize = 5;
/// For a page and all its fragments together.
const MAX_INCLUDES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Failure {
    #[error("a fragment was answered with {0}")]
    Status(u16),
    #[error("an include is not a URL on the page's own host")]
    OtherHost,
    #[error("an include's URL is longer than max_url_size")]
    UrlTooLong,
    #[error("a fragment is compressed, or is a stream")]
    Unusable,
    #[error("the origin's response was cut short")]
    Broken,
    #[error("its includes are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("it has more than {MAX_INCLUDES} includes, or more than {MAX_TAGS} tags")]
    TooMany,
    #[error("with its fragments it is larger than max_object_size")]
    TooLarge,
    #[error("the memory for bodies on their way is used up")]
    NoRoom,
}

pub(super) struct Assembly<'a> {
    page: &'a Pipeline<'a>,
    context: &'a RequestContext,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    includes: usize,
    bytes: usize,
    /// Those of the bytes that no entry holds. They count in the budget once they are many.
    uncached_bytes: usize,
    reservation: Option<Reservation>,
}

/// A template with its fragments in place.
pub(super) struct Expanded {
    pub pieces: Vec<Bytes>,
    /// What the fragments allow.
    pub sharing: Sharing,
}

pub(super) enum Read {
    Whole(Bytes),
    /// What has been read, and the rest.
    TooLarge(Bytes, Body),
}

impl<'a> Assembly<'a> {
    pub(super) fn new(page: &'a Pipeline<'a>, context: &'a RequestContext) -> Self {
        Self { page, context, totals: Mutex::default() }
    }

    pub(super) fn into_pieces(self, pieces: Vec<Bytes>, rest: Option<Body>) -> Pieces {
        Pieces::new(pieces, rest, self.totals.into_inner().reservation)
    }

    /// Reads the body of the page or of a fragment, for as long as all of them together are within the limit.
    pub(super) async fn read(&self, response: &mut Response) -> Result<Read, Failure> {
        let Some(mut stream) = response.stream.take() else {
            let body = response.prepared.body.clone();
            self.reserve(if response.source == Source::Origin { body.len() } else { 0 })?;
            return Ok(self.add(body));
        };
        let mut body = Vec::new();
        while let Some(piece) = stream.next_data().await.map_err(|_| Failure::Broken)? {
            body.extend_from_slice(&piece);
            self.reserve(piece.len())?;
            if self.totals.lock().bytes + body.len() > self.max_size() {
                return Ok(Read::TooLarge(body.into(), *stream));
            }
        }
        Ok(self.add(body.into_boxed_slice().into()))
    }

    /// A body that does not fit is not counted, so that it cannot make the other includes fail.
    fn add(&self, body: Bytes) -> Read {
        let totals = &mut *self.totals.lock();
        if totals.bytes + body.len() > self.max_size() {
            return Read::TooLarge(body, Body::default());
        }
        totals.bytes += body.len();
        Read::Whole(body)
    }

    fn max_size(&self) -> usize {
        self.page.snapshot.shared.cache.tiers.max_object_size()
    }

    fn reserve(&self, uncached_bytes: usize) -> Result<(), Failure> {
        let totals = &mut *self.totals.lock();
        totals.uncached_bytes += uncached_bytes;
        if totals.uncached_bytes > LARGE_BODY {
            let reservation = totals.reservation.get_or_insert_with(|| self.page.budget().overdraw(0));
            reservation.grow_to(totals.uncached_bytes).then_some(()).ok_or(Failure::NoRoom)?;
        }
        Ok(())
    }

    /// `body` is the response to `parent`, and its includes are at `depth`.
    pub(super) fn expand<'f>(
        &'f self,
        parent: &'f RoutedRequest<'f>,
        body: &'f Bytes,
        template: &'f Template,
        depth: usize,
    ) -> BoxFuture<'f, Result<Expanded, Failure>> {
        Box::pin(async move {
            if template.has_too_many_tags {
                return Err(Failure::TooMany);
            }
            let headers: SmallVec<[Header<'_>; 24]> =
                parent.request.headers.iter().filter(|header| is_inherited(header.name)).copied().collect();
            // The time is read again, so that the fragments of a write's response come after that write's purge.
            let (request, began) = (Request { method: "GET", headers: &headers, ..parent.request }, Instant::now());
            let includes = template.includes().map(|include| self.include(parent, request, began, include, depth));
            let mut fragments = try_join_all(includes).await?.into_iter();
            let mut all = Expanded { pieces: Vec::with_capacity(template.parts.len()), sharing: Sharing::UNLIMITED };
            for part in &template.parts {
                if let Part::Text(range) = part {
                    // An entry from Redis could be corrupt.
                    all.pieces.push(body.slice_ref(body.get(range.clone()).ok_or(Failure::Broken)?));
                } else if let Some(fragment) = fragments.next() {
                    all.pieces.extend(fragment.pieces);
                    all.sharing = all.sharing.and(fragment.sharing);
                }
            }
            Ok(all)
        })
    }

    /// Tries `src`, and then `alt`. After a failure the page is private, because another client might not meet it.
    async fn include(
        &self,
        parent: &RoutedRequest<'_>,
        request: Request<'_>,
        began: Instant,
        include: &Include,
        depth: usize,
    ) -> Result<Expanded, Failure> {
        let (metrics, mut failure) = (&parent.route.metrics, None);
        for target in &include.targets {
            let fetched = match target {
                Some(target) => self.fragment(Request { target, ..request }, began, depth).await,
                None => Err(Failure::OtherHost),
            };
            match fetched {
                Ok((mut fragment, source)) => {
                    metrics.count_esi(if source == Source::Origin { EsiEvent::Fetched } else { EsiEvent::Hit }, 1);
                    fragment.sharing = failure.map_or(fragment.sharing, |_| fragment.sharing.and(Sharing::PRIVATE));
                    return Ok(fragment);
                }
                Err(cause) => {
                    metrics.count_esi(EsiEvent::Failed, 1);
                    let path = target.as_deref().and_then(|target| target.split('?').next()).unwrap_or("-");
                    let observer = &self.page.snapshot.shared.observer;
                    observer
                        .warn(format_args!("the include of {path:?} in {:?} failed: {cause}", parent.request.path()));
                    failure = Some(cause);
                }
            }
        }
        failure
            .filter(|_| !include.may_fail)
            .map_or(Ok(Expanded { pieces: Vec::new(), sharing: Sharing::PRIVATE }), Err)
    }

    /// Takes the request through the same steps as a client's own.
    async fn fragment(
        &self,
        request: Request<'_>,
        began: Instant,
        depth: usize,
    ) -> Result<(Expanded, Source), Failure> {
        self.admit(&request, depth)?;
        let mut pipeline = Pipeline::new(self.page.snapshot, request, began);
        pipeline.page_route = Some(self.page.routed.route);
        let mut response = match pipeline.try_ready() {
            Ok(response) => response,
            Err(deferred) => {
                Box::pin(auth::respond(&pipeline, deferred, RequestBody::None, &self.context.for_subrequest())).await
            }
        };
        if !(200..300).contains(&response.status()) {
            return Err(Failure::Status(response.status()));
        }
        let is_endless = response.stream.is_some() && response.prepared.to_head().is_message_stream();
        if is_endless || response.prepared.header("content-encoding").is_some() {
            return Err(Failure::Unusable);
        }
        let Read::Whole(body) = self.read(&mut response).await? else { return Err(Failure::TooLarge) };
        let sharing = Sharing::of_fragment(&response, &pipeline);
        let Some(template) = template_of(&pipeline.routed, &response, &body) else {
            return Ok((Expanded { pieces: vec![body], sharing }, response.source));
        };
        let nested = self.expand(&pipeline.routed, &body, &template, depth + 1).await?;
        Ok((Expanded { sharing: sharing.and(nested.sharing), ..nested }, response.source))
    }

    fn admit(&self, request: &Request<'_>, depth: usize) -> Result<(), Failure> {
        let totals = &mut *self.totals.lock();
        totals.includes += 1;
        if depth > MAX_DEPTH {
            Err(Failure::TooDeep)
        } else if totals.includes > MAX_INCLUDES {
            Err(Failure::TooMany)
        } else if request.target.len() as u64 > self.page.client_config().max_url_size.as_u64() {
            Err(Failure::UrlTooLong)
        } else {
            Ok(())
        }
    }
}

/// The tags in `body`, which is that of the response to `routed`.
pub(super) fn template_of(routed: &RoutedRequest<'_>, response: &Response, body: &[u8]) -> Option<Arc<Template>> {
    match &response.esi {
        Esi::Parsed(template) => Some(template.clone()),
        Esi::Unparsed => routed.parse_esi(body),
        Esi::None | Esi::Private => None,
    }
}

/// A fragment is asked for whole, uncompressed and by a plain GET.
fn is_inherited(name: &str) -> bool {
    const OF_PAGE: [&str; 8] = [
        "accept-encoding",
        "content-encoding",
        "content-length",
        "content-type",
        "expect",
        "range",
        "upgrade",
        "x-http-method-override",
    ];
    !fields::has_prefix(name, "if-") && !OF_PAGE.iter().any(|other| fields::is_same_name(name, other))
}
