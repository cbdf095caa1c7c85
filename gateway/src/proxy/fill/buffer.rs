//! Reads a response body into memory for the cache, without making clients wait for a slow, large or endless one.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::state::{FillResult, FillState};
use super::tee::Tee;
use crate::app::http::{Forward, ResponseHead, Source, conditions};
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::origin::ResponseBuilder;
use crate::app::upstream::{self, Exchange, UpstreamError};

/// If the body is not complete after this long, the requester starts to get it as it arrives.
const STREAM_AFTER: Duration = Duration::from_millis(500);
/// A body without `Content-Length` that is not complete after this long may never end, so the waiters are released.
const ENDLESS_AFTER: Duration = Duration::from_secs(3);
/// A body without `Content-Length` is collected in blocks of this size. One growing buffer could use four times the
/// body's size.
const BLOCK_SIZE: usize = 256 * 1024;

pub(super) struct BodyBuffer<'a> {
    state: &'a mut FillState,
    request: &'a CacheRequest<'a>,
    head: &'a ResponseHead<'a>,
    /// The body so far is `blocks` followed by `last_block`, and has `size` bytes.
    blocks: Vec<Bytes>,
    last_block: Vec<u8>,
    size: usize,
    tee: Tee,
}

impl<'a> BodyBuffer<'a> {
    pub(super) fn new(state: &'a mut FillState, request: &'a CacheRequest<'a>, head: &'a ResponseHead<'a>) -> Self {
        // `Content-Length` has already been checked against `max_object_size`.
        let last_block = Vec::with_capacity(head.length().unwrap_or(0) as usize);
        Self { state, request, head, blocks: Vec::new(), last_block, size: 0, tee: Tee::default() }
    }

    /// Returns the whole body, and the requester's stream for the caller to end.
    ///
    /// Returns `None` if the body will not be stored after all. The requester and the waiters have then been answered.
    pub(super) async fn read(mut self, mut exchange: Box<Exchange>) -> Result<Option<(Bytes, Tee)>, UpstreamError> {
        let (began, has_length) = (Instant::now(), self.head.length().is_some());
        let mut timers = [Some(STREAM_AFTER), (!has_length).then_some(ENDLESS_AFTER)].into_iter().flatten().peekable();
        loop {
            let reading = exchange.read_body();
            let read = match timers.peek() {
                Some(&timer) => timeout_at(began + timer, reading).await.ok(),
                None => Some(reading.await),
            };
            match read.transpose()? {
                Some(Some(chunk)) => self.add(chunk),
                Some(None) => break,
                None if timers.next() == Some(STREAM_AFTER) => self.start_streaming(),
                None => {
                    self.state.end_unstored(self.request, self.head.status, "endless").await;
                    exchange.release_permit();
                }
            }
            let is_endless_and_unread = !has_length && timers.peek().is_none() && !self.tee.is_open();
            if self.size > self.request.cache.tiers.max_object_size() || self.tee.is_full() || is_endless_and_unread {
                if !is_endless_and_unread {
                    self.state.end_unstored(self.request, self.head.status, "too_large").await;
                }
                self.hand_over(exchange);
                return Ok(None);
            }
        }
        exchange.finish().await;
        if !self.blocks.is_empty() {
            self.blocks.push(self.last_block.into());
            self.last_block = self.blocks.concat();
        }
        Ok(Some((self.last_block.into_boxed_slice().into(), self.tee)))
    }

    fn add(&mut self, chunk: &[u8]) {
        if self.last_block.len() >= BLOCK_SIZE && self.last_block.len() + chunk.len() > self.last_block.capacity() {
            self.blocks.push(std::mem::replace(&mut self.last_block, Vec::with_capacity(BLOCK_SIZE)).into());
        }
        self.last_block.extend_from_slice(chunk);
        self.size += chunk.len();
        if self.tee.is_open() {
            self.tee.send_chunk(Bytes::copy_from_slice(chunk));
        }
    }

    /// Answers the requester with the body so far, and the remainder as it arrives. This works only for a plain GET: a
    /// HEAD, range or conditional request is answered from the complete entry.
    fn start_streaming(&mut self) {
        let routed = self.request.routed;
        if self.state.requester.is_none() || routed.request.method != "GET" || conditions::are_present(&routed.request)
        {
            return;
        }
        let body = self.tee.open();
        for chunk in self.blocks.iter().cloned().chain([Bytes::copy_from_slice(&self.last_block)]) {
            self.tee.send_chunk(chunk);
        }
        let forward = Forward { stored: self.head.length().is_some(), ..self.state.reason.forward() };
        let response = ResponseBuilder::new(routed, self.head.clone()).streaming(body, Source::Origin);
        self.state.answer_requester(Ok(FillResult::Response(response.with_cache_status(forward))));
    }

    /// Stops buffering, and lets the requester read the remainder directly from the origin.
    fn hand_over(mut self, mut exchange: Box<Exchange>) {
        self.start_streaming();
        exchange.release_permit();
        self.tee.hand_over(upstream::response_body(exchange));
        // This has no effect if the requester is already streaming.
        self.state.answer_requester(Ok(FillResult::Refetch));
    }
}
