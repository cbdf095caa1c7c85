//! A `[[routes]]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use levee_shared::Networks;
use serde::{Deserialize, Deserializer};

use super::auth::AuthConfig;
use super::cors::CorsConfig;
use super::headers;
use super::purge_host::PurgeHostConfig;
use super::redirect::RedirectConfig;
use super::touch::TouchConfig;
use crate::app::cache::{CachePolicy, CookiePolicy};
use crate::app::http::FixedResponse;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RouteConfig {
    /// The route's label in metrics and logs. By default its first host and its path.
    pub name: Option<String>,
    /// The path pattern. Each segment is a literal or holds one `{name}`. The last may be the catch-all `{*name}`, which also
    /// matches an empty rest.
    pub path: String,
    /// One host or several, each a name or `*.name`. By default every host.
    #[serde(deserialize_with = "one_or_many")]
    pub host: Vec<String>,
    /// Match only paths with one of these file extensions, such as `"css"`.
    pub extensions: Vec<String>,
    /// Match only this scheme: `"http"` or `"https"`.
    pub scheme: Option<String>,
    /// Match only these methods. GET includes HEAD.
    pub methods: Vec<String>,
    /// Match only requests that have all these headers and cookies. A value may start or end with `*`.
    pub headers: BTreeMap<String, String>,
    pub cookies: BTreeMap<String, String>,
    /// Match only clients in these networks.
    pub addresses: Option<Networks>,

    pub upstream: Option<String>,
    /// A folder of static files. If `upstream` is set too, it gets the requests that match no file.
    pub root: Option<PathBuf>,
    /// The file in `root` to serve when the path matches no file.
    pub fallback: Option<String>,
    pub respond: Option<FixedResponse>,
    pub redirect: Option<RedirectConfig>,
    /// A prefix to remove from the path before it is sent to the upstream or looked up in `root`.
    pub strip_prefix: String,
    /// The target that the upstream or `root` gets instead. It may contain the path's parameters.
    pub rewrite: Option<String>,

    pub cache: bool,
    /// The lifetime of a successful response or permanent redirect for which the origin gives none.
    #[serde(with = "humantime_serde")]
    pub ttl: Option<Duration>,
    /// The same for a 404 or 410.
    #[serde(with = "humantime_serde")]
    pub not_found_ttl: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub stale_while_revalidate: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub stale_if_error: Option<Duration>,
    /// How long after it expires an entry may be served while the origin is unreachable, unless the response forbids
    /// that.
    #[serde(with = "humantime_serde")]
    pub stale_if_unreachable: Duration,
    /// The route's lifetimes and stale windows override the origin's. `private` and `no-store` still apply.
    pub override_origin: bool,
    /// Ignore request `Cache-Control` directives that would force a request to the origin.
    pub ignore_request_directives: bool,
    /// A response with `Set-Cookie` is stored, without that header, even if it is not marked `public`.
    pub ignore_set_cookie: bool,
    /// Cookies that never affect a response. Here and in the lists below a name may start or end with `*`.
    pub harmless_cookies: Vec<String>,
    /// If set, every other cookie is removed from a request that may use the cache.
    pub keep_cookies: Option<Vec<String>>,
    /// The cookies and request headers whose values are part of the key.
    pub key_cookies: Vec<String>,
    pub key_headers: Vec<String>,
    pub bypass_cookies: Vec<String>,
    /// Request headers, by their exact names, whose presence bypasses the cache.
    pub bypass_headers: Vec<String>,
    /// Query parameters that are left out of the key, and of the request to the origin.
    pub drop_query: Vec<String>,
    pub sort_query: bool,
    pub compress: bool,
    /// Assemble Edge Side Includes.
    pub esi: bool,
    /// Obey `Levee-Repeat`.
    pub repeat_refusals: bool,
    /// Purge the request's whole host after a change.
    pub purge_host: Option<PurgeHostConfig>,
    /// Hold the response to a write until what these databases have committed is purged.
    pub sync_databases: Vec<String>,

    /// Set on the request to the origin. An empty value removes the header, and `+` before its name adds a line.
    pub request_headers: BTreeMap<String, String>,
    /// The same for every response.
    pub response_headers: BTreeMap<String, String>,
    /// Custom error pages: for each status, the file that replaces the response body.
    pub error_pages: BTreeMap<String, PathBuf>,
    pub cors: Option<CorsConfig>,

    /// If set, only these addresses and networks may use the route.
    pub allow: Option<Networks>,
    pub deny: Networks,
    pub auth: Option<AuthConfig>,
    /// Overrides `client.max_body_size`.
    pub max_body_size: Option<ByteSize>,
    pub limits: Vec<String>,
    pub guard: Option<String>,
    /// The path parameter that holds the id.
    pub guard_parameter: String,
    pub guard_methods: Vec<String>,
    /// Overrides the guard's own `before_redis`.
    pub guard_before_redis: Option<bool>,
    /// Replaces the guard's `refusal` for a client that prefers English to Chinese.
    pub guard_refusal_en: Option<FixedResponse>,
    pub room: Option<String>,
    /// The path parameter that chooses among the rooms of a `source`.
    pub room_parameter: String,
    pub touch: Option<TouchConfig>,
}

