//! One configuration at work: its routes, and the upstreams, limits and cache that they use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use http::Uri;
use levee_shared::{Group, Redis};

use crate::app::cache::{Cache, Purger, groups};
use crate::app::http::prepared::FixedResponse;
use crate::app::http::request::Request;
use crate::app::observe::Observer;
use crate::app::route::guard::Guards;
use crate::app::route::limit::Limit;
use crate::app::route::touch::Touch;
use crate::app::route::{Pattern, Route, RouteConfig, RouteResources, RouteTable, RoutedRequest, path};
use crate::app::server::config::Config;
use crate::app::upstream::Upstream;

/// What lasts through reloads.
#[derive(Clone)]
pub struct SharedState {
    pub cache: Arc<Cache>,
    pub purges: Arc<Purger>,
    pub guards: Arc<Guards>,
    pub observer: Arc<Observer>,
    pub redis: Option<Redis>,
}

pub struct ConfigSnapshot {
    pub config: Arc<Config>,
    pub lasting: SharedState,
    pub upstreams: BTreeMap<String, Arc<Upstream>>,
    limits: BTreeMap<String, Arc<Limit>>,
    touches: Vec<Arc<Touch>>,
    table: RouteTable,
    routes: Vec<Arc<Route>>,
    /// For requests that match no route, or are refused before routing.
    unrouted: Arc<Route>,
}

impl ConfigSnapshot {
    /// Whatever `before` has under the same configuration is kept, with its connections and buckets.
    pub async fn new(config: Config, lasting: SharedState, before: Option<&Self>) -> anyhow::Result<Self> {
        let mut upstreams = BTreeMap::new();
        for (name, wanted) in &config.upstreams {
            let upstream = match before.and_then(|site| site.upstreams.get(name)).filter(|old| old.config() == wanted) {
                Some(old) => old.clone(),
                None => Upstream::start(name, wanted).await?,
            };
            upstreams.insert(name.clone(), upstream);
        }
        let mut limits = BTreeMap::new();
        for (name, wanted) in &config.limits {
            let old = before.and_then(|site| site.limits.get(name)).filter(|old| old.config() == wanted).cloned();
            limits
                .insert(name.clone(), old.unwrap_or_else(|| Arc::new(Limit::new(name, wanted, lasting.redis.clone()))));
        }
        let mut touches: Vec<Arc<Touch>> = Vec::new();
        for wanted in config.routes.iter().filter_map(|route| route.touch.as_ref()) {
            if !touches.iter().any(|touch| touch.config() == wanted) {
                let old = before.and_then(|site| site.touches.iter().find(|old| old.config() == wanted)).cloned();
                touches.push(old.unwrap_or_else(|| Arc::new(Touch::new(wanted))));
            }
        }
        lasting.guards.configure(&config.guards);

        let SharedState { guards, observer, .. } = &lasting;
        let trusted_proxies = &config.trusted_proxies;
        let parts = RouteResources {
            upstreams: &upstreams,
            limits: &limits,
            touches: &touches,
            guards,
            observer,
            trusted_proxies,
        };
        let (mut table, mut routes) = (RouteTable::default(), Vec::new());
        for (index, route) in config.routes.iter().enumerate() {
            let pattern = Pattern::parse(&route.path).map_err(anyhow::Error::msg)?;
            table.insert(index, route, &pattern).map_err(|_| anyhow::anyhow!("two routes match {}", route.path))?;
            routes.push(Arc::new(Route::new(route, &pattern, &parts)?));
        }
        let not_found =
            FixedResponse { status: 404, content_type: "text/plain".into(), body: "No route matches.\n".into() };
        let unrouted = RouteConfig { name: Some("none".into()), respond: Some(not_found), ..RouteConfig::default() };
        let unrouted = Arc::new(Route::new(&unrouted, &Pattern(Vec::new()), &parts)?);
        observer.set_access_log(config.log.access, config.log.format);
        Ok(Self { config: Arc::new(config), lasting, upstreams, limits, touches, table, routes, unrouted })
    }

    /// Also takes a trusted proxy's word for who the client is, and which scheme it used.
    pub fn route<'a>(&'a self, mut request: Request<'a>, began: Instant) -> RoutedRequest<'a> {
        let proxies = &self.config.trusted_proxies;
        if proxies.contains(request.peer) {
            request.client = proxies.client(request.peer, request.lines("x-forwarded-for"));
            let said = request
                .lines("x-forwarded-proto")
                .flat_map(crate::app::http::fields::members)
                .next()
                .unwrap_or_default();
            let scheme = ["http", "https"].into_iter().find(|scheme| said.eq_ignore_ascii_case(scheme.as_bytes()));
            request.scheme = scheme.unwrap_or(request.scheme);
        }
        let path = path::normalise(request.path());
        let found = self.table.find(request.scheme, || request.host_name(), &path);
        RoutedRequest { request, route: found.map_or(&self.unrouted, |index| &self.routes[index]), path, began }
    }

    pub fn without_route<'a>(&'a self, request: Request<'a>, began: Instant) -> RoutedRequest<'a> {
        RoutedRequest { request, route: &self.unrouted, path: "/".into(), began }
    }

    /// The groups of a URL: one, unless its two schemes have routes that key it differently.
    pub fn groups_of_url(&self, host: &str, target: &str) -> Vec<Group> {
        let group = |scheme| {
            groups::of_url(self.route(Request::plain(scheme, host, target), Instant::now()).route, host, target)
        };
        let mut groups = vec![group("http"), group("https")];
        groups.dedup();
        groups
    }
}

/// The scheme, host and target of an absolute URL.
pub fn split_url(url: &str) -> Result<(&'static str, String, String), String> {
    let wrong = |cause: &dyn std::fmt::Display| format!("{url:?} is not a URL such as http://shop.test/a?b=1: {cause}");
    let uri: Uri = url.trim().parse().map_err(|error| wrong(&error))?;
    let scheme = ["http", "https"].into_iter().find(|&scheme| uri.scheme_str() == Some(scheme));
    let (scheme, host) = scheme.zip(uri.authority()).ok_or_else(|| wrong(&"it must start with http:// or https://"))?;
    if host.as_str().contains('@') {
        return Err("a URL cannot hold a user or a password".into());
    }
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok((scheme, host.to_string(), format!("{}{query}", uri.path())))
}
