//! Finds the URLs that a route with `auth` or `allow` seems to protect, but that an open route takes to the same place.

use std::collections::BTreeSet;

use super::config::RouteConfig;
use super::pattern::{Pattern, Segment};
use super::table::RouteTable;

/// Stands for a host that no route names.
const ANY_HOST: &str = "any.host";

/// The protected route's key, and what will happen. `table` holds `all`.
pub(crate) fn find(route: &RouteConfig, all: &[RouteConfig], table: &RouteTable) -> Option<(String, String)> {
    let key = if route.auth.is_some() { "auth" } else { route.allow.as_ref().map(|_| "allow")? };
    let open_route = |scheme, host: &str, path: &str| {
        // A route for some methods only is usually meant to leave the others open.
        let holds = |index| std::ptr::eq(&all[index], route) && !route.has_client_conditions();
        let other = &all[table.find_with(scheme, || host, path, holds)?];
        let has_same_pages = other.upstream.is_some() && other.upstream == route.upstream
            || other.root.is_some() && other.root == route.root;
        (has_same_pages && other.auth.is_none() && other.allow.is_none() && other.rewrite.is_none())
            .then(|| other.label())
    };
    let (path, mut hosts) = (example_path(route)?, BTreeSet::from_iter(route.host.iter().map(String::as_str)));
    if hosts.is_empty() {
        // A host's own route for the very same path is the operator's exception.
        hosts.extend(
            all.iter().filter(|other| other.path != route.path).flat_map(|other| &other.host).map(String::as_str),
        );
        hosts.insert(ANY_HOST);
    }
    for (host, scheme) in hosts.iter().flat_map(|host| ["http", "https"].map(|scheme| (host.replace('*', "x"), scheme)))
    {
        if let Some(other) = open_route(scheme, &host, &path) {
            let doubt = format!(
                "{scheme}://{host}{path} is answered by the route {other:?} without this. Compare their hosts, schemes and conditions"
            );
            return Some((key.into(), doubt));
        }
        if let Some(other) = open_route(scheme, &host, &format!("{path}x")).filter(|_| path.ends_with('/')) {
            let doubt = format!(
                "this covers one URL, and the route {other:?} answers those below it. For all, write \"{}{{*rest}}\"",
                route.path
            );
            return Some((key.into(), doubt));
        }
    }
    None
}

/// A path that the route matches.
fn example_path(route: &RouteConfig) -> Option<String> {
    let segment = |segment| match segment {
        Segment::Literal(text) => format!("/{text}"),
        Segment::Affixed { prefix, suffix, .. } => format!("/{prefix}x{suffix}"),
        Segment::Parameter(_) | Segment::Rest(_) => "/x".into(),
    };
    let path: String = Pattern::parse(&route.path).ok()?.0.into_iter().map(segment).collect();
    Some(
        route
            .extensions
            .first()
            .map_or(path.clone(), |extension| format!("{path}.{}", extension.trim_start_matches('.'))),
    )
}
