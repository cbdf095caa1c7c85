//! Routes: matching a request to one, and what a route can do before the cache (guards, limits, rooms, files, redirects).

pub(crate) mod auth;
mod conditions;
mod config;
mod cors;
pub(crate) mod doubts;
pub(crate) mod expiry_table;
pub(crate) mod files;
mod folder;
pub(crate) mod gaps;
pub(crate) mod guard;
pub(crate) mod headers;
pub(crate) mod limit;
mod names;
pub(crate) mod path;
mod pattern;
mod protected;
mod purge_host;
mod redirect;
mod rewrite;
pub(crate) mod room;
mod routed;
mod router;
mod table;
pub(crate) mod touch;
pub(crate) mod validate;

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use anyhow::Context;
use http::HeaderValue;
use levee_shared::Networks;

use self::auth::Auth;
pub(crate) use self::config::RouteConfig;
use self::files::Root;
pub(crate) use self::folder::Folder;
use self::guard::{Guard, Guards};
use self::headers::VariableHeaders;
use self::limit::Limit;
pub use self::pattern::{ParameterPosition, Pattern};
pub(crate) use self::redirect::{Redirect, RedirectConfig};
use self::rewrite::Rewrite;
pub(crate) use self::routed::RoutedRequest;
pub(crate) use self::router::{CHALLENGE_PATH, Router};
pub use self::table::RouteTable;
use self::touch::Touch;
use crate::app::cache::CachePolicy;
use crate::app::http::pages::{self, NOT_FOUND};
use crate::app::http::{HeaderOverrides, PreparedResponse};
use crate::app::observe::{Observer, RouteMetrics};
use crate::app::upstream::Upstream;

/// A `[[routes]]` table, with the names in it resolved to running objects.
pub(crate) struct Route {
    pub config: RouteConfig,
    pub cache_policy: CachePolicy,
    pub metrics: Arc<RouteMetrics>,
    pub upstream: Option<Arc<Upstream>>,
    pub root: Option<Root>,
    pub fixed: Option<Arc<PreparedResponse>>,
    pub redirect: Option<Redirect>,
    pub limits: Vec<(Arc<Limit>, Option<ParameterPosition>)>,
    pub guard: Option<RouteGuard>,
    pub guard_refusal_en: Option<Arc<PreparedResponse>>,
    pub room: Option<RoomUse>,
    pub touch: Option<Arc<Touch>>,
    pub auth: Option<Auth>,
    /// The request headers that `auth` sets on some route to the same upstream. The origin never gets a client's own.
    pub reserved_headers: Vec<String>,
    pub rewrite: Option<Rewrite>,
    /// One with a variable has an empty value here, and is in `variable_request_headers`.
    pub request_headers: Vec<(String, HeaderValue)>,
    pub variable_request_headers: VariableHeaders,
    pub response_headers: HeaderOverrides,
    pub variable_response_headers: VariableHeaders,
    pub error_pages: BTreeMap<u16, Arc<PreparedResponse>>,
    /// Whether the applications' tag headers are kept from clients, as they are with `[purge_requests]`.
    pub hides_tags: bool,
    /// Keeps the advice about `Vary: Cookie` from being repeated.
    pub vary_warning: Once,
}

/// What a route has to do with waiting rooms.
pub(crate) enum RoomUse {
    /// `parameter` chooses among the rooms of a `source`.
    Behind { name: String, parameter: Option<ParameterPosition> },
    /// The built-in route for the waiting page's script.
    Polls,
}

/// A guard as one route uses it.
#[derive(Clone)]
pub struct RouteGuard {
    pub guard: Arc<Guard>,
    /// The path parameter that holds the id.
    pub id: ParameterPosition,
    pub before_redis: bool,
    pub refusal: Arc<PreparedResponse>,
}

/// The running objects that routes refer to.
pub struct RouteResources<'a> {
    pub upstreams: &'a BTreeMap<String, Arc<Upstream>>,
    pub limits: &'a BTreeMap<String, Arc<Limit>>,
    pub touches: &'a [Arc<Touch>],
    pub guards: &'a Guards,
    pub observer: &'a Observer,
    pub trusted_proxies: &'a Networks,
}

impl Route {
    /// `config` must have passed validation.
    pub(crate) fn new(config: &RouteConfig, pattern: &Pattern, resources: &RouteResources<'_>) -> anyhow::Result<Self> {
        let limit = |name: &String| {
            let limit = resources.limits.get(name)?;
            Some((limit.clone(), limit.parameter().and_then(|parameter| pattern.position_of(parameter).ok())))
        };
        let route_guard = |name: &String| {
            let guard = resources.guards.get(name)?;
            let refusal =
                guard.config().refusal.as_ref().map_or_else(|| NOT_FOUND.prepare(), |fixed| fixed.prepare().into());
            let before_redis = config.guard_before_redis.unwrap_or(guard.config().before_redis);
            Some(RouteGuard { id: pattern.position_of(&config.guard_parameter).ok()?, before_redis, refusal, guard })
        };
        let error_page = |(status, file): (&String, &std::path::PathBuf)| {
            let body = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            let content_type = mime_guess::from_path(file).first_or_text_plain();
            anyhow::Ok((status.parse()?, pages::page(status.parse()?, content_type.as_ref(), body.into()).into()))
        };
        let mut response_headers = headers::overrides(&config.response_headers);
        response_headers.names.extend(config.cors.iter().flat_map(|_| cors::REPLACED).map(String::from));
        let request_headers = config.request_headers.iter().map(|(name, value)| {
            anyhow::Ok((name.clone(), if headers::has_variable(value) { "" } else { value }.parse()?))
        });
        Ok(Self {
            cache_policy: config.cache_policy(resources.trusted_proxies),
            metrics: resources.observer.route(&config.label()),
            upstream: config.upstream.as_ref().and_then(|name| resources.upstreams.get(name).cloned()),
            root: config.root.as_ref().map(|folder| Root::new(folder, config.fallback.clone())),
            fixed: config.respond.as_ref().map(|fixed| fixed.prepare().into()),
            redirect: config.redirect.as_ref().and_then(|redirect| Redirect::new(redirect, pattern).ok()),
            limits: config.limits.iter().filter_map(limit).collect(),
            guard: config.guard.as_ref().and_then(route_guard),
            room: config
                .room
                .clone()
                .map(|name| RoomUse::Behind { name, parameter: pattern.position_of(&config.room_parameter).ok() }),
            touch: resources.touches.iter().find(|touch| Some(touch.config()) == config.touch.as_ref()).cloned(),
            request_headers: request_headers.collect::<Result<_, _>>()?,
            variable_request_headers: VariableHeaders::of(&config.request_headers),
            response_headers,
            variable_response_headers: VariableHeaders::of(&config.response_headers),
            rewrite: config
                .rewrite
                .as_ref()
                .map(|template| Rewrite::new(template, pattern))
                .transpose()
                .map_err(anyhow::Error::msg)?,
            error_pages: config.error_pages.iter().map(error_page).collect::<Result<_, _>>()?,
            auth: config.auth.as_ref().map(|auth| Auth::new(auth, resources.upstreams)).transpose()?,
            reserved_headers: Vec::new(),
            hides_tags: false,
            vary_warning: Once::new(),
            guard_refusal_en: config.guard_refusal_en.as_ref().map(|refusal| refusal.prepare().into()),
            config: config.clone(),
        })
    }
}
