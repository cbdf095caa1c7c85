//! Serves an axum router with timeouts and a cap on connections, which `axum::serve` lacks. The gateway's admin API and
//! the backend both use it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{Request, StatusCode};
use axum::response::IntoResponse;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// From connecting until the first request's head has arrived.
const FIRST_HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// From a response until the next request's head has arrived.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// From a request's head until its response's head, and for a connection that has been told to close.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A connection younger than this is not closed to make room, so that it has time to send its request.
const MIN_AGE: Duration = Duration::from_millis(250);

/// Serves until `stop` is cancelled, and then waits for the requests in progress. Handlers can extract
/// `ConnectInfo<SocketAddr>`.
///
/// When a client finds `max_connections` open, the idle ones are closed, and the others close after their response.
pub async fn serve_http(mut listener: TcpListener, router: Router, max_connections: usize, stop: CancellationToken) {
    let (mut connections, is_full) = (JoinSet::new(), watch::Sender::new(false));
    let accepting = async {
        loop {
            let (stream, peer) = Listener::accept(&mut listener).await;
            while connections.try_join_next().is_some() {}
            if connections.len() >= max_connections {
                is_full.send_replace(true);
                connections.join_next().await;
                is_full.send_replace(false);
            }
            connections.spawn(serve_connection(stream, peer, router.clone(), is_full.subscribe(), stop.clone()));
        }
    };
    let _: Option<Infallible> = stop.run_until_cancelled(accepting).await;
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn serve_connection(
    stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    mut is_full: watch::Receiver<bool>,
    stop: CancellationToken,
) {
    // This fails only if the connection is already closed.
    let _ = stream.set_nodelay(true);
    let (router, has_request) = (TowerToHyperService::new(router), Arc::new(AtomicBool::new(false)));
    let service = service_fn(|mut request: Request<Incoming>| {
        has_request.store(true, Relaxed);
        request.extensions_mut().insert(ConnectInfo(peer));
        let responding = timeout(REQUEST_TIMEOUT, router.call(request));
        async { responding.await.unwrap_or_else(|_| Ok(StatusCode::SERVICE_UNAVAILABLE.into_response())) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let crowded_out = async {
        sleep(MIN_AGE).await;
        let _ = is_full.wait_for(|&is_full| is_full).await;
    };
    let silent = async {
        sleep(FIRST_HEAD_TIMEOUT).await;
        if has_request.load(Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = silent => {}
        () = crowded_out => {}
        () = stop.cancelled() => {}
    }
    if has_request.load(Relaxed) {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(REQUEST_TIMEOUT, connection).await;
    }
}
