//! Reads a response body into memory for the cache, without making clients wait for a slow, large or endless one.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until};

use super::entry::NewEntry;
use super::state::{FillResult, FillState, NO_ROOM};
use crate::app::http::{
    Body, BodyBuffer, BodyError, Forward, Frame, Overflow, Response, ResponseHead, SMALL_BODY, Source,
};
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::growing_fill::GrowingFill;
use crate::app::proxy::origin_response::Admitted;
use crate::app::proxy::shared_body::Writer;

/// If the body is not complete after this long, the waiting clients start to get it as it arrives.
const SHARE_AFTER: Duration = Duration::from_millis(100);
/// Other nodes cannot read a growing body. They stop waiting for one without `Content-Length` after this long.
const RELEASE_FLEET_AFTER: Duration = Duration::from_secs(3);
/// After this long, such a body may never end. It gets no new readers, and is read only for as long as it has some.
const ENDLESS_AFTER: Duration = Duration::from_secs(10);

pub(super) struct FillBuffer<'a> {
    pub state: &'a mut FillState,
    pub request: &'a CacheRequest<'a>,
    pub head: &'a ResponseHead<'a>,
    pub admitted: &'a Admitted,
}

impl FillBuffer<'_> {
    /// Takes the room for a large body of known length. The error is the reason for not storing it.
    pub(super) fn reserve(
        request: &CacheRequest<'_>,
        head: &ResponseHead<'_>,
    ) -> Result<Option<BodyBuffer>, &'static str> {
        let is_large = head.length().is_some_and(|length| length > SMALL_BODY as u64);
        is_large.then(|| new_buffer(request, head.length()).map_err(reason)).transpose()
    }

    /// Returns the whole body. If clients are already reading it, the caller has to end the writer.
    ///
    /// Returns `None` if the body will not be stored after all. The requester and the waiters have then been answered.
    pub(super) async fn read(
        self,
        mut body: Body,
        reserved: Option<BodyBuffer>,
    ) -> Result<Option<(Bytes, Option<Writer>)>, BodyError> {
        let tiers = &self.request.cache.tiers;
        if self.head.length().is_some_and(|length| tiers.redis().is_some_and(|redis| !redis.can_hold(length))) {
            self.state.release_other_nodes(self.request);
        }
        let buffer = match reserved {
            Some(buffer) => buffer,
            None => {
                if let Some(whole) = body.collect(SHARE_AFTER).await? {
                    if whole.len() <= tiers.max_object_size() {
                        // A copy, because the body is a slice of a larger read buffer.
                        return Ok(Some((Bytes::copy_from_slice(&whole), None)));
                    }
                    body = Body::from(whole);
                }
                new_buffer(self.request, None).map_err(|_| BodyError::Broken)?
            }
        };
        Box::pin(self.read_shared(body, Writer::new(buffer))).await
    }

    async fn read_shared(
        mut self,
        mut body: Body,
        writer: Writer,
    ) -> Result<Option<(Bytes, Option<Writer>)>, BodyError> {
        let (began, length) = (Instant::from_std(self.admitted.received), self.head.length());
        let mut steps = &[SHARE_AFTER, RELEASE_FLEET_AFTER, ENDLESS_AFTER][..if length.is_some() { 1 } else { 3 }];
        let mut is_endless = false;
        loop {
            let next_step = sleep_until(began + steps.first().copied().unwrap_or_default());
            let frame = tokio::select! {
                biased;
                () = next_step, if !steps.is_empty() => {
                    match steps[0] {
                        SHARE_AFTER => self.share(&writer),
                        RELEASE_FLEET_AFTER => self.state.release_other_nodes(self.request),
                        _ => {
                            is_endless = true;
                            self.stop_sharing(&writer, "endless").await;
                        }
                    }
                    steps = &steps[1..];
                    continue;
                }
                () = poll_fn(|cx| writer.poll_unread(cx)), if is_endless => return Ok(None),
                frame = poll_fn(|cx| body.poll_frame(cx)) => frame?,
            };
            let piece = match frame {
                Some(Frame::Data(piece)) => piece,
                // An entry cannot hold them, and a hit without them would not be the same response.
                Some(Frame::Trailers(trailers)) => {
                    // HTTP/1 can carry trailers only after chunks.
                    let mut head = self.head.clone();
                    head.remove("content-length");
                    FillBuffer { head: &head, ..self }.stop_sharing(&writer, "trailers").await;
                    writer.end(Some(trailers));
                    return Ok(None);
                }
                None => return Ok(Some((writer.freeze(), Some(writer)))),
            };
            if let Err(overflow) = writer.append(&piece, length) {
                if !is_endless {
                    self.stop_sharing(&writer, reason(overflow)).await;
                }
                return pass_on(piece, body, writer).await.map(|()| None);
            }
        }
    }

    fn share(&mut self, writer: &Writer) {
        let (fill, requester_only) = self.growing(writer);
        if fill.suits(&self.request.routed.request) {
            let forward = Forward { stored: self.head.length().is_some(), ..self.state.reason.forward() };
            self.answer_requester(&fill, requester_only, forward);
        }
        if let Some(leader) = &self.state.leader {
            leader.share(Arc::new(fill));
        }
    }

    /// The requester gets the body in any case. Waiters that are not reading it yet fetch their own.
    async fn stop_sharing(&mut self, writer: &Writer, reason: &'static str) {
        self.state.end_unstored(self.request, self.head.status, reason).await;
        let (fill, requester_only) = self.growing(writer);
        self.answer_requester(&fill, requester_only, self.state.reason.unstored(reason));
    }

    /// Also returns the header lines that only the requester may get.
    fn growing(&self, writer: &Writer) -> (GrowingFill, Vec<u8>) {
        let CacheRequest { routed, lookup, .. } = self.request;
        let NewEntry { entry, requester_only, .. } =
            NewEntry::new(self.head.clone(), None, self.admitted.clone(), routed);
        (GrowingFill { key: lookup.key_of(&entry), entry, body: writer.body.clone() }, requester_only)
    }

    fn answer_requester(&mut self, fill: &GrowingFill, extra_headers: Vec<u8>, forward: Forward) {
        if self.state.requester.is_some()
            && let Some(response) =
                fill.response(self.request.routed, self.request.cache.tiers.budget(), Source::Origin)
        {
            let age = self.head.header("age").map(|_| fill.entry.age_when_received.as_secs());
            let response = Response { extra_headers, age, ..response };
            self.state.answer_requester(Ok(FillResult::Response(response.with_cache_status(forward))));
        }
    }
}

