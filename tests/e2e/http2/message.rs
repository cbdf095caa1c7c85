//! Whole HTTP/2 messages with their trailers, for both the client and the mock origin.

use bytes::Bytes;
use h2::{RecvStream, SendStream};
use http::{HeaderMap, HeaderValue};

/// What follows a message's head.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

impl Content {
    pub fn body(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), trailers: None }
    }

    pub fn trailer(mut self, name: &'static str, value: &'static str) -> Self {
        self.trailers.get_or_insert_default().append(name, HeaderValue::from_static(value));
        self
    }

    /// If so, the head must end the stream.
    pub fn is_empty(&self) -> bool {
        self.body.is_empty() && self.trailers.is_none()
    }

    pub fn send(self, mut stream: SendStream<Bytes>) -> Result<(), h2::Error> {
        if !self.body.is_empty() {
            stream.send_data(self.body, self.trailers.is_none())?;
        }
        self.trailers.map_or(Ok(()), |trailers| stream.send_trailers(trailers))
    }
}

#[derive(Clone, Debug)]
pub struct Message<Head> {
    pub head: Head,
    pub content: Content,
}

impl<Head> Message<Head> {
    pub async fn read((head, mut stream): (Head, RecvStream)) -> Result<Self, h2::Error> {
        let mut body = Vec::new();
        while let Some(data) = stream.data().await.transpose()? {
            stream.flow_control().release_capacity(data.len())?;
            body.extend_from_slice(&data);
        }
        Ok(Self { head, content: Content { body: body.into(), trailers: stream.trailers().await? } })
    }
}
