//! A body that is passed on as it arrives, in constant memory: the same type for requests and responses, and for every
//! protocol.
//!
//! Its frames come from a [`BodySource`], which hides whether they are read from a socket, a cache fill or a file.

use std::fs::File;
use std::future::poll_fn;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use httparse::Header;

use super::fields;
use super::timer::Timer;

/// A body of up to this many bytes is read whole if it arrives quickly, and is then sent together with its head.
pub(crate) const SMALL_BODY: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BodyError {
    TimedOut,
    /// The body is malformed or was cut short.
    Broken,
    TooLarge,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Frame {
    /// Never empty.
    Data(Bytes),
    /// Serialised field lines. They are the last frame.
    Trailers(Vec<u8>),
}

/// Bytes of a file that are in the page cache, and so can go to a socket without a copy or a wait. Never empty.
pub(crate) struct FileSpan {
    pub file: Arc<File>,
    pub range: Range<u64>,
}

/// `None` at the end of the body.
pub(crate) type NextFrame = Result<Option<Frame>, BodyError>;

pub(crate) trait BodySource: Send + Sync {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame>;

    /// Polled instead of `poll_frame` while the receiver is too slow to take another frame, so that the source can go on
    /// with its other work. Ready if the body has failed.
    fn poll_blocked(&mut self, _: &mut Context<'_>) -> Poll<BodyError> {
        Poll::Pending
    }

    /// Where the next bytes are, if they can be sent straight from a file. Otherwise `poll_frame` has them.
    fn file_span(&mut self, _: &mut Context<'_>) -> Option<FileSpan> {
        None
    }

    /// Records that this many bytes of the last [`file_span`](Self::file_span) were sent.
    fn skip(&mut self, _: u64) {}
}

/// The default body is empty.
#[derive(Default)]
pub struct Body {
    /// `None` once it has ended.
    source: Option<Box<dyn BodySource>>,
    /// What [`poll_collect`](Self::poll_collect) has read ahead.
    buffered: Bytes,
    trailers: Option<Vec<u8>>,
}

impl Frame {
    /// `None` if no field is left. Fields that frame, route or authenticate a message are dropped, because some
    /// recipients merge trailers into the headers (RFC 9110 §6.5.1).
    pub(crate) fn trailers<'a>(lines: impl Iterator<Item = Header<'a>>) -> Option<Self> {
        const HEAD_ONLY: [&str; 5] = ["authorization", "content-length", "cookie", "host", "set-cookie"];
        let mut written = Vec::new();
        for Header { name, value } in lines {
            let is_reserved = fields::is_hop_by_hop(name) || fields::is_for_levee(name) || fields::is_forwarding(name);
            if !is_reserved && !fields::is_one_of(name, &HEAD_ONLY) {
                fields::write(&mut written, name, value);
            }
        }
        (!written.is_empty()).then_some(Self::Trailers(written))
    }
}

impl From<Bytes> for Body {
    fn from(buffered: Bytes) -> Self {
        Self { buffered, ..Self::default() }
    }
}

impl Body {
    pub(crate) fn new(source: Box<dyn BodySource>) -> Self {
        Self { source: Some(source), ..Self::default() }
    }

    pub(crate) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        if !self.buffered.is_empty() {
            Poll::Ready(Ok(Some(Frame::Data(take(&mut self.buffered)))))
        } else if let Some(trailers) = self.trailers.take() {
            Poll::Ready(Ok(Some(Frame::Trailers(trailers))))
        } else {
            self.poll_source(cx)
        }
    }

    fn poll_source(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let Some(source) = &mut self.source else { return Poll::Ready(Ok(None)) };
        let frame = ready!(source.poll_frame(cx))?;
        if frame.is_none() {
            self.source = None;
        }
        Poll::Ready(Ok(frame))
    }

    /// See [`BodySource::poll_blocked`].
    pub(crate) fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<BodyError> {
        self.source.as_mut().map_or(Poll::Pending, |source| source.poll_blocked(cx))
    }

    /// See [`BodySource::file_span`].
    pub(crate) fn file_span(&mut self, cx: &mut Context<'_>) -> Option<FileSpan> {
        self.source.as_mut().filter(|_| self.buffered.is_empty())?.file_span(cx)
    }

    /// See [`BodySource::skip`].
    pub(crate) fn skip(&mut self, count: u64) {
        self.source.iter_mut().for_each(|source| source.skip(count));
    }

    /// The next piece of data, skipping any trailers. Cancel-safe.
    pub(crate) async fn next_data(&mut self) -> Result<Option<Bytes>, BodyError> {
        loop {
            match poll_fn(|cx| self.poll_frame(cx)).await? {
                Some(Frame::Data(data)) => return Ok(Some(data)),
                Some(Frame::Trailers(_)) => {}
                None => return Ok(None),
            }
        }
    }

    /// Reads the whole body, if it is [small](SMALL_BODY) and has no trailers. Otherwise the result is `None`, and what
    /// was read becomes the next frames.
    pub(crate) fn poll_collect(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, BodyError>> {
        while self.buffered.len() <= SMALL_BODY && self.trailers.is_none() {
            match ready!(self.poll_source(cx))? {
                None => return Poll::Ready(Ok(Some(take(&mut self.buffered)))),
                Some(Frame::Trailers(trailers)) => self.trailers = Some(trailers),
                Some(Frame::Data(data)) if self.buffered.is_empty() => self.buffered = data,
                Some(Frame::Data(data)) => {
                    let mut joined = BytesMut::from(take(&mut self.buffered));
                    joined.extend_from_slice(&data);
                    self.buffered = joined.freeze();
                }
            }
        }
        Poll::Ready(Ok(None))
    }

    /// Like [`poll_collect`](Self::poll_collect), and also gives up after waiting for `wait` in all.
    pub(crate) async fn collect(&mut self, wait: Duration) -> Result<Option<Bytes>, BodyError> {
        let mut timer = Timer::default();
        poll_fn(|cx| match self.poll_collect(cx) {
            Poll::Pending if wait.is_zero() || timer.poll_elapsed(cx, wait).is_ready() => Poll::Ready(Ok(None)),
            collected => collected,
        })
        .await
    }

    /// Reads a short body that nobody needs, which lets its connection be used again.
    pub(crate) async fn discard(mut self) {
        let _ = self.collect(Duration::from_millis(100)).await;
    }

    /// Whether collecting has stopped at trailers.
    pub(crate) fn has_trailers(&self) -> bool {
        self.trailers.is_some()
    }

    /// How many bytes have been collected so far.
    pub(crate) fn collected(&self) -> usize {
        self.buffered.len()
    }
}
