mod config;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use http::HeaderValue;
use levee_shared::Networks;

pub use self::config::RouteConfig;
use crate::app::cache::CachePolicy;
pub use crate::app::cache::matches_any as is_listed;
use crate::app::http::{HeaderOverrides, PreparedResponse, Request};
use crate::app::observe::RouteMetrics;
use crate::app::route::files::Root;
use crate::app::route::headers::VariableHeaders;
use crate::app::route::limit::Limit;
use crate::app::route::touch::Touch;
pub use crate::app::route::validate::NamedTables as Named;
use crate::app::route::{self, Redirect, RoutedRequest};
pub use crate::app::route::{
    ParameterPosition as Place, Pattern, RouteGuard as Guarded, RouteResources as Parts, RouteTable as Table,
};
use crate::app::upstream::Upstream;

pub mod path {
    pub use crate::app::route::path::{after, encode, normalise, strip};
}

pub struct Route {
    pub config: RouteConfig,
    pub figures: Arc<RouteMetrics>,
    pub upstream: Option<Arc<Upstream>>,
    pub root: Option<Root>,
    pub fixed: Option<Arc<PreparedResponse>>,
    pub redirect: Option<Redirect>,
    pub limits: Vec<(Arc<Limit>, Option<Place>)>,
    pub guard: Option<Guarded>,
    pub touch: Option<Arc<Touch>>,
    pub trusted_proxies: Networks,
    pub request_headers: Vec<(String, HeaderValue)>,
    pub response_headers: HeaderOverrides,
    pub error_pages: BTreeMap<u16, Arc<PreparedResponse>>,
}

impl Route {
    pub fn new(config: &RouteConfig, pattern: &Pattern, parts: &Parts<'_>) -> anyhow::Result<Self> {
        let route = route::Route::new(&config.current(), pattern, parts)?;
        Ok(Self {
            figures: route.metrics,
            trusted_proxies: route.cache_policy.trusted_proxies,
            config: config.clone(),
            upstream: route.upstream,
            root: route.root,
            fixed: route.fixed,
            redirect: route.redirect,
            limits: route.limits,
            guard: route.guard,
            touch: route.touch,
            request_headers: route.request_headers,
            response_headers: route.response_headers,
            error_pages: route.error_pages,
        })
    }

    pub(super) fn current(&self) -> Arc<route::Route> {
        Arc::new(route::Route {
            cache_policy: self.cache_policy(),
            metrics: self.figures.clone(),
            config: self.config.current(),
            hides_tags: false,
            auth: None,
            room: None,
            guard_refusal_en: None,
            reserved_headers: Vec::new(),
            rewrite: None,
            variable_request_headers: VariableHeaders::of(&self.config.request_headers),
            variable_response_headers: VariableHeaders::of(&self.config.response_headers),
            vary_warning: std::sync::Once::new(),
            upstream: self.upstream.clone(),
            root: self.root.clone(),
            fixed: self.fixed.clone(),
            redirect: self.redirect.clone(),
            limits: self.limits.clone(),
            guard: self.guard.clone(),
            touch: self.touch.clone(),
            request_headers: self.request_headers.clone(),
            response_headers: self.response_headers.clone(),
            error_pages: self.error_pages.clone(),
        })
    }

    pub(super) fn cache_policy(&self) -> CachePolicy {
        self.config.current().cache_policy(&self.trusted_proxies)
    }

    pub fn keyed<'a>(&self, target: &'a str) -> Cow<'a, str> {
        self.cache_policy().key_target(target)
    }
}

pub struct Routed<'a> {
    pub request: Request<'a>,
    pub route: &'a Arc<Route>,
    pub path: Cow<'a, str>,
    pub began: Instant,
}

impl<'a> Routed<'a> {
    /// The same request on the current form of its route.
    pub(super) fn on<'r>(&'r self, route: &'r Arc<route::Route>) -> RoutedRequest<'r> {
        RoutedRequest { request: self.request, route, path: Cow::Borrowed(&self.path), began: self.began }
    }

    pub fn forwarded_host(&self) -> Option<&'a [u8]> {
        self.request.forwarded_host(&self.route.trusted_proxies)
    }
}

impl Table {
    pub fn insert(&mut self, route: usize, config: &RouteConfig, pattern: &Pattern) -> Result<(), usize> {
        self.add(route, &config.current(), pattern)
    }
}

impl Pattern {
    pub fn place(&self, parameter: &str) -> Result<Place, String> {
        self.position_of(parameter)
    }
}

impl Redirect {
    pub fn reply(&self, request: &Request<'_>, path: &str) -> PreparedResponse {
        self.prepare(request, path)
    }
}
