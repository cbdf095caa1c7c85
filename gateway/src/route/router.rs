//! All the routes of one configuration.

use std::sync::Arc;
use std::time::Instant;

use levee_shared::{Group, Networks};

use super::config::RouteConfig;
use super::pattern::Pattern;
use super::routed::RoutedRequest;
use super::table::RouteTable;
use super::{Route, RouteResources, path};
use crate::app::cache::groups;
use crate::app::http::{FixedResponse, Request, fields};

pub(crate) struct Router {
    table: RouteTable,
    routes: Vec<Arc<Route>>,
    /// Used for requests that match no route, or that are refused before routing.
    unrouted: Arc<Route>,
    /// Under which purge requests are counted and logged. `None` if they are routed like any other request.
    purge_requests: Option<Arc<Route>>,
    trusted_proxies: Networks,
}

impl Router {
    pub(crate) fn new(
        configs: &[RouteConfig],
        resources: &RouteResources<'_>,
        takes_purges: bool,
    ) -> anyhow::Result<Self> {
        let (mut table, mut routes) = (RouteTable::default(), Vec::new());
        for (index, config) in configs.iter().enumerate() {
            let pattern = Pattern::parse(&config.path).map_err(anyhow::Error::msg)?;
            table.add(index, config, &pattern).map_err(|_| anyhow::anyhow!("two routes match {}", config.path))?;
            routes.push(Arc::new(Route { hides_tags: takes_purges, ..Route::new(config, &pattern, resources)? }));
        }
        let not_found =
            FixedResponse { status: 404, content_type: "text/plain".into(), body: "No route matches.\n".into() };
        let unrouted = RouteConfig { name: Some("none".into()), respond: Some(not_found), ..RouteConfig::default() };
        let unrouted = Arc::new(Route::new(&unrouted, &Pattern(Vec::new()), resources)?);
        let purges = RouteConfig { name: Some("purge_requests".into()), ..RouteConfig::default() };
        let purge_requests =
            takes_purges.then(|| Route::new(&purges, &Pattern(Vec::new()), resources).map(Arc::new)).transpose()?;
        Ok(Self { table, routes, unrouted, purge_requests, trusted_proxies: resources.trusted_proxies.clone() })
    }

    /// Finds the request's route. Behind a trusted proxy, the client's address and scheme are first taken from
    /// `X-Forwarded-For` and `X-Forwarded-Proto`.
    pub(crate) fn route<'a>(&'a self, mut request: Request<'a>, began: Instant) -> RoutedRequest<'a> {
        let proxies = &self.trusted_proxies;
        if proxies.contains(request.peer) {
            request.client = proxies.client(request.peer, request.lines("x-forwarded-for"));
            let proto = request.lines("x-forwarded-proto").flat_map(fields::members).next().unwrap_or_default();
            let scheme = ["http", "https"].into_iter().find(|scheme| proto.eq_ignore_ascii_case(scheme.as_bytes()));
            request.scheme = scheme.unwrap_or(request.scheme);
        }
        let path = path::normalise(request.path());
        if let Some(route) = self.purge_requests.as_ref().filter(|_| request.is_purge()) {
            return RoutedRequest { request, route, path, began };
        }
        let found = self.table.find(request.scheme, || request.host_name(), &path);
        RoutedRequest { request, route: found.map_or(&self.unrouted, |index| &self.routes[index]), path, began }
    }

    /// For a request that is refused before routing, so that it can still be counted and logged.
    pub(crate) fn without_route<'a>(&'a self, request: Request<'a>, began: Instant) -> RoutedRequest<'a> {
        RoutedRequest { request, route: &self.unrouted, path: "/".into(), began }
    }

    /// The groups to purge for a URL. Its HTTP and HTTPS routes may treat the query differently, so both count.
    pub(crate) fn groups_of_url(&self, host: &str, target: &str) -> Vec<Group> {
        let of_scheme = |scheme| {
            let routed = self.route(Request::plain(scheme, host, target), Instant::now());
            groups::of_url(&routed.route.cache_policy, host, target)
        };
        let mut groups = ["http", "https"].map(of_scheme).concat();
        groups.sort_unstable();
        groups.dedup();
        groups
    }
}
