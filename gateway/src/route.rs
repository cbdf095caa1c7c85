//! Routes: which one a request belongs to, and everything that its table asks for, ready to use.

mod config;
pub mod deadlines;
pub mod files;
pub mod guard;
pub mod limit;
pub mod path;
mod pattern;
mod redirect;
mod table;
pub mod touch;
pub mod validate;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use http::HeaderValue;
use levee_shared::Networks;

pub use self::config::{RouteConfig, is_listed};
use self::files::Root;
use self::guard::{Guard, Guards};
use self::limit::Limit;
pub use self::pattern::{ParameterPosition, Pattern};
use self::redirect::Redirect;
pub use self::table::RouteTable;
use self::touch::Touch;
pub use self::validate::NamedTables;
use crate::app::http::fields;
use crate::app::http::pages::{self, NOT_FOUND};
use crate::app::http::prepared::PreparedResponse;
use crate::app::http::request::Request;
use crate::app::http::response::HeaderOverrides;
use crate::app::observe::{Observer, RouteMetrics};
use crate::app::upstream::Upstream;

pub struct Route {
    pub config: RouteConfig,
    pub figures: Arc<RouteMetrics>,
    pub upstream: Option<Arc<Upstream>>,
    pub root: Option<Root>,
    pub fixed: Option<Arc<PreparedResponse>>,
    pub redirect: Option<Redirect>,
    pub limits: Vec<(Arc<Limit>, Option<ParameterPosition>)>,
    pub guard: Option<RouteGuard>,
    pub touch: Option<Arc<Touch>>,
    pub trusted_proxies: Networks,
    pub request_headers: Vec<(String, HeaderValue)>,
    pub response_headers: HeaderOverrides,
    pub error_pages: BTreeMap<u16, Arc<PreparedResponse>>,
}

pub struct RouteGuard {
    pub guard: Arc<Guard>,
    pub id: ParameterPosition,
    pub before_redis: bool,
    pub refusal: Arc<PreparedResponse>,
}

/// The running things that routes share.
pub struct RouteResources<'a> {
    pub upstreams: &'a BTreeMap<String, Arc<Upstream>>,
    pub limits: &'a BTreeMap<String, Arc<Limit>>,
    pub touches: &'a [Arc<Touch>],
    pub guards: &'a Guards,
    pub observer: &'a Observer,
    pub trusted_proxies: &'a Networks,
}

impl Route {
    /// `config` has been validated.
    pub fn new(config: &RouteConfig, pattern: &Pattern, parts: &RouteResources<'_>) -> anyhow::Result<Self> {
        let limit = |name: &String| {
            let limit = parts.limits.get(name)?;
            Some((limit.clone(), limit.parameter().and_then(|parameter| pattern.place(parameter).ok())))
        };
        let guarded = |name: &String| {
            let guard = parts.guards.get(name)?;
            let refusal =
                guard.config().refusal.as_ref().map_or_else(|| NOT_FOUND.reply(), |fixed| fixed.reply().into());
            let before_redis = config.guard_before_redis.unwrap_or(guard.config().before_redis);
            Some(RouteGuard { id: pattern.place(&config.guard_parameter).ok()?, before_redis, refusal, guard })
        };
        let error_page = |(status, file): (&String, &std::path::PathBuf)| {
            let body = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            let content_type = mime_guess::from_path(file).first_or_text_plain();
            anyhow::Ok((status.parse()?, pages::page(status.parse()?, content_type.as_ref(), body.into()).into()))
        };
        let mut response_headers =
            HeaderOverrides { names: config.response_headers.keys().cloned().collect(), lines: Vec::new() };
        for (name, value) in config.response_headers.iter().filter(|(_, value)| !value.is_empty()) {
            fields::write(&mut response_headers.lines, name, value.as_bytes());
        }
        let request_headers =
            config.request_headers.iter().map(|(name, value)| anyhow::Ok((name.clone(), value.parse()?)));
        Ok(Self {
            figures: parts.observer.route(&config.label()),
            upstream: config.upstream.as_ref().and_then(|name| parts.upstreams.get(name).cloned()),
            root: config.root.as_ref().map(|folder| Root::new(folder, config.fallback.clone())),
            fixed: config.respond.as_ref().map(|fixed| fixed.reply().into()),
            redirect: config.redirect.as_ref().and_then(|redirect| Redirect::new(redirect, pattern).ok()),
            limits: config.limits.iter().filter_map(limit).collect(),
            guard: config.guard.as_ref().and_then(guarded),
            touch: parts.touches.iter().find(|touch| Some(touch.config()) == config.touch.as_ref()).cloned(),
            trusted_proxies: parts.trusted_proxies.clone(),
            request_headers: request_headers.collect::<Result<_, _>>()?,
            response_headers,
            error_pages: config.error_pages.iter().map(error_page).collect::<Result<_, _>>()?,
            config: config.clone(),
        })
    }

    /// The path and query as the cache knows them: without the dropped parameters, and sorted if the route says so.
    pub fn keyed<'a>(&self, target: &'a str) -> Cow<'a, str> {
        let RouteConfig { drop_query, sort_query, .. } = &self.config;
        if drop_query.is_empty() && !sort_query {
            return Cow::Borrowed(target);
        }
        let Some((path, query)) = target.split_once('?') else { return Cow::Borrowed(target) };
        let name = |pair: &'a str| pair.split_once('=').map_or(pair, |(name, _)| name);
        let mut pairs: Vec<&str> =
            query.split('&').filter(|pair| !pair.is_empty() && !is_listed(name(pair).as_bytes(), drop_query)).collect();
        if *sort_query {
            // Stable, because the order of one name's values can matter.
            pairs.sort_by_key(|pair| name(pair));
        }
        if pairs.is_empty() { Cow::Borrowed(path) } else { Cow::Owned(format!("{path}?{}", pairs.join("&"))) }
    }
}

/// A request with its route.
pub struct RoutedRequest<'a> {
    pub request: Request<'a>,
    pub route: &'a Arc<Route>,
    /// The normalised path.
    pub path: Cow<'a, str>,
    pub began: Instant,
}

impl<'a> RoutedRequest<'a> {
    /// The host that a trusted proxy says the client asked for, if that is not the request's own.
    pub fn forwarded_host(&self) -> Option<&'a [u8]> {
        let request = &self.request;
        let said = self.route.trusted_proxies.contains(request.peer).then(|| request.header("x-forwarded-host"))?;
        said.filter(|host| *host != request.host.as_bytes())
    }
}
