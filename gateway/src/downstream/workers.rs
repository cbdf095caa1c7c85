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
use pingora::protocols::{GetSocketDigest, SocketDigest, Stream, UniqueID, l4};
use pingora::services::listening::Service;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::h1::Lane;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Workers {
    runtimes: Vec<Handle>,
    lane: Arc<Lane>,
    tls: ArcSwapOption<rustls::ServerConfig>,
    places: Arc<Semaphore>,
    max_connections: usize,
    close: watch::Sender<bool>,
    /// Never read, so that a clone sees the change even if it is made afterwards.
    closing: watch::Receiver<bool>,
}

impl Workers {
    /// The threads last as long as the process.
    pub fn start(threads: usize, max_connections: usize, lane: Lane) -> io::Result<Arc<Self>> {
        let start_one = |number| crate::app::proxy::threads::start(format!("worker-{number}"));
        let (close, closing) = watch::channel(false);
        Ok(Arc::new(Self {
            runtimes: (0..threads).map(start_one).collect::<io::Result<_>>()?,
            lane: Arc::new(lane),
            tls: ArcSwapOption::empty(),
            places: Arc::new(Semaphore::new(max_connections)),
            max_connections,
            close,
            closing,
        }))
    }

    /// For the handshakes from now on.
    pub fn use_tls(&self, config: rustls::ServerConfig) {
        self.tls.store(Some(Arc::new(config)));
    }

    pub fn connections(&self) -> usize {
        self.max_connections - self.places.available_permits()
    }

    /// Tells every connection to close as soon as it is idle.
    pub fn close_connections(&self) {
        self.close.send_replace(true);
    }

    /// Accepts from this socket until `accepting` is shut down.
    pub fn accept(self: &Arc<Self>, socket: TcpListener, is_tls: bool, accepting: &mut JoinSet<()>) -> io::Result<()> {
        let runtime = &self.runtimes[accepting.len() % self.runtimes.len()];
        let _inside = runtime.enter();
        accepting.spawn(self.clone().deal(socket.try_into()?, is_tls));
        Ok(())
    }

    /// Deals connections to the threads in turn.
    async fn deal(self: Arc<Self>, socket: tokio::net::TcpListener, is_tls: bool) {
        for runtime in self.runtimes.iter().cycle() {
            let (stream, peer) = next_client(&socket).await;
            // Taken only once a client is there, so that a quiet listener holds no place.
            let Ok(place) = self.places.clone().acquire_owned().await else { return };
            let workers = self.clone();
            runtime.spawn(async move {
                workers.serve(stream, peer, is_tls).await;
                drop(place);
            });
        }
    }

    async fn serve(&self, stream: TcpStream, peer: SocketAddr, is_tls: bool) {
        // Boxed, so that the handshake's state is not part of what an idle connection holds.
        match Box::pin(self.open(stream, peer, is_tls)).await {
            Ok(stream) => Service::handle_event(stream, self.lane.clone(), self.closing.clone()).await,
            Err(error) => tracing::debug!(%peer, "connection not opened: {error:#}"),
        }
    }

    /// The stream has no buffers: the lane brings its own while a request is under way.
    async fn open(&self, stream: TcpStream, peer: SocketAddr, is_tls: bool) -> anyhow::Result<Stream> {
        stream.set_nodelay(true)?;
        let mut stream = l4::stream::Stream::from(tokio::net::TcpStream::from_std(stream)?);
        let digest = SocketDigest::from_raw_fd(stream.id());
        digest.peer_addr.get_or_init(|| Some(peer.into()));
        stream.set_socket_digest(digest);
        if !is_tls {
            return Ok(Box::new(stream));
        }
        let acceptor = Acceptor::from_server_config(self.tls.load_full().ok_or(io::Error::other("no certificate"))?);
        let mut closing = self.closing.clone();
        tokio::select! {
            done = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.tls_handshake(stream)) => Ok(Box::new(done??)),
            _ = closing.changed() => anyhow::bail!("the gateway is stopping"),
        }
    }
}

/// The stream belongs to no runtime yet.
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
