//! `[defaults]`: the keys that routes inherit.

use levee_shared::{ConfigError, ConfigFiles};
use toml::de::{DeTable, DeValue};

/// They say what one route is.
const NOT_INHERITED: [&str; 4] = ["name", "path", "respond", "redirect"];
/// A route's table adds to the default one, name by name. Any other value replaces the default.
const MERGED: [&str; 3] = ["request_headers", "response_headers", "error_pages"];
const OF_UPSTREAMS: [&str; 3] = ["upstream", "esi", "purge_host"];
const OF_FILES_AND_UPSTREAMS: [&str; 5] = ["root", "fallback", "guard", "rewrite", "strip_prefix"];

/// Removes a file's `[defaults]`, and returns them on top of `outer`.
pub(super) fn take<'a>(
    file: &mut DeTable<'a>,
    outer: &DeTable<'a>,
    files: &ConfigFiles,
) -> Result<DeTable<'a>, ConfigError> {
    let Some(value) = file.remove("defaults") else { return Ok(outer.clone()) };
    let position = value.span().start;
    let DeValue::Table(mut own) = value.into_inner() else {
        return Err(files.error(Some(position), Some("defaults".into()), "expected one table: [defaults]"));
    };
    if let Some(key) = own.keys().find(|key| NOT_INHERITED.contains(&&**key.get_ref())) {
        return Err(files.error(Some(key.span().start), Some(format!("defaults.{key}")), "belongs in a route"));
    }
    inherit(&mut own, outer, |_| true);
    Ok(own)
}

pub(super) fn apply<'a>(file: &mut DeTable<'a>, defaults: &DeTable<'a>) {
    let Some(DeValue::Array(routes)) = file.get_mut("routes").map(|routes| routes.get_mut()) else { return };
    for route in routes.iter_mut() {
        let DeValue::Table(route) = route.get_mut() else { continue };
        let has = |key: &str| route.get(key).is_some_and(|value| value.get_ref().as_bool().is_none());
        let (redirects, is_fixed) = (has("redirect"), has("redirect") || has("respond"));
        let is_only_files = has("root") && !has("upstream");
        let has_upstream = has("upstream");
        inherit(route, defaults, |key| {
            // A redirect to HTTPS must not ask for a password first.
            !(redirects && key == "auth"
                || has_upstream && key == "fallback"
                || is_fixed && OF_FILES_AND_UPSTREAMS.contains(&key)
                || (is_fixed || is_only_files) && OF_UPSTREAMS.contains(&key))
        });
    }
}

fn inherit<'a>(own: &mut DeTable<'a>, defaults: &DeTable<'a>, applies: impl Fn(&str) -> bool) {
    for (key, default) in defaults {
        match (own.get_mut(key).map(|value| value.get_mut()), default.get_ref()) {
            (None, _) if applies(key.get_ref()) => drop(own.insert(key.clone(), default.clone())),
            // `false` turns off a default that is not itself true or false.
            (Some(DeValue::Boolean(false)), other) if !other.is_bool() => drop(own.remove(key)),
            (Some(DeValue::Table(names)), DeValue::Table(inherited)) if MERGED.contains(&&**key.get_ref()) => {
                for (name, value) in inherited {
                    if !names.keys().any(|known| known.get_ref().eq_ignore_ascii_case(name.get_ref())) {
                        names.insert(name.clone(), value.clone());
                    }
                }
            }
            _ => {}
        }
    }
}
