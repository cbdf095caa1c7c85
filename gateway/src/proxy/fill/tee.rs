//! Streams a copy of a fill's body to the requester while the fill is still reading it.

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::app::http::{Body, BodyError, BodySource};

/// The channel itself is unbounded. The fill stops feeding it after this many chunks, or `max_object_size` bytes.
const MAX_CHUNKS: usize = 1 << 16;

enum Message {
    Chunk(Bytes),
    /// The fill has stopped reading, and the remainder comes directly from this body.
    HandOver(Body),
    End,
}

/// The fill's end. If it is dropped without [`end`](Self::end), the client sees a body that was cut short.
#[derive(Default)]
pub(super) struct Tee {
    /// `None` until it is opened, and after the client has disconnected.
    sender: Option<UnboundedSender<Message>>,
    chunks: usize,
}

impl Tee {
    /// Returns the requester's end.
    pub(super) fn open(&mut self) -> Body {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.sender = Some(sender);
        Body::OneWay(Box::new(TeeBody { receiver: Some(receiver), handed_over: None }))
    }

    pub(super) fn is_open(&self) -> bool {
        self.sender.is_some()
    }

    pub(super) fn is_full(&self) -> bool {
        self.chunks > MAX_CHUNKS
    }

    pub(super) fn send_chunk(&mut self, chunk: Bytes) {
        self.chunks += 1;
        self.send(Message::Chunk(chunk));
    }

    pub(super) fn hand_over(mut self, remainder: Body) {
        self.send(Message::HandOver(remainder));
    }

    pub(super) fn end(mut self) {
        self.send(Message::End);
    }

    fn send(&mut self, message: Message) {
        self.sender.take_if(|sender| sender.send(message).is_err());
    }
}

struct TeeBody {
    /// `None` once the fill has ended or handed over.
    receiver: Option<UnboundedReceiver<Message>>,
    handed_over: Option<Body>,
}

#[async_trait]
impl BodySource for TeeBody {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        if let Some(receiver) = &mut self.receiver {
            match receiver.recv().await.ok_or(BodyError::Broken)? {
                Message::Chunk(chunk) => return Ok(Some(chunk)),
                Message::HandOver(body) => self.handed_over = Some(body),
                Message::End => {}
            }
            self.receiver = None;
        }
        match &mut self.handed_over {
            Some(body) => body.next_chunk().await,
            None => Ok(None),
        }
    }
}
