//! A body that fails once it exceeds a size.

use std::task::{Context, Poll, ready};

use super::body::{Body, BodyError, BodySource, Frame, NextFrame};

pub(crate) struct LimitedBody {
    body: Body,
    bytes_left: u64,
}

impl LimitedBody {
    pub(crate) fn wrap(body: Body, max_size: u64) -> Body {
        Body::new(Box::new(Self { body, bytes_left: max_size }))
    }
}

impl BodySource for LimitedBody {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let frame = ready!(self.body.poll_frame(cx))?;
        if let Some(Frame::Data(data)) = &frame {
            self.bytes_left = self.bytes_left.checked_sub(data.len() as u64).ok_or(BodyError::TooLarge)?;
        }
        Poll::Ready(Ok(frame))
    }
}
