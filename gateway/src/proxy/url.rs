//! Reads a URL that an operator has typed.

use http::Uri;
use percent_encoding::{CONTROLS, utf8_percent_encode};

/// The scheme, host and target of an absolute URL. What is not ASCII is percent-encoded, as a browser sends it.
pub(super) fn split_url(url: &str) -> Result<(&'static str, String, String), String> {
    split_verbatim(url).map(|(scheme, host, target)| (scheme, host, utf8_percent_encode(&target, CONTROLS).to_string()))
}

/// The same without that encoding, as curl sends a query.
pub(super) fn split_verbatim(url: &str) -> Result<(&'static str, String, String), String> {
    let wrong = |cause: &dyn std::fmt::Display| format!("{url:?} is not a URL such as http://shop.test/a?b=1: {cause}");
    let advice = if url.is_ascii() { "" } else { " (write a host name that is not ASCII in its xn-- form)" };
    let uri: Uri = url.trim().parse().map_err(|error| wrong(&format!("{error}{advice}")))?;
    let scheme = ["http", "https"].into_iter().find(|&scheme| uri.scheme_str() == Some(scheme));
    let (scheme, host) = scheme.zip(uri.authority()).ok_or_else(|| wrong(&"it must start with http:// or https://"))?;
    if host.as_str().contains('@') {
        return Err("a URL cannot hold a user or a password".into());
    }
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok((scheme, host.to_string(), format!("{}{query}", uri.path())))
}
