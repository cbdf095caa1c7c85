//! What a route can ask of a request besides its URL: `methods`, `headers`, `cookies` and `addresses`.

use std::sync::Arc;

use super::config::RouteConfig;
use super::table::RouteTable;
use super::{Route, cors};
use crate::app::cache::matches_any;
use crate::app::http::Request;

/// The index of the first route in `table` that matches the request at `path`, and whose conditions it meets.
pub(super) fn find(table: &RouteTable, routes: &[Arc<Route>], request: &Request<'_>, path: &str) -> Option<usize> {
    table.find_with(request.scheme, || request.host_name(), path, |index| hold(&routes[index].config, request))
}

fn hold(config: &RouteConfig, request: &Request<'_>) -> bool {
    let matches = |value: &[u8], pattern| matches_any(value, std::slice::from_ref(pattern));
    (config.methods.is_empty() || has_method(config, request))
        && config.addresses.as_ref().is_none_or(|networks| networks.contains(request.client))
        && config.headers.iter().all(|(name, pattern)| request.lines(name).any(|value| matches(value, pattern)))
        && config
            .cookies
            .iter()
            .all(|(name, pattern)| request.cookie(name).is_some_and(|value| matches(value, pattern)))
}

/// A CORS preflight belongs to the route of the request that it announces.
fn has_method(config: &RouteConfig, request: &Request<'_>) -> bool {
    let is_listed = |method: &[u8]| {
        config.methods.iter().any(|listed| listed.as_bytes() == method || listed == "GET" && method == b"HEAD")
    };
    is_listed(request.method.as_bytes())
        || config.cors.is_some() && cors::announced_method(request).is_some_and(is_listed)
}
