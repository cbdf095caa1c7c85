//! A scripted origin that counts what it is asked. It speaks HTTP/1.1 itself, so a script can also speak it badly.

mod reply;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::raw::{MAX_HEADERS, header_map, read_body, read_head};
use crate::{eventually, free_address};
pub use reply::Reply;

const REQUESTS_KEPT: usize = 1_000;

/// A request as the origin got it.
#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    /// Path and query, as sent.
    pub target: String,
    pub headers: HeaderMap,
    /// Empty if the request has `X-Discard-Body`, which spares the test's memory a huge upload.
    pub body: Bytes,
    pub body_length: u64,
    /// 1 for the first request to this target, 2 for the second, and so on.
    pub nth: usize,
    /// 1 for a request on the origin's first connection, 2 on its second, and so on.
    pub connection: usize,
}

impl Received {
    /// The first line of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).and_then(|value| value.to_str().ok())
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }
}

#[derive(Default)]
struct Ledger {
    counts: HashMap<String, usize>,
    latest: VecDeque<Received>,
    connections: usize,
}

type Script = dyn Fn(&Received) -> Reply + Send + Sync;

/// Runs on the caller's runtime. Dropping it closes its port and its connections.
pub struct Origin {
    pub address: SocketAddr,
    ledger: Arc<Mutex<Ledger>>,
    task: JoinHandle<()>,
}

impl Origin {
    /// The script runs as each request arrives. To answer later, it returns a reply with [`Reply::after`].
    pub async fn start(script: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_at(free_address(), script).await
    }

    pub async fn start_at(address: SocketAddr, script: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind(address).await.expect("the origin's port is free");
        let ledger = Arc::<Mutex<Ledger>>::default();
        let task = tokio::spawn(accept(listener, Arc::new(script), ledger.clone()));
        Self { address, ledger, task }
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The configuration's table for an upstream called `origin`.
    pub fn upstream(&self) -> String {
        format!("[upstreams.origin]\nservers = [\"{}\"]\n", self.address)
    }

    /// How often this path and query was asked for.
    pub fn count(&self, target: &str) -> usize {
        self.ledger.lock().counts.get(target).copied().unwrap_or(0)
    }

    pub fn total(&self) -> usize {
        self.ledger.lock().counts.values().sum()
    }

    pub fn connections(&self) -> usize {
        self.ledger.lock().connections
    }

    /// The latest requests, oldest first.
    pub fn received(&self) -> Vec<Received> {
        self.ledger.lock().latest.iter().cloned().collect()
    }

    pub fn last(&self) -> Received {
        self.ledger.lock().latest.back().cloned().expect("the origin was asked")
    }

    /// Waits until the script has run at least `count` times for this target.
    pub async fn wait_for(&self, target: &str, count: usize) {
        eventually(&format!("the origin is asked {count} times for {target}"), async || self.count(target) >= count)
            .await;
    }

    /// Dies as a killed server would. Its counts can still be read.
    pub async fn stop(&self) {
        self.task.abort();
        eventually("the origin stops", async || self.task.is_finished()).await;
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, script: Arc<Script>, ledger: Arc<Mutex<Ledger>>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        ledger.lock().connections += 1;
        connections.spawn(serve(stream, ledger.lock().connections, script.clone(), ledger.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve(
    stream: TcpStream,
    connection: usize,
    script: Arc<Script>,
    ledger: Arc<Mutex<Ledger>>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = read_request(&mut stream, connection).await?;
        let is_head = request.method == "HEAD";
        let reply = {
            // The script runs under the lock, so that a test which sees the count knows that the reply is decided.
            let mut ledger = ledger.lock();
            request.nth = *ledger.counts.entry(request.target.clone()).and_modify(|count| *count += 1).or_insert(1);
            let reply = script(&request);
            if ledger.latest.len() == REQUESTS_KEPT {
                ledger.latest.pop_front();
            }
            ledger.latest.push_back(request);
            reply
        };
        if !reply.send(&mut stream, is_head).await? {
            return Ok(());
        }
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>, connection: usize) -> io::Result<Received> {
    let head = read_head(stream).await?;
    let (method, target, headers) = {
        let mut lines = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut lines);
        request.parse(&head).map_err(io::Error::other)?;
        let (method, target) = request.method.zip(request.path).ok_or(io::ErrorKind::InvalidData)?;
        (method.to_owned(), target.to_owned(), header_map(request.headers))
    };
    if headers.contains_key("expect") {
        stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
    }
    let mut body = Vec::new();
    let length = if headers.contains_key("x-discard-body") {
        read_body(stream, &headers, &mut tokio::io::sink()).await?
    } else {
        read_body(stream, &headers, &mut body).await?
    };
    Ok(Received { method, target, headers, body: body.into(), body_length: length.unwrap_or(0), nth: 0, connection })
}
