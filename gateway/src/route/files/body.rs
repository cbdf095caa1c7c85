//! An open file as a [`BodySource`].

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, Take};

use crate::app::http::{Body, BodyError, BodySource};

const CHUNK_SIZE: u64 = 64 * 1024;

pub(crate) fn file_body(file: Take<File>) -> Body {
    Body::OneWay(Box::new(FileBody(file)))
}

struct FileBody(Take<File>);

#[async_trait]
impl BodySource for FileBody {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        let remaining = self.0.limit();
        if remaining == 0 {
            return Ok(None);
        }
        let mut chunk = BytesMut::with_capacity(remaining.min(CHUNK_SIZE) as usize);
        match self.0.read_buf(&mut chunk).await {
            // An early end means that the file was truncated after its length was sent.
            Ok(0) | Err(_) => Err(BodyError::Broken),
            Ok(_) => Ok(Some(chunk.freeze())),
        }
    }
}
