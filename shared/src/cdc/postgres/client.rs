//! A connection to PostgreSQL, over `postgres-protocol`'s messages. The usual clients cannot stream a replication slot.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use crate::cdc::tls::TlsMode;
use crate::cdc::url::DatabaseUrl;

/// The `application_name` of every connection.
pub(super) const APPLICATION: &str = "levee";
/// A larger message, which can only be a row, is skipped instead of being held in memory.
const MAX_MESSAGE: usize = 16 << 20;
const READ_SIZE: usize = 64 << 10;
/// `postgres-protocol` does not know this message, with which streaming begins.
const COPY_BOTH_RESPONSE: u8 = b'W';

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(super) struct Client {
    socket: Box<dyn Socket>,
    incoming: BytesMut,
    /// What the next [`receive`](Self::receive) sends first.
    pub outgoing: BytesMut,
    /// How much of a skipped message has yet to arrive.
    skipping: usize,
}

pub(super) enum Received {
    Message(Message),
    StreamBegins,
    TooLarge,
}

#[derive(Debug, Default, thiserror::Error)]
#[error("{message}")]
pub(super) struct ServerError {
    /// The SQLSTATE.
    code: String,
    message: String,
}

impl ServerError {
    pub(super) fn code_of(error: &anyhow::Error) -> Option<&str> {
        error.downcast_ref::<Self>().map(|error| &*error.code)
    }

    fn parse(body: &ErrorResponseBody) -> Self {
        let mut error = Self::default();
        for field in body.fields().iterator().map_while(Result::ok) {
            match field.type_() {
                b'C' => error.code = String::from_utf8_lossy(field.value_bytes()).into(),
                b'M' => error.message = String::from_utf8_lossy(field.value_bytes()).into(),
                _ => {}
            }
        }
        error
    }
}

impl Client {
    /// `stream_encoding` makes it a replication connection.
    pub(super) async fn connect(url: &DatabaseUrl, stream_encoding: Option<&str>) -> anyhow::Result<Self> {
        let mut client =
            Self { socket: open(url).await?, incoming: BytesMut::new(), outgoing: BytesMut::new(), skipping: 0 };
        let parameters = [
            ("user", &*url.user),
            ("database", &url.database),
            ("application_name", APPLICATION),
            ("client_encoding", stream_encoding.unwrap_or("UTF8")),
            ("DateStyle", "ISO"),
            // Levee's own commits must be flushed, and need not wait for a standby.
            ("synchronous_commit", "local"),
            // A statement that Levee has given up on must not stay in the server, holding a lock or the slot.
            if stream_encoding.is_some() { ("replication", "database") } else { ("statement_timeout", "15s") },
        ];
        frontend::startup_message(parameters, &mut client.outgoing)?;
        client.log_in(url).await?;
        Ok(client)
    }

    async fn log_in(&mut self, url: &DatabaseUrl) -> anyhow::Result<()> {
        let password = || url.password.as_deref().map(str::as_bytes).context("the server wants a password");
        let mut scram = None;
        loop {
            let Received::Message(message) = self.receive().await? else { bail!("the server is not PostgreSQL") };
            let out = &mut self.outgoing;
            match (message, &mut scram) {
                (Message::AuthenticationCleartextPassword, _) => frontend::password_message(password()?, out)?,
                (Message::AuthenticationMd5Password(body), _) => {
                    frontend::password_message(
                        md5_hash(url.user.as_bytes(), password()?, body.salt()).as_bytes(),
                        out,
                    )?;
                }
                (Message::AuthenticationSasl(_), _) => {
                    let exchange = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                    frontend::sasl_initial_response(SCRAM_SHA_256, exchange.message(), out)?;
                }
                (Message::AuthenticationSaslContinue(body), Some(exchange)) => {
                    exchange.update(body.data())?;
                    frontend::sasl_response(exchange.message(), out)?;
                }
                (Message::AuthenticationSaslFinal(body), Some(exchange)) => {
                    exchange.finish(body.data())?;
                    scram = None;
                }
                (Message::ReadyForQuery(_), None) => return Ok(()),
                (
                    Message::AuthenticationOk
                    | Message::ParameterStatus(_)
                    | Message::BackendKeyData(_)
                    | Message::NoticeResponse(_),
                    None,
                ) => {}
                _ => bail!("the server wants another login than a password or a certificate"),
            }
        }
    }

