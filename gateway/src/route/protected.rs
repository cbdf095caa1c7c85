//! Finds a request that an origin could take for one to a route with `auth` or a room, though it has matched another.

use std::sync::Arc;

use foldhash::HashMap;

use super::auth::spelling;
use super::conditions::find;
use super::files::INDEX;
use super::pattern::Pattern;
use super::table::RouteTable;
use super::{Route, RoutedRequest};
use crate::app::http::{Request, fields};

const OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
/// A request that names more methods than this is refused unread.
const MAX_OVERRIDES: usize = 4;

/// The routes with `auth` or a room. In its methods, `table` and `routes` are all the routes.
#[derive(Default)]
pub(super) struct ProtectedRoutes {
    /// All of them, with their paths in lower case.
    folded: RouteTable,
    /// Each by itself, by its index.
    alone: HashMap<usize, RouteTable>,
}

impl ProtectedRoutes {
    /// `None` if no route has either.
    pub(super) fn of(routes: &[Arc<Route>]) -> Option<Self> {
        let mut protected = None::<Self>;
        for (index, route) in
            routes.iter().enumerate().filter(|(_, route)| route.auth.is_some() || route.room.is_some())
        {
            let (Self { folded, alone }, config) = (protected.get_or_insert_default(), &route.config);
            for (table, path) in
                [(alone.entry(index).or_default(), config.path.clone()), (folded, config.path.to_lowercase())]
            {
                // Of two paths that differ only in case, one is enough.
                let _ = Pattern::parse(&path).map(|pattern| table.add(index, config, &pattern));
            }
        }
        protected
    }

    /// Whether an origin could read the request as one for a route with other `auth`, or another room.
    pub(super) fn is_ambiguous(&self, routed: &RoutedRequest<'_>, table: &RouteTable, routes: &[Arc<Route>]) -> bool {
        let request = &routed.request;
        // Some frameworks take `post` for POST, or the method from a header.
        let overrides = request
            .headers
            .iter()
            .filter(|header| OVERRIDES.iter().any(|name| fields::is_same_name(header.name, name)));
        let named = overrides.flat_map(|header| fields::members(header.value)).take(MAX_OVERRIDES + 1);
        let methods = Vec::from_iter(
            named.chain([request.method.as_bytes()]).map(|method| String::from_utf8_lossy(method).to_ascii_uppercase()),
        );
        let mut paths = Vec::from_iter(spelling::readings(request.path()).into_iter().chain([routed.path.to_string()]));
        paths.dedup();
        let is_other = |index: usize| has_more_protection(&routes[index], routed.route);
        let reaches_other = |request: &Request<'_>, path: &str| {
            let mut loosely = spelling::loose_readings(path)
                .into_iter()
                .filter_map(|loose| find(&self.folded, routes, request, &loose));
            find(table, routes, request, path).is_some_and(is_other)
                || loosely.any(|index| is_other(index) && !self.matches(index, routes, request, path))
        };
        spelling::climbs(request.path())
            || methods.len() > MAX_OVERRIDES + 1
            || methods
                .iter()
                .any(|method| paths.iter().any(|path| reaches_other(&Request { method, ..*request }, path)))
    }

    /// For a request to a folder of `found`: the protected route that its index page has, if that is another one.
    pub(super) fn of_index<'a>(
        &self,
        request: &Request<'_>,
        path: &str,
        found: &Route,
        table: &RouteTable,
        routes: &'a [Arc<Route>],
    ) -> Option<&'a Arc<Route>> {
        let index = find(table, routes, request, &format!("{path}{INDEX}"))?;
        let has_same_files = routes[index].config.root == found.config.root;
        (has_more_protection(&routes[index], found) && has_same_files && !self.matches(index, routes, request, path))
            .then(|| &routes[index])
    }

    /// If a protected route matches a path that another has taken, that one is the operator's own exception.
    fn matches(&self, index: usize, routes: &[Arc<Route>], request: &Request<'_>, path: &str) -> bool {
        self.alone.get(&index).is_some_and(|alone| find(alone, routes, request, path).is_some())
    }
}

fn has_more_protection(route: &Route, other: &Route) -> bool {
    let has_other_room = route.room.is_some() && route.config.room != other.config.room;
    has_other_room || route.auth.is_some() && !std::ptr::eq(route, other)
}
