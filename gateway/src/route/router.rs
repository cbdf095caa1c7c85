//! All the routes of one configuration.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use levee_shared::{Group, Networks};

use super::config::RouteConfig;
use super::pattern::Pattern;
use super::protected::ProtectedRoutes;
use super::room::POLL_PATH;
use super::routed::RoutedRequest;
use super::table::RouteTable;
use super::{RoomUse, Route, RouteResources, conditions, path};
use crate::app::cache::groups;
use crate::app::http::{FixedResponse, Request, fields};

pub(crate) const CHALLENGE_PATH: &str = "/.well-known/acme-challenge/";

pub(crate) struct Router {
    table: RouteTable,
    routes: Vec<Arc<Route>>,
    /// Used for requests that match no route, or that are refused before routing.
    unrouted: Arc<Route>,
    /// Under which purge requests are counted and logged. `None` if they are routed like any other request.
    purge_requests: Option<Arc<Route>>,
    /// The same for ACME challenges, with `acme.domains`.
    challenges: Option<(Arc<Route>, Vec<String>)>,
    /// The same for the waiting page's polls, if a route has a room.
    polls: Option<Arc<Route>>,
    trusted_proxies: Networks,
    /// The routes that have a `rewrite`.
    rewriting: Vec<Arc<Route>>,
    has_conditions: bool,
    has_forward_auth: bool,
    protected: Option<ProtectedRoutes>,
}

impl Router {
    pub(crate) fn new(
        configs: &[RouteConfig],
        resources: &RouteResources<'_>,
        takes_purges: bool,
        acme_domains: &[String],
    ) -> anyhow::Result<Self> {
        let (mut table, mut routes) = (RouteTable::default(), Vec::new());
        let with_auth =
            Vec::from_iter(configs.iter().filter_map(|config| Some((&config.upstream, config.auth.as_ref()?))));
        for (index, config) in configs.iter().enumerate() {
            let pattern = Pattern::parse(&config.path).map_err(anyhow::Error::msg)?;
            table.add(index, config, &pattern).map_err(|_| anyhow::anyhow!("two routes match {}", config.path))?;
            let reserved = with_auth.iter().filter(|(upstream, _)| **upstream == config.upstream);
            let reserved_headers = BTreeSet::from_iter(reserved.flat_map(|(_, auth)| auth.verified_headers()));
            let reserved_headers = reserved_headers.into_iter().cloned().collect();
            routes.push(Arc::new(Route {
                hides_tags: takes_purges,
                reserved_headers,
                ..Route::new(config, &pattern, resources)?
            }));
        }
        let not_found =
            FixedResponse { status: 404, content_type: "text/plain".into(), body: "No route matches.\n".into() };
        let built_in = |name: &str, respond| {
            let config = RouteConfig { name: Some(name.into()), respond, ..RouteConfig::default() };
            Route::new(&config, &Pattern(Vec::new()), resources)
        };
        let unrouted = built_in("none", Some(not_found))?.into();
        let purge_requests = takes_purges.then(|| built_in("purge_requests", None)).transpose()?.map(Arc::new);
        let challenges = (!acme_domains.is_empty()).then(|| built_in("acme", None)).transpose()?;
        let challenges = challenges.map(|route| (route.into(), acme_domains.to_vec()));
        let polls = configs.iter().any(|config| config.room.is_some()).then(|| built_in("rooms", None)).transpose()?;
        let polls = polls.map(|route| Arc::new(Route { room: Some(RoomUse::Polls), ..route }));
        let has_conditions = configs.iter().any(|config| config.condition_count() > 0);
        Ok(Self {
            has_forward_auth: with_auth.iter().any(|(_, auth)| auth.forward.is_some()),
            rewriting: routes.iter().filter(|route| route.rewrite.is_some()).cloned().collect(),
            protected: ProtectedRoutes::of(&routes),
            table,
            routes,
            unrouted,
            purge_requests,
            challenges,
            polls,
            trusted_proxies: resources.trusted_proxies.clone(),
            has_conditions,
        })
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
        let for_polls = || self.polls.as_ref().filter(|_| path.starts_with(POLL_PATH));
        if let Some(route) = self.purge_requests.as_ref().filter(|_| request.is_purge()).or_else(for_polls) {
            return RoutedRequest { request, route, path, began };
        }
        let found = self.find(&request, &path);
        // Another node may be ordering for a domain that this one does not have yet.
        if let Some((route, domains)) = &self.challenges
            && path.starts_with(CHALLENGE_PATH)
            && request.is_read()
            && (fields::is_one_of(request.host_name(), domains) || !found.config.path.starts_with("/.well-known/"))
        {
            return RoutedRequest { request, route, path, began };
        }
        RoutedRequest { request, route: found, path, began }
    }

