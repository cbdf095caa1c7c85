//! A body that is sent as it comes, in constant memory.

use bytes::{Bytes, BytesMut};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, Take};
use tokio::sync::mpsc::UnboundedReceiver;

use super::compress::Encoder;
use crate::app::upstream::{Exchange, UpstreamError};

const FILE_READ: u64 = 64 * 1024;

pub struct BodyStream {
    pub body: Body,
    pub encoder: Option<Encoder>,
    read_ahead: Option<Bytes>,
}

pub enum Body {
    Origin(Box<Exchange>),
    /// From an origin to which the client is still sending: a WebSocket, or an upload that was answered early.
    Duplex(Box<Exchange>),
    /// A body that a fill reads on behalf of the cache. The fill bounds what it queues by the object limit.
    Filling(UnboundedReceiver<TeeMessage>),
    File(Take<File>),
    Ended,
}

pub enum TeeMessage {
    Data(Bytes),
    /// The fill has given up storing the body: the rest comes straight from the origin.
    HandedOver(Box<Exchange>),
    End,
}

impl BodyStream {
    pub fn new(body: Body, encoder: Option<Encoder>) -> Self {
        Self { body, encoder, read_ahead: None }
    }

    /// The whole body, if it has at most `limit` bytes. Otherwise what was read stays for [`next`](Self::next).
    pub async fn gather(&mut self, limit: usize) -> Result<Option<Bytes>, UpstreamError> {
        let Some(first) = self.next().await? else { return Ok(Some(Bytes::new())) };
        let mut whole = BytesMut::from(first);
        while whole.len() <= limit {
            match self.next().await? {
                Some(bytes) => whole.extend_from_slice(&bytes),
                None => return Ok(Some(whole.freeze())),
            }
        }
        self.read_ahead = Some(whole.freeze());
        Ok(None)
    }

    /// The next bytes to send, or `None` at the end. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>, UpstreamError> {
        if self.read_ahead.is_some() {
            return Ok(self.read_ahead.take());
        }
        let bytes = self.body.next().await?;
        let Some(encoder) = &mut self.encoder else { return Ok(bytes) };
        let encoded = encoder.encode(bytes.as_deref().unwrap_or_default(), bytes.is_none())?;
        if bytes.is_none() {
            self.encoder = None;
        }
        Ok(Some(encoded))
    }
}

impl Body {
    async fn next(&mut self) -> Result<Option<Bytes>, UpstreamError> {
        loop {
            match self {
                Self::Origin(exchange) | Self::Duplex(exchange) => {
                    let bytes = exchange.session.read_body_bytes().await?;
                    if bytes.is_none()
                        && let Self::Origin(exchange) = std::mem::replace(self, Self::Ended)
                    {
                        exchange.finish().await;
                    }
                    return Ok(bytes);
                }
                Self::Filling(pieces) => match pieces.recv().await.ok_or(UpstreamError::Broken)? {
                    TeeMessage::Data(bytes) => return Ok(Some(bytes)),
                    TeeMessage::HandedOver(exchange) => *self = Self::Origin(exchange),
                    TeeMessage::End => *self = Self::Ended,
                },
                Self::File(file) if file.limit() == 0 => return Ok(None),
                Self::File(file) => {
                    let mut bytes = BytesMut::with_capacity(file.limit().min(FILE_READ) as usize);
                    let read = file.read_buf(&mut bytes).await;
                    return read
                        .ok()
                        .filter(|&read| read > 0)
                        .map(|_| Some(bytes.freeze()))
                        .ok_or(UpstreamError::Broken);
                }
                Self::Ended => return Ok(None),
            }
        }
    }
}
