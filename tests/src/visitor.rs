//! A visitor of a waiting room, who keeps its cookie.

use std::net::Ipv4Addr;
use std::time::Duration;

use crate::{Client, RequestBuilder, Response};

#[derive(Clone, Default)]
pub struct Visitor {
    /// `name=value`.
    pub cookie: Option<String>,
}

impl Visitor {
    /// A client with a loopback address of its own for each number.
    pub fn client(of: &Client, number: u32) -> Client {
        of.separate_from(std::net::IpAddr::from(Ipv4Addr::from_bits(0x7f01_0001 + number)))
    }

    pub async fn try_send(&mut self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = self
            .cookie
            .iter()
            .fold(request, |request, cookie| request.append_header("cookie", cookie))
            .try_send()
            .await?;
        let mut cookies =
            response.headers.get_all("set-cookie").iter().filter_map(|line| line.to_str().ok()?.split(';').next());
        if let Some(cookie) = cookies.find(|cookie| cookie.starts_with("levee_room_")) {
            self.cookie = Some(cookie.to_owned()).filter(|cookie| !cookie.ends_with('='));
        }
        Ok(response)
    }

    pub async fn send(&mut self, request: RequestBuilder) -> Response {
        self.try_send(request).await.expect("the gateway answers")
    }

    /// How long a well-behaved client waits after this response.
    pub fn retry_after(response: &Response) -> Duration {
        Duration::from_secs(response.header("retry-after").and_then(|seconds| seconds.parse().ok()).unwrap_or(1))
    }
}
