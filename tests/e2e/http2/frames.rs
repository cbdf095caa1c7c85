//! HTTP/2 frames written and read by hand (RFC 9113, 4.1), for what the `h2` crate would not send.

use levee_tests::{HOST, with_timeout};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::site::{Io, Site, Transport};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub const ACK: u8 = 1;
pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A request's pseudo-headers as HPACK literals, each named by its place in the static table (RFC 7541, 6.2.2).
pub fn header_block(transport: Transport, method: &str, path: &str) -> Vec<u8> {
    let fields = [(2, method), (6, transport.scheme()), (1, HOST), (4, path)];
    fields.iter().flat_map(|&(name, value)| [&[name, value.len() as u8], value.as_bytes()].concat()).collect()
}

/// The whole of a client's `nth` request, counted from 0.
pub fn request(nth: u32, block: &[u8]) -> Vec<u8> {
    frame(HEADERS, END_HEADERS | END_STREAM, 2 * nth + 1, block)
}

pub fn cancellation(nth: u32) -> Vec<u8> {
    frame(RST_STREAM, 0, 2 * nth + 1, &u32::from(h2::Reason::CANCEL).to_be_bytes())
}

pub struct FrameConnection {
    pub stream: Box<dyn Io>,
}

impl FrameConnection {
    /// Connects to the gateway and exchanges settings.
    pub async fn open(site: &Site, transport: Transport) -> Self {
        let mut connection = Self { stream: site.connect(transport).await };
        connection.send(&[PREFACE, &frame(SETTINGS, 0, 0, &[])].concat()).await;
        connection.read_until(SETTINGS).await.expect("the gateway speaks HTTP/2");
        connection.send(&frame(SETTINGS, ACK, 0, &[])).await;
        connection
    }

    /// The peer may close before it has read everything, so a failed write is left for the read to show.
    pub async fn send(&mut self, bytes: &[u8]) {
        let _ = with_timeout("the peer reads", self.try_send(bytes)).await;
    }

    pub async fn try_send(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    /// The payload of the next frame of this kind, or `None` if the connection ends first.
    pub async fn read_until(&mut self, kind: u8) -> Option<Vec<u8>> {
        with_timeout(&format!("a frame of type {kind} arrives, or the connection ends"), async {
            loop {
                let mut head = [0; 9];
                self.stream.read_exact(&mut head).await.ok()?;
                let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
                self.stream.read_exact(&mut payload).await.ok()?;
                if head[3] == kind {
                    return Some(payload);
                }
            }
        })
        .await
    }
}