    fn find(&self, request: &Request<'_>, path: &str) -> &Arc<Route> {
        let found = conditions::find(&self.table, &self.routes, request, path);
        let found = found.map_or(&self.unrouted, |index| &self.routes[index]);
        match &self.protected {
            Some(protected) if found.root.is_some() && path.ends_with('/') => {
                protected.of_index(request, path, found, &self.table, &self.routes).unwrap_or(found)
            }
            _ => found,
        }
    }

    /// For a request that is refused before routing, so that it can still be counted and logged.
    pub(crate) fn without_route<'a>(&'a self, request: Request<'a>, began: Instant) -> RoutedRequest<'a> {
        RoutedRequest { request, route: &self.unrouted, path: "/".into(), began }
    }

    /// Every route that some request for this URL could match.
    fn candidates(&self, request: &Request<'_>, path: &str) -> impl Iterator<Item = &Arc<Route>> + use<'_> {
        let with_conditions = RefCell::new(Vec::new());
        let last = self.table.find_with(
            request.scheme,
            || request.host_name(),
            path,
            |index| {
                with_conditions.borrow_mut().push(index);
                false
            },
        );
        let with_conditions = with_conditions.into_inner().into_iter().map(|index| &self.routes[index]);
        with_conditions.chain([last.map_or(&self.unrouted, |index| &self.routes[index])])
    }

    /// Whether another client's GET for this URL could take another route.
    pub(crate) fn depends_on_client(&self, routed: &RoutedRequest<'_>) -> bool {
        self.has_conditions
            && self.candidates(&routed.request, &routed.path).any(|route| route.config.has_client_conditions())
    }

    /// Whether a group that a write names is purged on every upstream. It has to be if one URL can be cached from
    /// several, as from a canary and the stable version, or if a logout has to end an auth service's answers.
    pub(crate) fn shares_groups(&self) -> bool {
        self.has_conditions || self.has_forward_auth
    }

    pub(crate) fn is_challenge(&self, routed: &RoutedRequest<'_>) -> bool {
        self.challenges.as_ref().is_some_and(|(route, _)| Arc::ptr_eq(route, routed.route))
    }

    /// Whether an origin could read the request's path as one that some other `auth` or room protects.
    pub(crate) fn is_ambiguous(&self, routed: &RoutedRequest<'_>) -> bool {
        let has_pages = routed.route.upstream.is_some() || routed.route.root.is_some();
        has_pages
            && self
                .protected
                .as_ref()
                .is_some_and(|protected| protected.is_ambiguous(routed, &self.table, &self.routes))
    }

    /// The groups to purge for a URL. Its routes may treat the query differently, so all of them count.
    pub(crate) fn groups_of_url(&self, host: &str, target: &str) -> Vec<Group> {
        self.groups_of_routes(host, target, |_| true)
    }

    /// The groups of a write's own URL, on the routes that cache.
    pub(crate) fn groups_of_write(&self, routed: &RoutedRequest<'_>) -> Vec<Group> {
        let RoutedRequest { request, route, .. } = routed;
        if self.has_conditions || !self.rewriting.is_empty() {
            self.groups_of_routes(request.host, request.target, |route| route.config.cache && route.upstream.is_some())
        } else if route.config.cache {
            groups::of_url(&route.cache_policy, request.host, request.target)
        } else {
            Vec::new()
        }
    }

    /// The URL counts both as it is and as its routes rewrite it. Each of those may be cached by its own routes, and by
    /// any that rewrite to it.
    fn groups_of_routes(&self, host: &str, target: &str, counts: impl Fn(&Route) -> bool) -> Vec<Group> {
        let mut groups = Vec::new();
        for request in ["http", "https"].map(|scheme| Request::plain(scheme, host, target)) {
            let path = path::normalise(request.path());
            let rewritten =
                self.candidates(&request, &path).filter_map(|route| Some(route.rewrite.as_ref()?.apply(target, &path)));
            for target in rewritten.chain([target.to_owned()]) {
                let request = Request { target: &target, ..request };
                let path = path::normalise(request.path());
                let to_it = self
                    .rewriting
                    .iter()
                    .filter(|route| route.rewrite.iter().any(|rewrite| rewrite.may_produce(&path)));
                let routes = self.candidates(&request, &path).chain(to_it).filter(|route| counts(route));
                groups.extend(routes.flat_map(|route| groups::of_url(&route.cache_policy, host, &target)));
            }
        }
        groups.sort_unstable();
        groups.dedup();
        groups
    }
}
