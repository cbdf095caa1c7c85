//! A response body that is sent as it arrives, in constant memory.
//!
//! The bytes come from a [`BodySource`], which hides whether they are read from an origin, a cache fill or a file.

use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite};

use super::compress::Encoder;

/// A body of up to this many bytes is read whole before it is passed on, so that a slow client does not hold up the
/// origin.
pub(crate) const SMALL_BODY: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BodyError {
    TimedOut,
    /// The body is malformed or was cut short.
    Broken,
}

#[async_trait]
pub trait BodySource: Send + Sync {
    /// The next chunk, or `None` at the end. Must be cancel-safe: dropping the future loses no bytes.
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError>;
}

/// A source to which the client is still sending: a WebSocket, or an upload that the origin answered early.
#[async_trait]
pub trait DuplexSource: BodySource {
    async fn send_chunk(&mut self, chunk: &[u8]) -> Result<(), BodyError>;

    async fn finish_sending(&mut self) -> Result<(), BodyError>;

    /// The raw connection, after a `101 Switching Protocols`.
    fn into_upgraded(self: Box<Self>) -> Upgraded;
}

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A connection that no longer speaks HTTP.
pub struct Upgraded {
    pub io: Box<dyn Io>,
    /// Bytes that arrived together with the last HTTP head. They come before anything read from `io`.
    pub buffered: Bytes,
    pub read_timeout: Option<Duration>,
}

pub enum Body {
    OneWay(Box<dyn BodySource>),
    Duplex(Box<dyn DuplexSource>),
}

impl Body {
    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        match self {
            Self::OneWay(source) => source.next_chunk().await,
            Self::Duplex(source) => source.next_chunk().await,
        }
    }
}

/// A body on its way to a client, compressed on the fly if it has an encoder.
pub struct BodyStream {
    pub body: Body,
    encoder: Option<Encoder>,
    read_ahead: Option<Bytes>,
}

impl BodyStream {
    pub fn new(body: Body, encoder: Option<Encoder>) -> Self {
        Self { body, encoder, read_ahead: None }
    }

    /// Reads the whole body, if it has at most `limit` bytes. Otherwise returns `None`, and the bytes that were read
    /// are the next chunk.
    pub async fn collect(&mut self, limit: usize) -> Result<Option<Bytes>, BodyError> {
        let Some(first) = self.next_chunk().await? else { return Ok(Some(Bytes::new())) };
        let mut whole = BytesMut::from(first);
        while whole.len() <= limit {
            match self.next_chunk().await? {
                Some(chunk) => whole.extend_from_slice(&chunk),
                None => return Ok(Some(whole.freeze())),
            }
        }
        self.read_ahead = Some(whole.freeze());
        Ok(None)
    }

    /// The next bytes to send, which may be empty, or `None` at the end. Cancel-safe.
    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        if self.read_ahead.is_some() {
            return Ok(self.read_ahead.take());
        }
        let chunk = self.body.next_chunk().await?;
        let Some(encoder) = &mut self.encoder else { return Ok(chunk) };
        let compressed = encoder.compress(chunk.as_deref().unwrap_or_default(), chunk.is_none());
        if chunk.is_none() {
            self.encoder = None;
        }
        compressed.map(Some).map_err(|_| BodyError::Broken)
    }
}
