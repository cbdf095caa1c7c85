//! Settings of routes that are valid, but probably do not do what was meant.

use super::config::RouteConfig;

/// nginx's variables that Levee has a name for.
const VARIABLES: [(&str, &str); 6] = [
    ("$remote_addr", "{client_ip}"),
    ("$proxy_add_x_forwarded_for", "nothing: Levee sets X-Forwarded-For itself"),
    ("$host", "{host}"),
    ("$http_host", "{host}"),
    ("$scheme", "{scheme}"),
    ("$request_id", "{request_id}"),
];

/// Each is a key of the route, and what will happen.
pub(crate) fn of(route: &RouteConfig, all: &[RouteConfig]) -> Vec<(String, String)> {
    let mut doubts = Vec::new();
    if let Some(name) = route.path.split('/').find_map(|segment| segment.strip_prefix(':')) {
        doubts
            .push(("path".into(), format!("this matches only the text `:{name}`. A parameter is written {{{name}}}")));
    }
    for (table, headers) in [("request_headers", &route.request_headers), ("response_headers", &route.response_headers)]
    {
        let found =
            headers.iter().filter_map(|(name, value)| Some((format!("{table}.{name}"), about_variable(value)?)));
        doubts.extend(found);
    }
    for (name, value) in &route.response_headers {
        if !value.is_empty() && ["vary", "set-cookie"].contains(&name.to_ascii_lowercase().as_str()) {
            let doubt = format!("this replaces the origin's {name}. To add to it, write \"+{name}\"");
            doubts.push((format!("response_headers.{name}"), doubt));
        }
    }
    if route.override_origin && route.harmless_cookies.iter().any(|name| name == "*") {
        let doubt = "with override_origin, \"*\" shares a logged-in user's page with everybody, unless it says private or \
                     no-store. Name the login cookie in bypass_cookies, or use keep_cookies";
        doubts.push(("harmless_cookies".into(), doubt.into()));
    }
    doubts.extend(nginx_habits(route).map(|(key, doubt)| (key.into(), doubt.into())));
    doubts.extend(hidden_redirect(route, all));
    doubts
}

fn nginx_habits(route: &RouteConfig) -> impl Iterator<Item = (&'static str, &'static str)> {
    let denies_all =
        [[1; 4], [99; 4], [199; 4]].into_iter().all(|address: [u8; 4]| route.deny.contains(address.into()));
    let habits = [
        (
            route.redirect.as_ref().is_some_and(|redirect| has_nginx_variable(&redirect.to)),
            "redirect",
            "a `$` and its name are sent as that very text. Write {host}, {target} or a parameter such as {id}",
        ),
        (
            route.rewrite.as_ref().is_some_and(|target| has_nginx_variable(target)),
            "rewrite",
            "a `$` is sent as that very text. Write a parameter of the path, such as {id}",
        ),
        (
            route.host.iter().any(|host| host == "_"),
            "host",
            "this matches only the host `_`. For any host, leave the key out",
        ),
        (
            route.max_body_size.is_some_and(|size| size.as_u64() == 0),
            "max_body_size",
            "0 refuses every body. It does not mean unlimited",
        ),
        (
            route.allow.is_some() && denies_all,
            "deny",
            "this also refuses those in `allow`, which alone refuses everybody else",
        ),
    ];
    habits.into_iter().filter(|(applies, ..)| *applies).map(|(_, key, doubt)| (key, doubt))
}

/// A URL may have a `$` of its own, as in OData's `$metadata`.
fn has_nginx_variable(url: &str) -> bool {
    const STARTS: [&str; 10] =
        ["{", "arg", "host", "http_", "is_args", "query_string", "request_", "scheme", "server_", "uri"];
    let is_variable = |rest: &str| {
        rest.starts_with(|c: char| c.is_ascii_digit()) || STARTS.iter().any(|start| rest.starts_with(start))
    };
    url.split('$').skip(1).any(is_variable)
}

/// The value may be a secret, so only a name that is known to be nginx's is quoted.
fn about_variable(value: &str) -> Option<String> {
    let is_name = |name: &str| name.len() > 2 && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    match VARIABLES.iter().find(|(theirs, _)| value.contains(theirs)) {
        Some((theirs, ours)) => Some(format!("{theirs} is sent as that very text. In its place, write {ours}")),
        None if value.starts_with("${") => Some("this is sent as that very text. Write { env = \"NAME\" }".into()),
        None => value.strip_prefix('$').is_some_and(is_name).then(|| {
            "the `$` and the name are sent as that very text. The variables are {client_ip}, {host}, {scheme} and \
             {request_id}"
                .into()
        }),
    }
}

/// A route for both schemes is more specific than a redirect of all plain HTTP if it names a host or a path.
fn hidden_redirect(route: &RouteConfig, all: &[RouteConfig]) -> Option<(String, String)> {
    let is_catch_all = |route: &RouteConfig| route.path.starts_with("/{*");
    let is_hidden = |other: &&RouteConfig| {
        let is_to_https = other.redirect.as_ref().is_some_and(|redirect| redirect.to.starts_with("https://"));
        let loses = match (other.host.is_empty(), route.host.is_empty()) {
            (true, false) => true,
            (true, true) => !is_catch_all(route),
            _ => !is_catch_all(route) && route.host.iter().any(|host| other.host.contains(host)),
        };
        is_to_https && other.scheme.as_deref() == Some("http") && is_catch_all(other) && loses
    };
    let has_own_for_http = |other: &RouteConfig| {
        other.scheme.as_deref() == Some("http") && other.host == route.host && other.path == route.path
    };
    let is_exempt = route.scheme.is_some()
        || route.redirect.is_some()
        || route.path.starts_with("/.well-known/")
        || all.iter().any(has_own_for_http);
    all.iter().find(is_hidden).filter(|_| !is_exempt)?;
    let doubt = "this route also answers plain HTTP, because it is more specific than the redirect to HTTPS. Give it \
                 scheme = \"https\"";
    Some((if route.host.is_empty() { "path" } else { "host" }.into(), doubt.into()))
}
