//! HTTP/2 frame by frame: what ordinary clients rarely send, and the limits that Pingora leaves to its user.

use std::net::SocketAddr;

use bytes::Bytes;
use h2::client::SendRequest;
use http::{HeaderMap, HeaderValue, Request};
use levee_tests::{
    Barrier, CertificateAuthority, Gateway, GatewayBuilder, MockResponse, Origin, free_address, with_timeout,
};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::tls::tls_config;

struct Site {
    _gateway: Gateway,
    authority: CertificateAuthority,
    address: SocketAddr,
}

impl Site {
    async fn start(origin: &Origin, tables: &str) -> Self {
        let (authority, address) = (CertificateAuthority::new(), free_address());
        let builder = GatewayBuilder::config(&tls_config(origin, address, &["a.pem"], tables));
        Self { _gateway: builder.file("a.pem", authority.issue("a.test").concat()).start().await, authority, address }
    }

    async fn connect(&self) -> tokio_rustls::client::TlsStream<TcpStream> {
        self.authority.connect_for_http2("a.test", TcpStream::connect(self.address).await.unwrap()).await.unwrap()
    }

    async fn client(&self) -> SendRequest<Bytes> {
        let (client, connection) = h2::client::handshake(self.connect().await).await.unwrap();
        tokio::spawn(connection);
        client
    }
}

/// A POST that states a length of four bytes, and one that states none.
fn uploads() -> [Request<()>; 2] {
    let post = || Request::post("https://a.test/");
    [post().header("content-length", "4"), post()].map(|request| request.body(()).unwrap())
}

#[tokio::test]
async fn a_body_that_ends_in_trailers_is_passed_on_without_them() {
    let origin = Origin::start(|_| MockResponse::ok("")).await;
    let site = Site::start(&origin, "").await;
    let mut client = site.client().await;
    for request in uploads() {
        let (response, mut body) = client.send_request(request, false).unwrap();
        body.send_data("body".into(), false).unwrap();
        body.send_trailers(HeaderMap::from_iter([(http::header::ETAG, HeaderValue::from_static("a"))])).unwrap();
        assert_eq!(with_timeout("the upload is answered", response).await.unwrap().status(), 200);
        assert_eq!(origin.last().body, "body");
    }
}

#[tokio::test]
async fn an_upload_that_stalls_gets_408() {
    let origin = Origin::start(|_| MockResponse::ok("")).await;
    let site = Site::start(&origin, "[client]\nbody_timeout = '300ms'").await;
    let mut client = site.client().await;
    for request in uploads() {
        let (response, mut body) = client.send_request(request, false).unwrap();
        body.send_data("bo".into(), false).unwrap();
        assert_eq!(with_timeout("the upload is refused", response).await.unwrap().status(), 408);
    }
    assert_eq!(origin.total(), 0);
}

#[tokio::test]
async fn only_a_connection_without_a_request_is_closed_at_the_heads_timeout() {
    let origin = Origin::start(|_| MockResponse::ok("")).await;
    let site = Site::start(&origin, "[client]\nheader_timeout = '3s'\nidle_timeout = '10m'").await;
    let mut client = site.client().await;
    let mut ask = || client.send_request(Request::get("https://a.test/").body(()).unwrap(), true).unwrap().0;
    ask().await.unwrap();

    let _ = with_timeout("the silent one is closed", site.connect().await.read_to_end(&mut Vec::new())).await;
    assert_eq!(ask().await.unwrap().status(), 200);
}

#[tokio::test]
async fn requests_that_a_client_cancels_cannot_pile_up_without_bound() {
    let origin = Origin::start(|request| match request.path() {
        "/slow" => MockResponse::cacheable("").after(&Barrier::new()),
        _ => MockResponse::ok(""),
    })
    .await;
    let site = Site::start(&origin, "").await;
    let mut client = site.client().await;
    let mut ask = |path| client.send_request(Request::get(format!("https://a.test{path}")).body(()).unwrap(), true);
    // In batches, because up to 100 cancellations a second are allowed, and a busy machine manages few round trips.
    for cancelled in (0..400).step_by(40) {
        // Once the later request is answered, the gateway has taken up the earlier ones.
        let _slow: Vec<_> = (0..40).map(|_| ask("/slow")).collect();
        let quick = async { ask("/quick")?.0.await };
        if with_timeout("the request is answered or refused", quick).await.is_err() {
            return assert!(cancelled >= 100, "refused after only {cancelled}");
        }
    }
    panic!("400 cancelled requests are waiting");
}