    /// The rows of one or more statements, as text. NULL is empty.
    pub(super) async fn query(&mut self, sql: &str) -> anyhow::Result<Vec<Vec<String>>> {
        frontend::query(sql, &mut self.outgoing)?;
        let mut rows = Vec::new();
        loop {
            match self.receive().await? {
                Received::Message(Message::DataRow(row)) => {
                    let text = |range: Option<_>| {
                        Ok(String::from_utf8_lossy(&row.buffer()[range.unwrap_or(0..0)]).into_owned())
                    };
                    rows.push(row.ranges().map(text).collect()?);
                }
                Received::Message(Message::ReadyForQuery(_)) | Received::StreamBegins => return Ok(rows),
                _ => {}
            }
        }
    }

    /// For a query with `N` columns.
    pub(super) async fn rows<const N: usize>(&mut self, sql: &str) -> anyhow::Result<Vec<[String; N]>> {
        let rows = self.query(sql).await?.into_iter().map(|row| row.try_into().ok());
        rows.collect::<Option<_>>().context("the server gave other columns than it was asked for")
    }

    /// The last row.
    pub(super) async fn row(&mut self, sql: &str) -> anyhow::Result<Vec<String>> {
        self.query(sql).await?.pop().context("the server gave no row")
    }

    /// Cancel-safe. An error from the server is returned as a [`ServerError`].
    pub(super) async fn receive(&mut self) -> anyhow::Result<Received> {
        self.socket.write_all_buf(&mut self.outgoing).await?;
        self.socket.flush().await?;
        loop {
            let skipped = self.skipping.min(self.incoming.len());
            self.incoming.advance(skipped);
            self.skipping -= skipped;
            if let Some(header) = Header::parse(&self.incoming)? {
                let size = 1 + header.len() as usize;
                if size > MAX_MESSAGE || header.tag() == COPY_BOTH_RESPONSE {
                    self.skipping = size;
                    return Ok(if size > MAX_MESSAGE { Received::TooLarge } else { Received::StreamBegins });
                }
                match Message::parse(&mut self.incoming)? {
                    Some(Message::ErrorResponse(body)) => bail!(ServerError::parse(&body)),
                    Some(message) => return Ok(Received::Message(message)),
                    None => {}
                }
            }
            if self.incoming.capacity() - self.incoming.len() < READ_SIZE / 8 {
                self.incoming.reserve(READ_SIZE);
            }
            ensure!(self.socket.read_buf(&mut self.incoming).await? > 0, "the server has closed the connection");
        }
    }
}

impl Drop for Client {
    /// Says goodbye if that needs no waiting. The server logs a connection that just closes.
    fn drop(&mut self) {
        frontend::terminate(&mut self.outgoing);
        let _ = futures::FutureExt::now_or_never(self.socket.write_all_buf(&mut self.outgoing));
    }
}

async fn open(url: &DatabaseUrl) -> anyhow::Result<Box<dyn Socket>> {
    if let Some(path) = &url.socket {
        return Ok(Box::new(UnixStream::connect(path).await?));
    }
    let mut socket = TcpStream::connect((&*url.host, url.port)).await?;
    socket.set_nodelay(true)?;
    if url.tls.mode == TlsMode::Disable {
        return Ok(Box::new(socket));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    match socket.read_u8().await? {
        b'S' => {
            let connector = TlsConnector::from(Arc::new(url.tls.client_config()?));
            Ok(Box::new(connector.connect(ServerName::try_from(url.host.clone())?, socket).await?))
        }
        b'N' if url.tls.mode == TlsMode::Prefer => Ok(Box::new(socket)),
        b'N' => bail!("the server does not offer TLS"),
        _ => bail!("the server is not PostgreSQL, or has no connection left"),
    }
}
