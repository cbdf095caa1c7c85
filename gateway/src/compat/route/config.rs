//! A `[[routes]]` table with the keys that release 0.1 had.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use levee_shared::Networks;

use crate::app::http::FixedResponse;
use crate::app::route::touch::TouchConfig;
use crate::app::route::validate::{self, NamedTables};
use crate::app::route::{Pattern, RedirectConfig, RouteConfig as Current};
use crate::compat::released::released_struct;

released_struct! {
    RouteConfig:
    name: Option<String>,
    path: String,
    host: Vec<String>,
    extensions: Vec<String>,
    scheme: Option<String>,
    upstream: Option<String>,
    root: Option<PathBuf>,
    fallback: Option<String>,
    respond: Option<FixedResponse>,
    redirect: Option<RedirectConfig>,
    strip_prefix: String,
    cache: bool,
    ttl: Option<Duration>,
    not_found_ttl: Option<Duration>,
    stale_while_revalidate: Option<Duration>,
    stale_if_error: Option<Duration>,
    stale_if_unreachable: Duration,
    override_origin: bool,
    ignore_request_directives: bool,
    ignore_set_cookie: bool,
    harmless_cookies: Vec<String>,
    bypass_cookies: Vec<String>,
    bypass_headers: Vec<String>,
    drop_query: Vec<String>,
    sort_query: bool,
    compress: bool,
    repeat_refusals: bool,
    request_headers: BTreeMap<String, String>,
    response_headers: BTreeMap<String, String>,
    error_pages: BTreeMap<String, PathBuf>,
    allow: Option<Networks>,
    deny: Networks,
    max_body_size: Option<ByteSize>,
    limits: Vec<String>,
    guard: Option<String>,
    guard_parameter: String,
    guard_methods: Vec<String>,
    guard_before_redis: Option<bool>,
    touch: Option<TouchConfig>,
}

impl RouteConfig {
    pub fn label(&self) -> String {
        self.current().label()
    }

    pub fn prefix(&self) -> &str {
        self.strip_prefix.trim_end_matches('/')
    }

    pub fn validate(&self, named: &NamedTables<'_>) -> Result<Pattern, (&'static str, String)> {
        validate::route(&self.current(), named)
    }
}
