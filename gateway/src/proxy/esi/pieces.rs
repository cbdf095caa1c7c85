//! The body of an assembled page. A large one is sent as slices of the entries that it is made of, without a copy.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use bytes::Bytes;

use crate::app::http::{Body, BodyError, BodySource, Frame, NextFrame, Reservation, SMALL_BODY};

pub(super) struct Pieces {
    queue: VecDeque<Bytes>,
    /// What follows the pieces, of a page that was too large to search to its end.
    rest: Option<Body>,
    _reservation: Option<Reservation>,
}

impl Pieces {
    /// The reservation lasts until the body has been sent.
    pub(super) fn new(pieces: Vec<Bytes>, rest: Option<Body>, reservation: Option<Reservation>) -> Self {
        Self { queue: pieces.into(), rest, _reservation: reservation }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Bytes> {
        self.queue.iter()
    }

    pub(super) fn len(&self) -> usize {
        self.iter().map(Bytes::len).sum()
    }

    pub(super) fn concat(&self) -> Bytes {
        let mut whole = Vec::with_capacity(self.len());
        self.iter().for_each(|piece| whole.extend_from_slice(piece));
        whole.into()
    }
}

impl From<Pieces> for Body {
    fn from(pieces: Pieces) -> Self {
        if pieces.rest.is_none() && pieces.len() <= SMALL_BODY {
            pieces.concat().into()
        } else {
            Self::new(Box::new(pieces))
        }
    }
}

impl BodySource for Pieces {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        match (std::iter::from_fn(|| self.queue.pop_front()).find(|piece| !piece.is_empty()), &mut self.rest) {
            (None, Some(rest)) => rest.poll_frame(cx),
            (piece, _) => Poll::Ready(Ok(piece.map(Frame::Data))),
        }
    }

    fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<BodyError> {
        self.rest.as_mut().map_or(Poll::Pending, |rest| rest.poll_blocked(cx))
    }
}
