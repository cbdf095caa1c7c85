//! An HTTP client for tests: `client.get("/a").header("accept", "text/html").await` returns the whole response.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::redirect::Policy;

use crate::http2::Http2;
use crate::{Exchange, WAIT_TIMEOUT};

/// A client of one server. It follows no redirect and decodes no body. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// If set, requests are built by `http` and sent by this.
    http2: Option<Http2>,
    address: SocketAddr,
    headers: HeaderMap,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        let http = Self::builder().build().expect("a plain client");
        Self { http, http2: None, address, headers: HeaderMap::new() }
    }

    /// Speaks HTTP/2 to a TLS listener that has [`crate::http2::certificate`].
    pub(crate) fn http2(address: SocketAddr) -> Self {
        Self { http2: Some(Http2::new(address, None)), ..Self::new(address) }
    }

    /// Another client of the same server, with the same protocol and headers, that shares no connection with this one.
    pub fn separate(&self) -> Self {
        self.separate_from(None)
    }

    /// Like [`Self::separate`], connecting from this local address.
    pub fn separate_from(&self, source: impl Into<Option<IpAddr>>) -> Self {
        let source = source.into();
        Self {
            http: Self::builder().local_address(source).build().expect("a plain client"),
            http2: self.http2.as_ref().map(|_| Http2::new(self.address, source)),
            ..self.clone()
        }
    }

    /// The harness's settings for reqwest, for a test that needs TLS or HTTP/2.
    pub fn builder() -> reqwest::ClientBuilder {
        reqwest::Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .tls_built_in_root_certs(false)
            .read_timeout(WAIT_TIMEOUT)
    }

    /// Sends this header with every request that does not set its own.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        set(&mut self.headers, name, value);
        self
    }

    pub fn request(&self, method: &str, target: &str) -> RequestBuilder {
        let method = Method::from_bytes(method.as_bytes()).expect("a valid method");
        let request = self.http.request(method, format!("http://{}{target}", self.address));
        RequestBuilder { request, http2: self.http2.clone(), headers: self.headers.clone() }
    }

    pub fn get(&self, target: &str) -> RequestBuilder {
        self.request("GET", target)
    }

    pub fn post(&self, target: &str) -> RequestBuilder {
        self.request("POST", target)
    }

    /// Sends this head, written as HTTP/1 text, on a new connection in this client's protocol.
    pub async fn begin(&self, head: &str) -> Exchange {
        match &self.http2 {
            None => Exchange::over_http1(self.address, head).await,
            Some(http2) => Exchange::over_http2(http2, head).await,
        }
    }
}

fn set(headers: &mut HeaderMap, name: &str, value: &str) {
    headers.remove(name);
    append(headers, name, value);
}

fn append(headers: &mut HeaderMap, name: &str, value: &str) {
    headers.append(
        HeaderName::try_from(name).expect("a valid name"),
        HeaderValue::try_from(value).expect("a valid value"),
    );
}

/// A request that is sent when awaited.
#[must_use]
pub struct RequestBuilder {
    request: reqwest::RequestBuilder,
    http2: Option<Http2>,
    headers: HeaderMap,
}

impl RequestBuilder {
    /// Sets a header, in place of any of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        set(&mut self.headers, name, value.as_ref());
        self
    }

    /// Adds a header line, after any others of that name.
    pub fn append_header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        append(&mut self.headers, name, value.as_ref());
        self
    }

    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        Self { request: self.request.body(body), ..self }
    }

    pub fn json(self, body: &impl serde::Serialize) -> Self {
        Self { request: self.request.json(body), ..self }
    }

    /// Returns once the response headers have arrived, for a test that reads the body as a stream.
    pub async fn send_streaming(self) -> anyhow::Result<reqwest::Response> {
        let request = self.request.headers(self.headers);
        match self.http2 {
            None => Ok(request.send().await?),
            Some(http2) => http2.send(request.build()?.try_into()?).await?.await,
        }
    }

    /// Like awaiting it, but returns an error if the connection fails.
    pub async fn try_send(self) -> anyhow::Result<Response> {
        Ok(Response::read(self.send_streaming().await?).await?)
    }

    /// Sends the request now, in a background task.
    pub fn spawn(self) -> impl Future<Output = Response> + Send + 'static {
        let task = tokio::spawn(self.into_future());
        async { task.await.expect("the background request is answered") }
    }
}

impl IntoFuture for RequestBuilder {
    type Output = Response;
    type IntoFuture = BoxFuture<'static, Response>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.try_send().await.expect("the request is answered") })
    }
}

/// A whole response.
#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Response {
    pub async fn read(response: reqwest::Response) -> reqwest::Result<Self> {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, body: response.bytes().await? })
    }

    /// The first header line with this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("an ASCII header"))
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("a UTF-8 body")
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("not JSON ({error}): {self:?}"))
    }

    /// Levee's member of `Cache-Status`, which is the last; empty if there is none.
    pub fn cache_status(&self) -> &str {
        let line = self.headers.get_all("cache-status").iter().next_back().and_then(|line| line.to_str().ok());
        line.and_then(|line| line.rsplit(',').next()).unwrap_or_default().trim()
    }

    /// A parameter of [`Self::cache_status`], such as `fwd` or `ttl`. A bare flag, such as `stored`, gives `""`.
    pub fn cache_parameter(&self, name: &str) -> Option<&str> {
        let parameters = self.cache_status().split(';').skip(1).map(str::trim);
        parameters
            .map(|part| part.split_once('=').unwrap_or((part, "")))
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value)
    }

    /// Where the response came from: a hit's `detail` (`memory`, `redis`, `bloom`), `origin` if the request was
    /// forwarded, or `""`.
    pub fn source(&self) -> &str {
        match (self.cache_parameter("hit"), self.cache_parameter("fwd")) {
            (Some(_), _) => self.cache_parameter("detail").unwrap_or("hit"),
            (None, Some(_)) => "origin",
            (None, None) => "",
        }
    }
}
