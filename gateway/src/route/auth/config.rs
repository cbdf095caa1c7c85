//! A route's `auth` table.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use serde::Deserialize;

use super::htpasswd::Htpasswd;
use crate::app::http::fields;
use crate::app::route::names::is_one_header;
use crate::app::upstream::{Address, UpstreamConfig};

const SERVICE_TIMEOUT: Duration = Duration::from_secs(10);
/// Levee writes these itself, in the request to the origin.
const NOT_COPIED: [&str; 8] = [
    "host",
    "cookie",
    "content-length",
    "expect",
    "x-request-id",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuthConfig {
    /// An htpasswd file.
    pub basic: Option<PathBuf>,
    pub realm: Option<String>,
    /// The service that is asked about each request.
    pub forward: Option<ForwardUrl>,
    /// The client's headers that the service gets. By default all.
    pub send_headers: Option<Vec<String>>,
    /// The headers of its answer that the origin gets.
    pub copy_headers: Vec<String>,
    /// The header in which the origin gets the user's name. With `forward`, it comes from the answer.
    pub user_header: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ForwardUrl {
    address: Address,
    pub host: String,
    pub target: String,
}

impl TryFrom<String> for ForwardUrl {
    type Error = String;

    /// The error leaves the text out, since it may hold a secret.
    fn try_from(text: String) -> Result<Self, String> {
        let wrong = "expected a URL such as \"http://127.0.0.1:9000/check\"";
        let uri: Uri = text.trim().parse().map_err(|_| wrong)?;
        let (scheme, host) = uri.scheme_str().zip(uri.authority()).ok_or(wrong)?;
        let target = uri.path().to_owned() + &uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        Ok(Self { address: format!("{scheme}://{host}").parse()?, host: host.to_string(), target })
    }
}

impl ForwardUrl {
    /// As in nginx, the URL's host may be the name of an upstream. Any other gets an upstream of its own.
    pub(crate) fn upstream_name<T>(&self, upstreams: &BTreeMap<String, T>) -> String {
        if upstreams.contains_key(&self.host) { self.host.clone() } else { format!("auth at {}", self.address) }
    }

    pub(crate) fn own_upstream(&self) -> UpstreamConfig {
        UpstreamConfig {
            servers: vec![self.address.clone()],
            read_timeout: SERVICE_TIMEOUT,
            ..UpstreamConfig::default()
        }
    }
}

impl AuthConfig {
    /// The request headers that only Levee may set.
    pub(crate) fn verified_headers(&self) -> impl Iterator<Item = &String> {
        let is_listed = |name: &&String| fields::is_one_of(name, &self.copy_headers);
        self.copy_headers.iter().chain(self.user_header.iter().filter(move |name| !is_listed(name)))
    }

    pub(crate) fn knows_user(&self) -> bool {
        self.basic.is_some() || self.user_header.is_some()
    }

    /// Also reads the htpasswd file.
    pub(crate) fn validate(&self) -> Result<(), String> {
        match (&self.basic, &self.forward) {
            (Some(file), None) if self.send_headers.is_none() && self.copy_headers.is_empty() => {
                drop(Htpasswd::read(file)?)
            }
            (Some(_), None) => return Err("`send_headers` and `copy_headers` go with `forward`".into()),
            (None, Some(_)) if self.realm.is_some() => return Err("`realm` goes with `basic`".into()),
            (None, Some(_)) => {}
            _ => return Err("give either `basic` or `forward`".into()),
        }
        if self.realm.as_ref().is_some_and(|realm| realm.contains(|c: char| c.is_control() || c == '"' || c == '\\')) {
            return Err("realm: leave out quotes, backslashes and line breaks".into());
        }
        let mut names = self.verified_headers().chain(self.send_headers.iter().flatten());
        if let Some(name) = names.find(|name| !is_one_header(name)) {
            return Err(format!("{name:?} is not the name of one header"));
        }
        let is_own = |name: &&String| {
            fields::is_hop_by_hop(name) || fields::is_for_levee(name) || fields::is_one_of(name, &NOT_COPIED)
        };
        self.verified_headers().find(is_own).map_or(Ok(()), |name| Err(format!("{name} is Levee's own to set")))
    }
}