/// Gives `piece` and the rest of the body to the readers, one piece at a time, for as long as there are any.
async fn pass_on(mut piece: Bytes, mut body: Body, mut writer: Writer) -> Result<(), BodyError> {
    let trailers = loop {
        poll_fn(|cx| match writer.poll_replace(cx, &piece) {
            Poll::Pending => body.poll_blocked(cx).map(Err),
            replaced => replaced.map(Ok),
        })
        .await?;
        let next = tokio::select! {
            biased;
            () = poll_fn(|cx| writer.poll_unread(cx)) => return Ok(()),
            next = poll_fn(|cx| body.poll_frame(cx)) => next?,
        };
        match next {
            Some(Frame::Data(next)) => piece = next,
            Some(Frame::Trailers(trailers)) => break Some(trailers),
            None => break None,
        }
    };
    writer.end(trailers);
    Ok(())
}

fn new_buffer(request: &CacheRequest<'_>, length: Option<u64>) -> Result<BodyBuffer, Overflow> {
    BodyBuffer::new(request.cache.tiers.budget(), length, request.cache.tiers.max_object_size())
}

fn reason(overflow: Overflow) -> &'static str {
    match overflow {
        Overflow::TooLarge => "too_large",
        Overflow::NoRoom => NO_ROOM,
    }
}
