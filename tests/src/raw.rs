//! A client that sends exact HTTP/1 bytes, and the message parsing that it shares with the mock origin.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::{Response, with_timeout};

pub(crate) const MAX_HEADERS: usize = 512;
const MAX_TRAILERS: usize = 16;

/// One connection.
pub struct RawConnection {
    pub stream: BufReader<TcpStream>,
}

impl RawConnection {
    pub async fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).await.expect("the server listens");
        stream.set_nodelay(true).expect("a TCP socket");
        Self { stream: BufReader::new(stream) }
    }

    /// A server may answer and close before it has read everything, so a failed write is left for the read to show.
    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = with_timeout("the server reads", self.stream.write_all(bytes.as_ref())).await;
    }

    /// Sends a request and reads its response.
    pub async fn round_trip(&mut self, request: impl AsRef<[u8]>) -> Response {
        let request = request.as_ref();
        self.send(request).await;
        self.read(request.starts_with(b"HEAD ")).await.expect("a whole response")
    }

    /// Reads the next response, which may be an interim one. `is_head` says that the request was a HEAD. An error if
    /// the connection ends before the response does.
    pub async fn read(&mut self, is_head: bool) -> io::Result<Response> {
        read_response(&mut self.stream, is_head, &mut HeaderMap::new()).await
    }

    /// Whatever else arrives until the server closes or resets the connection.
    pub async fn read_until_closed(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        let _ = with_timeout("the server closes the connection", self.stream.read_to_end(&mut rest)).await;
        rest
    }
}

/// Reads one response, which may be an interim one, and puts its trailers in `trailers`.
pub(crate) async fn read_response(
    stream: &mut (impl AsyncBufRead + Unpin),
    is_head: bool,
    trailers: &mut HeaderMap,
) -> io::Result<Response> {
    with_timeout("a response arrives", async {
        let head = read_head(stream).await?;
        let mut lines = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut lines);
        response.parse(&head).unwrap_or_else(|error| panic!("{error} in {}", head.escape_ascii()));
        let (status, headers) = (response.code.expect("a status line"), header_map(response.headers));
        let mut body = Vec::new();
        let has_body = !is_head && !matches!(status, 100..200 | 204 | 304);
        if has_body && read_body(stream, &headers, &mut body, trailers).await?.is_none() {
            stream.read_to_end(&mut body).await?;
        }
        Ok(Response { status, headers, body: body.into() })
    })
    .await
}

pub(crate) fn chunk(part: &[u8]) -> Bytes {
    [format!("{:x}\r\n", part.len()).as_bytes(), part, b"\r\n"].concat().into()
}

/// The end of a chunked body.
pub(crate) fn last_chunk(trailers: &[(impl AsRef<str>, impl AsRef<str>)]) -> Bytes {
    let lines: String =
        trailers.iter().map(|(name, value)| format!("{}: {}\r\n", name.as_ref(), value.as_ref())).collect();
    format!("0\r\n{lines}\r\n").into()
}

pub(crate) fn header_map(lines: &[httparse::Header]) -> HeaderMap {
    let name = |line: &httparse::Header| HeaderName::try_from(line.name).expect("httparse checked the name");
    lines.iter().map(|line| (name(line), HeaderValue::from_bytes(line.value).expect("and the value"))).collect()
}

/// Reads lines up to and including an empty one.
pub(crate) async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while head != b"\r\n" && !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

/// Copies the body that the headers announce and returns its length, or `None` if they announce none.
pub(crate) async fn read_body(
    stream: &mut (impl AsyncBufRead + Unpin),
    headers: &HeaderMap,
    body: &mut (impl AsyncWrite + Unpin),
    trailers: &mut HeaderMap,
) -> io::Result<Option<u64>> {
    if !headers.contains_key("transfer-encoding") {
        let Some(length) = headers.get("content-length") else { return Ok(None) };
        let length = length.to_str().map_err(io::Error::other)?.parse().map_err(io::Error::other)?;
        return copy_exactly(stream, length, body).await.map(Some);
    }
    let mut total = 0;
    loop {
        let mut line = Vec::new();
        stream.read_until(b'\n', &mut line).await?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(io::Error::other(format!("not a chunk's size: {}", line.escape_ascii())));
        };
        total += copy_exactly(stream, size, body).await?;
        // The end of the chunk's line or, after the last chunk, the trailers.
        let end = read_head(stream).await?;
        if size == 0 {
            let mut lines = [httparse::EMPTY_HEADER; MAX_TRAILERS];
            *trailers = header_map(httparse::parse_headers(&end, &mut lines).map_err(io::Error::other)?.unwrap().1);
            return Ok(Some(total));
        }
    }
}

async fn copy_exactly(
    stream: &mut (impl AsyncBufRead + Unpin),
    length: u64,
    body: &mut (impl AsyncWrite + Unpin),
) -> io::Result<u64> {
    let copied = tokio::io::copy_buf(&mut stream.take(length), body).await?;
    if copied == length { Ok(length) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
