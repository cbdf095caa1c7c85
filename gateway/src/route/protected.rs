//! Finds a request that an origin could take for one to a route with `auth`, though it has matched another route.

use std::sync::Arc;

use foldhash::HashMap;

use super::auth::spelling;
use super::files::INDEX;
use super::pattern::Pattern;
use super::table::RouteTable;
use super::{Route, RoutedRequest, conditions};
use crate::app::http::Request;

/// The routes with `auth`.
#[derive(Default)]
pub(super) struct ProtectedRoutes {
    /// All of them, with their paths in lower case.
    folded: RouteTable,
    /// Each by itself, by its index.
    alone: HashMap<usize, RouteTable>,
}

impl ProtectedRoutes {
    /// `None` if no route has `auth`.
    pub(super) fn of(routes: &[Arc<Route>]) -> Option<Self> {
        let mut protected = None::<Self>;
        for (index, route) in routes.iter().enumerate().filter(|(_, route)| route.auth.is_some()) {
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

    /// `table` and `routes` are all the routes.
    pub(super) fn is_ambiguous(&self, routed: &RoutedRequest<'_>, table: &RouteTable, routes: &[Arc<Route>]) -> bool {
        let request = &routed.request;
        // Some frameworks take `post` for POST, or the method from this header.
        let named = request.lines("x-http-method-override").chain([request.method.as_bytes()]);
        let methods = named.map(|method| String::from_utf8_lossy(method).to_ascii_uppercase());
        let mut paths = Vec::from(spelling::readings(request.path()));
        paths.extend(routed.route.root.as_ref().map(|_| format!("{}/{INDEX}", routed.path.trim_end_matches('/'))));
        paths.push(routed.path.to_string());
        paths.dedup();
        let is_other = |index: usize| routes[index].auth.is_some() && !Arc::ptr_eq(&routes[index], routed.route);
        let reaches_other = |request: &Request<'_>, path: &str| {
            let holds = |index: usize| conditions::hold(&routes[index].config, request);
            let find =
                |table: &RouteTable, path: &str| table.find_with(request.scheme, || request.host_name(), path, holds);
            // If the path matches that route as it stands, a more specific one is the operator's own exception.
            let is_exception = |index, path| self.alone.get(&index).is_some_and(|alone| find(alone, path).is_some());
            let mut loosely = spelling::loose_readings(path).into_iter().filter_map(|loose| find(&self.folded, &loose));
            let is_index = path.ends_with(INDEX) && !routed.path.ends_with(INDEX);
            find(table, path).is_some_and(|index| is_other(index) && !(is_index && is_exception(index, &routed.path)))
                || loosely.any(|index| is_other(index) && !is_exception(index, path))
        };
        spelling::climbs(request.path())
            || methods
                .into_iter()
                .any(|method| paths.iter().any(|path| reaches_other(&Request { method: &method, ..*request }, path)))
    }
}
