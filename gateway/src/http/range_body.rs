//! One range of a body's bytes.

use std::ops::Range;
use std::task::{Context, Poll, ready};

use super::body::{Body, BodyError, BodySource, Frame, NextFrame};

pub(crate) struct RangeBody {
    body: Body,
    /// Counted from the body's next byte.
    range: Range<u64>,
}

impl RangeBody {
    /// The bytes before the range are read and dropped. Those after it are never read.
    pub(crate) fn wrap(body: Body, range: Range<u64>) -> Body {
        Body::new(Box::new(Self { body, range }))
    }
}

impl BodySource for RangeBody {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        while !self.range.is_empty() {
            let Some(Frame::Data(data)) = ready!(self.body.poll_frame(cx))? else {
                return Poll::Ready(Err(BodyError::Broken));
            };
            let (Range { start, end }, length) = (self.range.clone(), data.len() as u64);
            self.range = start.saturating_sub(length)..end.saturating_sub(length);
            if start < length {
                return Poll::Ready(Ok(Some(Frame::Data(data.slice(start as usize..end.min(length) as usize)))));
            }
        }
        Poll::Ready(Ok(None))
    }

    fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<BodyError> {
        self.body.poll_blocked(cx)
    }
}
