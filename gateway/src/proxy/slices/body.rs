//! A range of a large object as one body.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::object::Object;
use crate::app::http::{Body, BodyError, BodySource, FileSpan, Frame, NextFrame};

/// The body fails after this many sources in a row have given nothing.
const MAX_FRUITLESS: u8 = 3;

pub(super) struct SlicedBody {
    object: Arc<Object>,
    /// What is left to send.
    wanted: Range<u64>,
    state: State,
    fruitless: u8,
}

enum State {
    /// The mutex is never locked. It only makes the future `Sync`.
    Opening(Mutex<BoxFuture<'static, Option<Body>>>),
    /// The next bytes. If it ends or breaks early, the rest is looked for afresh.
    Reading(Body),
    Failed,
}

impl SlicedBody {
    pub(super) fn new(object: Arc<Object>, wanted: Range<u64>, first: Body) -> Self {
        Self { object, wanted, state: State::Reading(first), fruitless: 0 }
    }

    fn poll_source(&mut self, cx: &mut Context<'_>) -> Poll<Result<&mut Body, BodyError>> {
        if let State::Opening(opening) = &mut self.state {
            self.state = ready!(opening.get_mut().poll_unpin(cx)).map_or(State::Failed, State::Reading);
        }
        Poll::Ready(if let State::Reading(body) = &mut self.state { Ok(body) } else { Err(BodyError::Broken) })
    }

    fn open_next(&mut self) {
        let (object, wanted) = (self.object.clone(), self.wanted.clone());
        self.fruitless += 1;
        self.state = match self.fruitless {
            ..=MAX_FRUITLESS => {
                State::Opening(Mutex::new(async move { Some(object.open(wanted).await.ok()?.0) }.boxed()))
            }
            _ => State::Failed,
        };
    }

    fn advance(&mut self, count: u64) {
        self.wanted.start += count;
        self.fruitless = 0;
    }
}

impl BodySource for SlicedBody {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        while !self.wanted.is_empty() {
            if let Ok(Some(Frame::Data(data))) = ready!(ready!(self.poll_source(cx))?.poll_frame(cx)) {
                self.advance(data.len() as u64);
                return Poll::Ready(Ok(Some(Frame::Data(data))));
            }
            self.open_next();
            // Yield between slices. That is fair to other connections, and lets the next slice go out from its file.
            cx.waker().wake_by_ref();
            if matches!(self.state, State::Opening(_)) {
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(None))
    }

    fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<BodyError> {
        if let State::Reading(body) = &mut self.state
            && body.poll_blocked(cx).is_ready()
        {
            self.open_next();
        }
        Poll::Pending
    }

    fn file_span(&mut self, cx: &mut Context<'_>) -> Option<FileSpan> {
        let Poll::Ready(Ok(body)) = self.poll_source(cx) else { return None };
        body.file_span(cx)
    }

    fn skip(&mut self, count: u64) {
        if let State::Reading(body) = &mut self.state {
            body.skip(count);
        }
        self.advance(count);
    }
}
