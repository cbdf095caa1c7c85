//! Reads the header with which a load balancer that forwards TCP names its client: the PROXY protocol, versions 1 and 2.

use std::io;
use std::net::IpAddr;

use proxy_header::{Error, ParseConfig, ProxyHeader};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// Far above what any load balancer sends, though version 2 allows 64 KiB.
const MAX_SIZE: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct Proxied {
    /// `None` for the load balancer's own connection, such as a health check.
    pub client: Option<IpAddr>,
    /// The load balancer has ended the client's TLS.
    pub was_tls: bool,
}

/// Takes the header from the socket, and not one byte more, because a TLS handshake may follow.
pub(super) async fn read(stream: &mut TcpStream) -> io::Result<Proxied> {
    let (mut buffer, mut taken) = (vec![0; 512], 0);
    loop {
        let seen = taken + stream.peek(&mut buffer[taken..]).await?;
        if seen == taken {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (proxied, end) = match ProxyHeader::parse(&buffer[..seen], ParseConfig::default()) {
            Ok((header, length)) => {
                let client = header.proxied_address().map(|addresses| addresses.source.ip());
                (Some(Proxied { client, was_tls: header.ssl().is_some_and(|ssl| ssl.client_ssl()) }), length)
            }
            Err(Error::BufferTooShort) if seen < MAX_SIZE => (None, seen),
            Err(_) => return Err(io::ErrorKind::InvalidData.into()),
        };
        stream.read_exact(&mut buffer[taken..end.max(taken)]).await?;
        match proxied {
            Some(proxied) => return Ok(proxied),
            None => taken = end,
        }
        buffer.resize((2 * taken).clamp(512, MAX_SIZE), 0);
    }
}
