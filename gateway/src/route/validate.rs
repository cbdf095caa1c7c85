//! Validates a `[[routes]]` table.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};

use super::config::RouteConfig;
use super::guard::GuardConfig;
use super::headers;
use super::limit::{By, LimitConfig};
use super::names;
use super::pattern::Pattern;
use super::redirect::Redirect;
use super::rewrite::Rewrite;
use crate::app::http::fields;
use crate::app::upstream::UpstreamConfig;

/// A request tracks which of its limits need Redis in a `u32` bit mask, hence this bound.
const MAX_LIMITS: usize = 32;
const MAX_ERROR_PAGE_BYTES: u64 = 1 << 20;

/// The offending key, and the cause.
pub(crate) type InvalidKey = (&'static str, String);

/// The tables that a route refers to by name.
pub struct NamedTables<'a> {
    pub upstreams: &'a BTreeMap<String, UpstreamConfig>,
    pub guards: &'a BTreeMap<String, GuardConfig>,
    pub limits: &'a BTreeMap<String, LimitConfig>,
}

/// Checks one route, and returns its parsed path.
pub(crate) fn route(config: &RouteConfig, named: &NamedTables<'_>) -> Result<Pattern, InvalidKey> {
    let pattern = Pattern::parse(&config.path).map_err(for_key("path"))?;
    check_matching(config)?;
    check_action(config, &pattern, named)?;
    check_caching(config)?;
    check_protection(config, &pattern, named)?;
    check_headers(&config.request_headers).map_err(for_key("request_headers"))?;
    check_headers(&config.response_headers).map_err(for_key("response_headers"))?;
    for (status, file) in &config.error_pages {
        let is_error = status.parse().is_ok_and(|status: u16| (400..600).contains(&status));
        require(is_error, "error_pages", || format!("{status:?} is not a status from 400 to 599"))?;
        let unreadable = |error| ("error_pages", format!("{}: {error}", file.display()));
        let found = file.metadata().map_err(unreadable)?;
        let fits = found.is_file() && found.len() <= MAX_ERROR_PAGE_BYTES;
        require(fits, "error_pages", || format!("{} is not a file of at most 1 MiB", file.display()))?;
        std::fs::read(file).map_err(unreadable)?;
    }
    Ok(pattern)
}

fn check_matching(config: &RouteConfig) -> Result<(), InvalidKey> {
    for host in &config.host {
        let name = host.strip_prefix("*.").unwrap_or(host);
        let is_name = name.split('.').all(|label| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        });
        require(is_name, "host", || format!("{host:?} is not a name or `*.name`; leave out scheme and port"))?;
    }
    check_methods(&config.methods).map_err(for_key("methods"))?;
    for (key, wanted) in [("headers", &config.headers), ("cookies", &config.cookies)] {
        for (name, value) in wanted {
            require(names::is_one_header(name), key, || format!("{name:?} is not a name"))?;
            let is_pattern = !names::has_inner_star(value);
            require(is_pattern, key, || format!("in the value of {name}, a `*` may stand only at the start or end"))?;
        }
    }
    require(config.addresses != Some(Default::default()), "addresses", || "an empty list would match nobody".into())?;
    let is_scheme = matches!(config.scheme.as_deref(), None | Some("http" | "https"));
    require(is_scheme, "scheme", || "must be \"http\" or \"https\"".into())
}

fn check_action(config: &RouteConfig, pattern: &Pattern, named: &NamedTables<'_>) -> Result<(), InvalidKey> {
    let actions =
        [config.upstream.is_some() || config.root.is_some(), config.respond.is_some(), config.redirect.is_some()];
    require(actions.iter().filter(|&&given| given).count() == 1, "path", || {
        "a route needs one of `upstream`, `root`, `respond` and `redirect` (`root` and `upstream` may go together)"
            .into()
    })?;
    if let Some(name) = &config.upstream {
        look_up(named.upstreams, name, "upstream").map_err(for_key("upstream"))?;
    }
    if let Some(root) = &config.root {
        require(root.is_dir(), "root", || format!("{} is not a folder", root.display()))?;
    }
    let may_fall_back = config.fallback.is_none() || config.root.is_some() && config.upstream.is_none();
    require(may_fall_back, "fallback", || "needs a `root` and no `upstream`".into())?;
    if let (Some(root), Some(fallback)) = (&config.root, &config.fallback) {
        let file = root.join(fallback.trim_start_matches('/'));
        require(file.is_file(), "fallback", || format!("{} is not a file", file.display()))?;
    }
    config.respond.iter().try_for_each(|fixed| fixed.validate()).map_err(for_key("respond"))?;
    config.redirect.iter().try_for_each(|to| Redirect::new(to, pattern).map(drop)).map_err(for_key("redirect"))?;
    if let Some(template) = &config.rewrite {
        require(actions[0], "rewrite", || "needs an `upstream` or a `root`".into())?;
        require(config.prefix().is_empty(), "rewrite", || "gives the whole path, so leave out `strip_prefix`".into())?;
        Rewrite::new(template, pattern).map_err(for_key("rewrite"))?;
    }
    config.cors.iter().try_for_each(|cors| cors.validate()).map_err(for_key("cors"))?;
    require(config.prefix().is_empty() || pattern.starts_with(config.prefix()), "strip_prefix", || {
        format!("the path {:?} does not start with the segments {:?}", config.path, config.strip_prefix)
    })
}

