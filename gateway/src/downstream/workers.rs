//! The threads that serve clients. Each has a runtime of its own, and a connection stays on one thread for life.
//!
//! Pingora's listening service leaves every socket with the accepting thread's poller, which then has to wake the
//! other threads for each request. Here a socket is polled by the thread that serves it.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use pingora::listeners::tls::Acceptor;
use pingora::protocols::l4;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::proxy_protocol::{self, Proxied};
use super::service;
use super::socket::Socket;
use crate::app::proxy::{Node, threads};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Workers {
    runtimes: Vec<Handle>,
    node: Arc<Node>,
    tls: ArcSwapOption<rustls::ServerConfig>,
    connection_permits: Arc<Semaphore>,
    max_connections: usize,
    close: watch::Sender<bool>,
    /// Only ever cloned, never read, so that even a clone made after the change sees it as new.
    closing: watch::Receiver<bool>,
}

impl Workers {
    /// The threads last as long as the process.
    pub(crate) fn start(threads: usize, max_connections: usize, node: Arc<Node>) -> io::Result<Arc<Self>> {
        let start_one = |number| threads::start(format!("worker-{number}"));
        let (close, closing) = watch::channel(false);
        Ok(Arc::new(Self {
            runtimes: (0..threads).map(start_one).collect::<io::Result<_>>()?,
            node,
            tls: ArcSwapOption::empty(),
            connection_permits: Arc::new(Semaphore::new(max_connections)),
            max_connections,
            close,
            closing,
        }))
    }

    /// Sets the certificates for new handshakes.
    pub(crate) fn use_tls(&self, config: rustls::ServerConfig) {
        self.tls.store(Some(Arc::new(config)));
    }

    pub(crate) fn connections(&self) -> usize {
        self.max_connections - self.connection_permits.available_permits()
    }

    /// Tells every connection to close as soon as it is idle.
    pub(crate) fn close_connections(&self) {
        self.close.send_replace(true);
    }

    /// Accepts from this socket until `accepting` is shut down.
    pub(crate) fn accept(
        self: &Arc<Self>,
        socket: TcpListener,
        is_tls: bool,
        accepting: &mut JoinSet<()>,
    ) -> io::Result<()> {
        let runtime = &self.runtimes[accepting.len() % self.runtimes.len()];
        let _entered = runtime.enter();
        accepting.spawn(self.clone().accept_loop(socket.try_into()?, is_tls));
        Ok(())
    }

    /// Assigns connections to the threads round-robin.
    async fn accept_loop(self: Arc<Self>, socket: tokio::net::TcpListener, is_tls: bool) {
        for runtime in self.runtimes.iter().cycle() {
            let (stream, peer) = next_client(&socket).await;
            // Take the permit only after accepting, so that an idle listener does not hold one.
            let Ok(permit) = self.connection_permits.clone().acquire_owned().await else { return };
            let workers = self.clone();
            runtime.spawn(async move {
                workers.serve(stream, peer, is_tls).await;
                drop(permit);
            });
        }
    }

    async fn serve(&self, stream: TcpStream, peer: SocketAddr, is_tls: bool) {
        // Boxed, so that the TLS handshake's state is freed afterwards instead of enlarging every idle connection.
        match Box::pin(self.open(stream, peer, is_tls)).await {
            Ok((socket, Proxied { client, was_tls })) => {
                service::serve(&self.node, socket, client.unwrap_or(peer.ip()), was_tls, &self.closing).await;
            }
            Err(error) => tracing::debug!(%peer, "connection not opened: {error:#}"),
        }
    }

    /// Reads the PROXY protocol's header and does the TLS handshake, if any. The socket is unbuffered, because both
    /// versions of HTTP manage their own buffers.
    async fn open(&self, stream: TcpStream, peer: SocketAddr, is_tls: bool) -> anyhow::Result<(Socket, Proxied)> {
        stream.set_nodelay(true)?;
        let mut stream = tokio::net::TcpStream::from_std(stream)?;
        let proxied = self.read_proxy_header(&mut stream, peer).await?;
        if !is_tls {
            return Ok((Socket::Left(stream), proxied));
        }
        let acceptor = Acceptor::from_server_config(self.tls.load_full().ok_or(io::Error::other("no certificate"))?);
        let stream =
            self.in_time(HANDSHAKE_TIMEOUT, acceptor.tls_handshake(l4::stream::Stream::from(stream))).await??;
        Ok((Socket::Right(Box::new(stream)), proxied))
    }

    async fn read_proxy_header(&self, stream: &mut tokio::net::TcpStream, peer: SocketAddr) -> anyhow::Result<Proxied> {
        let timeout = {
            let config = &self.node.snapshot.load().config;
            (config.client.proxy_protocol && config.trusted_proxies.contains(peer.ip()))
                .then_some(config.client.header_timeout)
        };
        let Some(timeout) = timeout else { return Ok(Proxied::default()) };
        let read = self.in_time(timeout, proxy_protocol::read(stream)).await?;
        if read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidData) {
            let cause = "is in trusted_proxies but sent no valid PROXY protocol header, so its connection is closed";
            self.node.observer().warn(format_args!("{} {cause}", peer.ip()));
        }
        Ok(read?)
    }

    async fn in_time<T>(&self, limit: Duration, step: impl Future<Output = T>) -> anyhow::Result<T> {
        let mut closing = self.closing.clone();
        tokio::select! {
            done = tokio::time::timeout(limit, step) => Ok(done?),
            _ = closing.changed() => anyhow::bail!("the gateway is stopping"),
        }
    }
}

/// Returns a standard stream, so that it can be registered with the runtime of the thread that will serve it.
async fn next_client(socket: &tokio::net::TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match socket.accept().await.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok(client) => return client,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
