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
        match Box::pin(self.open(stream, is_tls)).await {
            Ok(socket) => service::serve(&self.node, socket, peer.ip(), &self.closing).await,
            Err(error) => tracing::debug!(%peer, "connection not opened: {error:#}"),
        }
    }

    /// Does the TLS handshake, if any. The socket is unbuffered, because both protocols manage their own buffers.
    async fn open(&self, stream: TcpStream, is_tls: bool) -> anyhow::Result<Socket> {
        stream.set_nodelay(true)?;
        let stream = tokio::net::TcpStream::from_std(stream)?;
        if !is_tls {
            return Ok(Socket::Left(stream));
        }
        let stream = l4::stream::Stream::from(stream);
        let acceptor = Acceptor::from_server_config(self.tls.load_full().ok_or(io::Error::other("no certificate"))?);
        let mut closing = self.closing.clone();
        tokio::select! {
            done = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.tls_handshake(stream)) => Ok(Socket::Right(Box::new(done??))),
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
