//! A TCP proxy between one node and a server, with which a test delays or stops their traffic.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::free_address;

/// The delay in each direction. `None` means that the link is cut.
type Delay = Option<Duration>;

pub struct Link {
    pub address: SocketAddr,
    delay: watch::Sender<Delay>,
    blackholes: watch::Sender<()>,
    _task: JoinSet<()>,
}

impl Link {
    pub async fn to(server: SocketAddr) -> Self {
        let address = free_address();
        let listener = TcpListener::bind(address).await.expect("the link's port is free");
        let (delay, watched) = watch::channel(Some(Duration::ZERO));
        let (blackholes, mut blackholed) = watch::channel(());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                blackholed.mark_unchanged();
                connections.spawn(connect(client, server, watched.clone(), blackholed.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, delay, blackholes, _task: task }
    }

    /// The `[redis]` table of a node behind this link.
    pub fn toml(&self) -> String {
        format!("[redis]\nurl = \"redis://{}\"\n", self.address)
    }

    /// Holds every byte and closes nothing, as a pulled cable does.
    pub fn cut(&self) {
        self.delay.send_replace(None);
    }

    /// Open connections never receive anything again, while new ones work, as when the server's host is replaced.
    pub fn blackhole(&self) {
        self.blackholes.send_replace(());
    }

    pub fn slow(&self, each_way: Duration) {
        self.delay.send_replace(Some(each_way));
    }

    pub fn restore(&self) {
        self.slow(Duration::ZERO);
    }
}

async fn connect(
    mut client: TcpStream,
    server: SocketAddr,
    delay: watch::Receiver<Delay>,
    mut blackholed: watch::Receiver<()>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        ended = carry(from_client, to_server, delay.clone()) => return ended,
        ended = carry(from_server, to_client, delay) => return ended,
        _ = blackholed.changed() => {}
    }
    drop(server);
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}

async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, mut delay: watch::Receiver<Delay>) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).await?;
        let delay = delay.wait_for(Option::is_some).await.map_err(io::Error::other)?.unwrap_or_default();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        if length == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
    }
}