impl Default for RouteConfig {
    fn default() -> Self {
        Self {
            name: None,
            path: "/{*rest}".into(),
            host: Vec::new(),
            extensions: Vec::new(),
            scheme: None,
            methods: Vec::new(),
            headers: BTreeMap::new(),
            cookies: BTreeMap::new(),
            addresses: None,
            upstream: None,
            root: None,
            fallback: None,
            respond: None,
            redirect: None,
            strip_prefix: String::new(),
            rewrite: None,
            cache: true,
            ttl: None,
            not_found_ttl: None,
            stale_while_revalidate: None,
            stale_if_error: None,
            stale_if_unreachable: Duration::from_secs(60),
            override_origin: false,
            ignore_request_directives: false,
            ignore_set_cookie: false,
            harmless_cookies: Vec::new(),
            keep_cookies: None,
            key_cookies: Vec::new(),
            key_headers: Vec::new(),
            bypass_cookies: Vec::new(),
            bypass_headers: Vec::new(),
            drop_query: Vec::new(),
            sort_query: false,
            compress: false,
            esi: false,
            repeat_refusals: false,
            purge_host: None,
            sync_databases: Vec::new(),
            request_headers: BTreeMap::new(),
            response_headers: BTreeMap::new(),
            error_pages: BTreeMap::new(),
            cors: None,
            allow: None,
            deny: Networks::default(),
            auth: None,
            max_body_size: None,
            limits: Vec::new(),
            guard: None,
            guard_parameter: "id".into(),
            guard_methods: vec!["GET".into(), "HEAD".into()],
            guard_before_redis: None,
            guard_refusal_en: None,
            room: None,
            room_parameter: "id".into(),
            touch: None,
        }
    }
}

impl RouteConfig {
    pub(crate) fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("{}{}", self.host.first().map_or("", String::as_str), self.path))
    }

    /// `strip_prefix` without a trailing slash, so that the stripped path still starts with one.
    pub(crate) fn prefix(&self) -> &str {
        self.strip_prefix.trim_end_matches('/')
    }

    /// How many things besides its URL a request needs in order to match.
    pub(super) fn condition_count(&self) -> usize {
        usize::from(!self.methods.is_empty())
            + self.headers.len()
            + self.cookies.len()
            + usize::from(self.addresses.is_some())
    }

    /// Whether it has a condition besides `methods`.
    pub(super) fn has_client_conditions(&self) -> bool {
        self.condition_count() > usize::from(!self.methods.is_empty())
    }

    /// The same text for two routes if they have the same conditions.
    pub(super) fn conditions(&self) -> String {
        format!("{:?}", (&self.methods, &self.headers, &self.cookies, &self.addresses))
    }

    /// Tells this route's entries from those that another route, or an earlier `rewrite`, stored for the same URL.
    ///
    /// With the URL, it determines the rewritten target. It is a hash because the settings may hold a secret.
    fn key_part(&self) -> Option<String> {
        let is_needed = self.condition_count() > 0 || self.rewrite.is_some() || self.auth.is_some();
        let identity =
            || format!("{:?}", (&self.path, &self.extensions, self.conditions(), &self.rewrite, self.auth.is_some()));
        is_needed.then(|| blake3::hash(identity().as_bytes()).to_hex()[..16].to_owned())
    }

    pub(crate) fn cache_policy(&self, trusted_proxies: &Networks) -> CachePolicy {
        CachePolicy {
            enabled: self.cache,
            upstream: self.upstream.clone().unwrap_or_default(),
            route: self.key_part(),
            verified_headers: self.auth.as_ref().map(|auth| auth.verified_headers().cloned().collect()),
            per_client_headers: headers::per_client(&self.request_headers),
            ttl: self.ttl,
            not_found_ttl: self.not_found_ttl,
            stale_while_revalidate: self.stale_while_revalidate,
            stale_if_error: self.stale_if_error,
            stale_if_unreachable: self.stale_if_unreachable,
            override_origin: self.override_origin,
            ignore_request_directives: self.ignore_request_directives,
            ignore_set_cookie: self.ignore_set_cookie,
            cookies: CookiePolicy {
                keep: self.keep_cookies.clone(),
                key: self.key_cookies.clone(),
                harmless: self.harmless_cookies.clone(),
            },
            key_headers: self.key_headers.iter().map(|name| name.to_ascii_lowercase()).collect(),
            bypass_cookies: self.bypass_cookies.clone(),
            bypass_headers: self.bypass_headers.clone(),
            drop_query: self.drop_query.clone(),
            sort_query: self.sort_query,
            compress: self.compress,
            esi: self.esi,
            trusted_proxies: trusted_proxies.clone(),
        }
    }
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a host or a list of hosts")]
    enum Hosts {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Hosts::deserialize(deserializer)? {
        Hosts::One(host) => vec![host],
        Hosts::Many(hosts) => hosts,
    })
}
