//! The origin behind every server: fixed bodies, and a count of its requests.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::net::TcpSocket;

pub static SMALL: LazyLock<Bytes> = LazyLock::new(|| letters(1 << 10));
pub static LARGE: LazyLock<Bytes> = LazyLock::new(|| letters(64 << 10));
pub static HUGE: LazyLock<Bytes> = LazyLock::new(|| letters(6 << 20));
pub static UPLOAD: LazyLock<Bytes> = LazyLock::new(|| letters(256));
/// 256 KiB that do not repeat, so that an encoder uses its whole window and tables.
pub static TEXT: LazyLock<Bytes> = LazyLock::new(|| (0..256 << 10).map(|_| rand::random_range(b'a'..=b'p')).collect());
pub const DOWNLOAD_BYTES: usize = 1 << 30;

const JSON: (&str, &str) = ("content-type", "application/json");
const HTML: (&str, &str) = ("content-type", "text/html");
const CACHEABLE: (&str, &str) = ("cache-control", "public, max-age=3600");
const NO_STORE: (&str, &str) = ("cache-control", "no-store");

pub struct Origin {
    pub address: SocketAddr,
    request_count: Arc<AtomicU64>,
}

impl Origin {
    pub fn start() -> anyhow::Result<Self> {
        let request_count = Arc::new(AtomicU64::new(0));
        let counter = request_count.clone();
        let routes = Router::new()
            .route("/small/{id}", get(|Path(id)| item(id, &SMALL)))
            .route("/large/{id}", get(|Path(id)| item(id, &LARGE)))
            .route("/esi/{id}", get(esi_template))
            .route("/fragment/{name}", get(async || ([HTML, CACHEABLE], SMALL.clone())))
            .route("/pass/{id}", get(async || ([JSON, NO_STORE], SMALL.clone())).post(upload))
            .route("/pass/chunked/{id}", get(chunked))
            .route("/huge/{id}", get(|Path(id)| item(id, &HUGE)))
            .route("/slow/{id}", get(slow))
            .route("/text/{id}", get(async || ([JSON, NO_STORE], in_pieces(&TEXT, 16 << 10))))
            .route("/no-store/{id}", get(async || ([JSON, NO_STORE], SMALL.clone())))
            .route("/guarded/{id}", get(async || (StatusCode::NOT_FOUND, [JSON, CACHEABLE], SMALL.clone())))
            .route("/sale/{id}", post(async || ([JSON, ("levee-repeat", "3600")], SMALL.clone())))
            .route("/video/{id}", get(video))
            .route("/download", get(download))
            .layer(axum::middleware::map_response(move |response: Response| {
                counter.fetch_add(1, Ordering::Relaxed);
                std::future::ready(response)
            }))
            .route("/ids/{thousands}", get(ids));

        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let address = socket.local_addr()?;
        let listener = socket.listen(4096)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes.with_state(())).into_future());
        Ok(Self { address, request_count })
    }

    /// Requests answered so far, downloads of ids aside.
    pub fn request_count(&self) -> u64 {
        self.request_count.load(Ordering::Relaxed)
    }
}

fn letters(length: usize) -> Bytes {
    (b'a'..=b'z').cycle().take(length).collect()
}

async fn item(id: u64, body: &Bytes) -> impl IntoResponse + use<> {
    ([JSON, CACHEABLE], [("cache-groups", format!(r#""item-{id}", "items""#))], body.clone())
}

/// Four pieces of 1 KiB, with a header, a fragment of this page's own and a footer between them.
async fn esi_template(Path(id): Path<u64>) -> impl IntoResponse {
    let text = String::from_utf8_lossy(&SMALL);
    let includes =
        ["header", &id.to_string(), "footer"].map(|name| format!(r#"<esi:include src="/fragment/{name}"/>"#));
    ([HTML, CACHEABLE], format!("<p>{text}{}{text}", includes.join(&text)))
}

/// What each of those templates is assembled to.
pub fn esi_page() -> Bytes {
    [b"<p>".as_slice(), &SMALL.repeat(7)].concat().into()
}

async fn upload(body: Bytes) -> impl IntoResponse {
    let status = if body == *UPLOAD { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    (status, [JSON, NO_STORE], SMALL.clone())
}

async fn chunked() -> impl IntoResponse {
    ([JSON, NO_STORE], Body::from_stream(stream::iter([Ok::<_, Infallible>(SMALL.clone())])))
}

/// Every second response states its length.
async fn slow(Path(id): Path<u64>) -> Response {
    let length = id.is_multiple_of(2).then(|| [("content-length", HUGE.len().to_string())]);
    ([JSON, CACHEABLE], length, in_pieces(&HUGE, 64 << 10)).into_response()
}

/// Sends a body in pieces of this size, spread over three seconds.
fn in_pieces(body: &'static Bytes, size: usize) -> Body {
    let pause = Duration::from_secs(3).div_f64((body.len() / size) as f64);
    Body::from_stream(stream::iter(body.chunks(size)).then(move |piece| async move {
        tokio::time::sleep(pause).await;
        Ok::<_, Infallible>(piece)
    }))
}

async fn download() -> impl IntoResponse {
    let chunks = std::iter::repeat_n(Ok::<_, Infallible>(LARGE.clone()), DOWNLOAD_BYTES / LARGE.len());
    ([CACHEABLE], Body::from_stream(stream::iter(chunks)))
}

/// One slice of a 1 GiB file in which [`LARGE`] repeats.
async fn video(headers: HeaderMap) -> impl IntoResponse {
    let first = headers.get("range").and_then(|range| range.to_str().ok()?.strip_prefix("bytes=")?.split('-').next());
    let first: usize = first.and_then(|first| first.parse().ok()).unwrap_or_default();
    let range = [("content-range", format!("bytes {first}-{}/{DOWNLOAD_BYTES}", first + (1 << 20) - 1))];
    (
        StatusCode::PARTIAL_CONTENT,
        [CACHEABLE, ("etag", "\"1\""), ("content-type", "video/mp4")],
        range,
        LARGE.repeat(16),
    )
}

/// The ids from 1 up, one a line.
async fn ids(Path(thousands): Path<u64>) -> Body {
    let lines = |thousand: u64| (1..=1000).map(|id| format!("{}\n", thousand * 1000 + id)).collect::<String>();
    Body::from_stream(stream::iter((0..thousands).map(lines).map(Ok::<_, Infallible>)))
}
