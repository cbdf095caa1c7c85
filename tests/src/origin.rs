//! A mock origin that records its requests. It writes HTTP/1.1 by hand, so a test can also send malformed responses.
//!
//! Three request headers change how it reads a request's body:
//!
//! - `X-Discard-Body`: it counts the bytes and does not keep them.
//! - `X-Ignore-Expect`: it sends no `100 Continue`, and waits for the body.
//! - `X-Ignore-Body`: it answers after the head, and then neither reads from the connection nor closes it.

mod response;

use std::collections::{HashMap, HashSet, VecDeque};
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
pub use response::MockResponse;

const REQUESTS_KEPT: usize = 1_000;

/// A request as the origin got it.
#[derive(Clone, Debug)]
pub struct ReceivedRequest {
    pub method: String,
    /// Path and query, as sent.
    pub target: String,
    pub headers: HeaderMap,
    /// Empty if the request has `X-Discard-Body`, which spares the test's memory a huge upload.
    pub body: Bytes,
    pub body_length: u64,
    pub trailers: HeaderMap,
    /// 1 for the first request to this target, 2 for the second, and so on.
    pub nth: usize,
    /// 1 for a request on the origin's first connection, 2 on its second, and so on.
    pub connection: usize,
}

impl ReceivedRequest {
    /// The first header line with this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).and_then(|value| value.to_str().ok())
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }
}

#[derive(Default)]
struct RequestLog {
    counts: HashMap<String, usize>,
    latest: VecDeque<ReceivedRequest>,
    connections: usize,
    /// The connections that were closed while a response on them was unfinished.
    hang_ups: HashSet<usize>,
}

type Handler = dyn Fn(&ReceivedRequest) -> MockResponse + Send + Sync;

/// Runs on the caller's runtime. Dropping it closes its port and its connections.
pub struct Origin {
    pub address: SocketAddr,
    log: Arc<Mutex<RequestLog>>,
    task: JoinHandle<()>,
}

impl Origin {
    /// The handler runs as each request arrives. To delay its response, it uses [`MockResponse::after`].
    pub async fn start(handler: impl Fn(&ReceivedRequest) -> MockResponse + Send + Sync + 'static) -> Self {
        Self::start_at(free_address(), handler).await
    }

    pub async fn start_at(
        address: SocketAddr,
        handler: impl Fn(&ReceivedRequest) -> MockResponse + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).await.expect("the origin's port is free");
        let log = Arc::<Mutex<RequestLog>>::default();
        let task = tokio::spawn(accept(listener, Arc::new(handler), log.clone()));
        Self { address, log, task }
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The configuration's table for an upstream called `origin`.
    pub fn upstream(&self) -> String {
        format!("[upstreams.origin]\nservers = [\"{}\"]\n", self.address)
    }

    /// The number of requests for this path and query.
    pub fn count(&self, target: &str) -> usize {
        self.log.lock().counts.get(target).copied().unwrap_or(0)
    }

    pub fn total(&self) -> usize {
        self.log.lock().counts.values().sum()
    }

    pub fn connections(&self) -> usize {
        self.log.lock().connections
    }

    /// How many responses the peer has given up on, by closing the connection before they were sent in full.
    pub fn hang_ups(&self) -> usize {
        self.log.lock().hang_ups.len()
    }

    /// The latest requests, oldest first.
    pub fn received(&self) -> Vec<ReceivedRequest> {
        self.log.lock().latest.iter().cloned().collect()
    }

    pub fn last(&self) -> ReceivedRequest {
        self.log.lock().latest.back().cloned().expect("the origin was asked")
    }

    /// Waits until the handler has run at least `count` times for this target.
    pub async fn wait_for(&self, target: &str, count: usize) {
        eventually(&format!("the origin is asked {count} times for {target}"), async || self.count(target) >= count)
            .await;
    }

    /// Closes its port and connections, as a killed server would. Its counts can still be read.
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

async fn accept(listener: TcpListener, handler: Arc<Handler>, log: Arc<Mutex<RequestLog>>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        log.lock().connections += 1;
        connections.spawn(serve(stream, log.lock().connections, handler.clone(), log.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve(
    stream: TcpStream,
    connection: usize,
    handler: Arc<Handler>,
    log: Arc<Mutex<RequestLog>>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = read_request(&mut stream, connection).await?;
        let is_head = request.method == "HEAD";
        let ignores_body = request.headers.contains_key("x-ignore-body");
        let response = {
            // The handler runs under the lock, so a test that sees the count knows that the response is decided.
            let mut log = log.lock();
            request.nth = *log.counts.entry(request.target.clone()).and_modify(|count| *count += 1).or_insert(1);
            let response = handler(&request);
            if log.latest.len() == REQUESTS_KEPT {
                log.latest.pop_front();
            }
            log.latest.push_back(request);
            response
        };
        let record_hang_up = || {
            log.lock().hang_ups.insert(connection);
        };
        if !response.send(&mut stream, is_head, &record_hang_up).await.inspect_err(|_| record_hang_up())? {
            return Ok(());
        }
        if ignores_body {
            return std::future::pending().await;
        }
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>, connection: usize) -> io::Result<ReceivedRequest> {
    let head = read_head(stream).await?;
    let (method, target, headers) = {
        let mut lines = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut lines);
        request.parse(&head).map_err(io::Error::other)?;
        let (method, target) = request.method.zip(request.path).ok_or(io::ErrorKind::InvalidData)?;
        (method.to_owned(), target.to_owned(), header_map(request.headers))
    };
    let ignores_body = headers.contains_key("x-ignore-body");
    if headers.contains_key("expect") && !ignores_body && !headers.contains_key("x-ignore-expect") {
        stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
    }
    let (mut body, mut trailers) = (Vec::new(), HeaderMap::new());
    let length = if ignores_body {
        None
    } else if headers.contains_key("x-discard-body") {
        read_body(stream, &headers, &mut tokio::io::sink(), &mut trailers).await?
    } else {
        read_body(stream, &headers, &mut body, &mut trailers).await?
    };
    Ok(ReceivedRequest {
        method,
        target,
        headers,
        body: body.into(),
        body_length: length.unwrap_or(0),
        trailers,
        nth: 0,
        connection,
    })
}
