//! An upstream's response body as a [`BodySource`].

use async_trait::async_trait;
use bytes::Bytes;

use super::exchange::Exchange;
use crate::app::http::{Body, BodyError, BodySource, DuplexSource, Upgraded};

/// The body of a response to a request that was sent whole. At its end the connection returns to the pool.
pub(crate) fn response_body(exchange: Box<Exchange>) -> Body {
    Body::OneWay(Box::new(OneWay(Some(exchange))))
}

/// The body of a response that began while the client was still sending. Its connection is never reused.
pub(crate) fn duplex_body(exchange: Box<Exchange>) -> Body {
    Body::Duplex(Box::new(Duplex(exchange)))
}

/// `None` once the body has ended.
struct OneWay(Option<Box<Exchange>>);

struct Duplex(Box<Exchange>);

#[async_trait]
impl BodySource for OneWay {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        let Some(exchange) = &mut self.0 else { return Ok(None) };
        let chunk = exchange.read_body().await?.map(Bytes::copy_from_slice);
        if let Some(exchange) = self.0.take_if(|_| chunk.is_none()) {
            exchange.finish().await;
        }
        Ok(chunk)
    }
}

#[async_trait]
impl BodySource for Duplex {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        Ok(self.0.read_body().await?.map(Bytes::copy_from_slice))
    }
}

#[async_trait]
impl DuplexSource for Duplex {
    async fn send_chunk(&mut self, chunk: &[u8]) -> Result<(), BodyError> {
        Ok(self.0.write_body(chunk).await?)
    }

    async fn finish_sending(&mut self) -> Result<(), BodyError> {
        Ok(self.0.finish_body().await?)
    }

    fn into_upgraded(self: Box<Self>) -> Upgraded {
        self.0.upgrade()
    }
}
