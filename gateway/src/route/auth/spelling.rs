//! The other paths that an origin may take a request's path for. A route without `auth` must not be a way to a
//! protected page.

use percent_encoding::percent_decode_str;

use crate::app::route::path;

/// As Express and Django read it, without resolving `..`, and as Tomcat and IIS do.
pub(crate) fn readings(raw: &str) -> [String; 2] {
    let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().replace('/', "%2F");
    let mut unresolved: String =
        raw.split('/').filter(|segment| !segment.is_empty()).map(|segment| format!("/{}", decode(segment))).collect();
    unresolved.extend((unresolved.is_empty() || raw.ends_with('/')).then_some('/'));
    [unresolved, path::normalise(&without_parameters(raw)).into_owned()]
}

/// As a router reads it that ignores case and a final slash.
pub(crate) fn loose_readings(path: &str) -> [String; 2] {
    let path = path.to_lowercase();
    [path.strip_suffix('/').map_or_else(|| format!("{path}/"), str::to_owned), path]
}

/// Whether it has a `..` segment in any reading.
pub(crate) fn climbs(raw: &str) -> bool {
    percent_decode_str(&without_parameters(raw)).decode_utf8_lossy().split('/').any(|segment| segment == "..")
}

/// With backslashes as slashes, and without `;` and what follows it in each segment.
fn without_parameters(raw: &str) -> String {
    let path = raw.replace('\\', "/").replace("%5c", "/").replace("%5C", "/");
    Vec::from_iter(path.split('/').filter_map(|segment| segment.split(';').next())).join("/")
}
