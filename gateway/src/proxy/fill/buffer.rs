//! Reading a body for the cache, without keeping its requester waiting if it is slow, large or endless.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::{Instant, timeout_at};

use super::state::{FillState, Filled};
use crate::app::cache::lookup::Lookup;
use crate::app::http::conditions;
use crate::app::http::prepared::ResponseHead;
use crate::app::http::response::{Body, CacheStatus, Forward, TeeMessage};
use crate::app::observe::Source;
use crate::app::proxy::origin::ResponseBuilder;
use crate::app::upstream::{Exchange, UpstreamError};

/// After this long the requester gets the body as it comes.
const PATIENCE: Duration = Duration::from_millis(500);
/// After this long a body of no stated length may never end, and nobody else waits for it.
const ENDLESS: Duration = Duration::from_secs(3);
/// Bounds the requester's queue in pieces, as the object limit does in bytes.
const MAX_PIECES: usize = 1 << 16;
/// A body of no stated length is gathered in blocks. One growing buffer would cost four times what it holds.
const BLOCK: usize = 256 * 1024;

pub struct BodyBuffer<'a> {
    duty: &'a mut FillState,
    lookup: &'a Lookup<'a>,
    head: &'a ResponseHead<'a>,
    /// The body so far is `blocks`, then `body`: `size` bytes in all.
    blocks: Vec<Bytes>,
    body: Vec<u8>,
    size: usize,
    tee: Tee,
}

pub struct Gathered {
    pub body: Bytes,
    pub tee: Tee,
}

/// The requester's stream, once it has begun. Dropped without an end, it tells the client that the body was cut short.
#[derive(Default)]
pub struct Tee {
    sender: Option<UnboundedSender<TeeMessage>>,
    pieces: usize,
}

impl Tee {
    fn send(&mut self, piece: TeeMessage) {
        self.pieces += usize::from(self.sender.is_some());
        self.sender.take_if(|sender| sender.send(piece).is_err());
    }

    pub fn end(mut self) {
        self.send(TeeMessage::End);
    }
}

impl<'a> BodyBuffer<'a> {
    pub fn new(duty: &'a mut FillState, lookup: &'a Lookup<'a>, head: &'a ResponseHead<'a>) -> Self {
        // The stated length has passed the object limit.
        let body = Vec::with_capacity(head.length().unwrap_or(0) as usize);
        Self { duty, lookup, head, blocks: Vec::new(), body, size: 0, tee: Tee::default() }
    }

    /// `None` if the body is not to be stored after all. The requester has then been seen to.
    pub async fn read(mut self, mut exchange: Box<Exchange>) -> Result<Option<Gathered>, UpstreamError> {
        let began = Instant::now();
        let mut alarms =
            [Some(PATIENCE), self.head.length().is_none().then_some(ENDLESS)].into_iter().flatten().peekable();
        loop {
            let reading = exchange.session.read_body_ref();
            let read = match alarms.peek() {
                Some(&alarm) => timeout_at(began + alarm, reading).await.ok(),
                None => Some(reading.await),
            };
            match read.transpose()? {
                Some(Some(bytes)) => self.add(bytes),
                Some(None) => break,
                None if alarms.next() == Some(PATIENCE) => self.start_tee(),
                None => {
                    self.duty.give_up(self.lookup, self.head.status, "endless").await;
                    exchange.release_permit();
                }
            }
            let is_unwatched = self.head.length().is_none() && alarms.peek().is_none() && self.tee.sender.is_none();
            if self.size > self.lookup.cache.max_object_size || self.tee.pieces > MAX_PIECES || is_unwatched {
                self.hand_over(exchange, !is_unwatched).await;
                return Ok(None);
            }
        }
        exchange.finish().await;
        if !self.blocks.is_empty() {
            self.blocks.push(self.body.into());
            self.body = self.blocks.concat();
        }
        Ok(Some(Gathered { body: self.body.into_boxed_slice().into(), tee: self.tee }))
    }

    fn add(&mut self, bytes: &[u8]) {
        if self.body.len() >= BLOCK && self.body.len() + bytes.len() > self.body.capacity() {
            self.blocks.push(std::mem::replace(&mut self.body, Vec::with_capacity(BLOCK)).into());
        }
        self.body.extend_from_slice(bytes);
        self.size += bytes.len();
        if self.tee.sender.is_some() {
            self.tee.send(TeeMessage::Data(Bytes::copy_from_slice(bytes)));
        }
    }

    /// Only a plain GET can be answered before the whole body is known.
    fn start_tee(&mut self) {
        let routed = self.lookup.routed;
        if self.duty.requester.is_none() || routed.request.method != "GET" || conditions::are_present(&routed.request) {
            return;
        }
        let (sender, pieces) = mpsc::unbounded_channel();
        self.tee.sender = Some(sender);
        for bytes in self.blocks.iter().cloned().chain([Bytes::copy_from_slice(&self.body)]) {
            self.tee.send(TeeMessage::Data(bytes));
        }
        let forward = Forward { stored: self.head.length().is_some(), ..self.duty.miss.forward() };
        let answer = ResponseBuilder::new(routed, self.head.clone()).streaming(Body::Filling(pieces), Source::Origin);
        self.duty.tell(Ok(Filled::Response(answer.with_status(CacheStatus::Forward(forward)))));
    }

    async fn hand_over(mut self, mut exchange: Box<Exchange>, is_too_large: bool) {
        if is_too_large {
            self.duty.give_up(self.lookup, self.head.status, "too_large").await;
        }
        self.start_tee();
        exchange.release_permit();
        self.tee.send(TeeMessage::HandedOver(exchange));
        self.duty.tell(Ok(Filled::AskYourself));
    }
}