/// The lists that release 0.1 had are not checked, because any file that it accepted stays valid.
fn check_caching(config: &RouteConfig) -> Result<(), InvalidKey> {
    config.keep_cookies.iter().try_for_each(|names| check_cookie_names(names)).map_err(for_key("keep_cookies"))?;
    check_cookie_names(&config.key_cookies).map_err(for_key("key_cookies"))?;
    for name in &config.key_headers {
        require(names::is_one_header(name), "key_headers", || format!("{name:?} is not the name of one header"))?;
        let is_per_client = fields::is_one_of(name, &headers::per_client(&config.request_headers));
        require(!is_per_client, "key_headers", || format!("{name} is filled in after the key has been made"))?;
    }
    require(!config.esi || config.upstream.is_some(), "esi", || "needs an `upstream`".into())?;
    require(config.sync_databases.is_empty() || config.upstream.is_some(), "sync_databases", || {
        "needs an `upstream`".into()
    })?;
    if let Some(purge_host) = &config.purge_host {
        require(config.upstream.is_some(), "purge_host", || "needs an `upstream`".into())?;
        check_cookie_names(&purge_host.cookies).and_then(|()| purge_host.validate()).map_err(for_key("purge_host"))?;
    }
    Ok(())
}

fn check_cookie_names(patterns: &[String]) -> Result<(), String> {
    let could_match = |pattern: &str| {
        !pattern.is_empty() && !pattern.trim_matches('*').contains(['*', '=', ';', ',', ' ', '^', '$', '|', '('])
    };
    match patterns.iter().find(|pattern| !could_match(pattern)) {
        Some(pattern) => Err(format!("{pattern:?} is not one cookie's name. A `*` may stand only at its start or end")),
        None => Ok(()),
    }
}

fn check_protection(config: &RouteConfig, pattern: &Pattern, named: &NamedTables<'_>) -> Result<(), InvalidKey> {
    if let Some(name) = &config.guard {
        let has_effect = config.respond.is_none() && config.redirect.is_none();
        require(has_effect, "guard", || "needs an `upstream` or a `root` to guard".into())?;
        look_up(named.guards, name, "guard")
            .and(pattern.position_of(&config.guard_parameter))
            .map_err(for_key("guard"))?;
    }
    config.guard_refusal_en.iter().try_for_each(|refusal| refusal.validate()).map_err(for_key("guard_refusal_en"))?;
    check_methods(&config.guard_methods).map_err(for_key("guard_methods"))?;
    config.auth.iter().try_for_each(|auth| auth.validate()).map_err(for_key("auth"))?;
    require(config.limits.len() <= MAX_LIMITS, "limits", || format!("a route has at most {MAX_LIMITS} limits"))?;
    for name in &config.limits {
        if let By::Parameter(parameter) = &look_up(named.limits, name, "limit").map_err(for_key("limits"))?.by {
            pattern.position_of(parameter).map_err(|cause| ("limits", format!("{cause}, which {name:?} counts by")))?;
        }
    }
    let touch = config.touch.iter().try_for_each(|touch| touch.validate());
    touch.map_err(|(key, cause)| ("touch", format!("{key}: {cause}")))
}

fn check_methods(methods: &[String]) -> Result<(), String> {
    methods
        .iter()
        .find(|method| !names::is_method(method))
        .map_or(Ok(()), |method| Err(format!("{method:?} is not a method in capitals")))
}

fn check_headers(configured: &BTreeMap<String, String>) -> Result<(), String> {
    configured.iter().try_for_each(|(name, value)| {
        let (name, _) = headers::split_name(name);
        if name.parse::<HeaderName>().is_err() {
            Err(format!("{name:?} is not a header name"))
        } else if fields::is_hop_by_hop(name) || fields::is_one_of(name, &["content-length", "date", "age"]) {
            Err(format!("{name} is Levee's own to set"))
        } else {
            // The value may be a secret, so it is not quoted.
            HeaderValue::from_str(value).map(drop).map_err(|_| format!("the value of {name} has a control character"))
        }
    })
}

pub(crate) fn look_up<'a, T>(table: &'a BTreeMap<String, T>, name: &str, kind: &str) -> Result<&'a T, String> {
    table
        .get(name)
        .ok_or_else(|| format!("unknown {kind} {name:?}; those defined are {:?}", Vec::from_iter(table.keys())))
}

fn for_key(key: &'static str) -> impl Fn(String) -> InvalidKey {
    move |cause| (key, cause)
}

fn require(condition: bool, key: &'static str, cause: impl FnOnce() -> String) -> Result<(), InvalidKey> {
    if condition { Ok(()) } else { Err((key, cause())) }
}
