//! An open file as a [`BodySource`].

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::fs::File;
use tokio::io::Take;
use tokio_util::io::poll_read_buf;

use crate::app::http::{Body, BodyError, BodySource, Frame, NextFrame};

const CHUNK_SIZE: u64 = 64 * 1024;

pub(crate) fn file_body(file: Take<File>) -> Body {
    Body::new(Box::new(FileBody { file, chunk: BytesMut::new() }))
}

struct FileBody {
    file: Take<File>,
    chunk: BytesMut,
}

impl BodySource for FileBody {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let remaining = self.file.limit();
        if remaining == 0 {
            return Poll::Ready(Ok(None));
        }
        self.chunk.reserve(remaining.min(CHUNK_SIZE) as usize);
        Poll::Ready(match ready!(poll_read_buf(Pin::new(&mut self.file), cx, &mut self.chunk)) {
            // An early end means that the file was truncated after its length was sent.
            Ok(0) | Err(_) => Err(BodyError::Broken),
            Ok(_) => Ok(Some(Frame::Data(self.chunk.split().freeze()))),
        })
    }
}
