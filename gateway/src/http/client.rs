//! The HTTP client for Levee's own requests: id lists, touches and the commands. Proxied requests do not use it.

use reqwest::{ClientBuilder, Url, redirect};

/// Reads an absolute `http` or `https` URL. The error leaves the text out, since it may hold a password.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| "expected a URL that starts with http:// or https://".into())
}

/// A client that ignores redirects and `HTTP_PROXY`, so that credentials go only to the named server.
pub(crate) fn builder(may_need_tls: bool) -> ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(redirect::Policy::none())
        .tls_built_in_root_certs(may_need_tls)
        .user_agent(concat!("levee/", env!("CARGO_PKG_VERSION")))
}

/// The cause of a failed call, without its URL.
pub(crate) fn cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
