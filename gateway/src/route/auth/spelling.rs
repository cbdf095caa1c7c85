//! The other paths that an origin may take a request's path for. A route without `auth` must not be a way to a
//! protected page.

use percent_encoding::percent_decode_str;

use crate::app::route::path;

/// For a path that does not [climb](climbs).
pub(crate) fn readings(raw: &str) -> [String; 3] {
    // Express does not take `%2F` for a slash.
    let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().replace('/', "%2F");
    let segments = raw.split('/').filter(|segment| !segment.is_empty());
    let mut by_segment: String = segments.map(|segment| format!("/{}", decode(segment))).collect();
    by_segment.extend((by_segment.is_empty() || raw.ends_with('/')).then_some('/'));
    // A parser of whole URLs, such as JavaScript's, takes the `a` in `//a/b` for a host.
    let slashed = raw.replace('\\', "/");
    let after_host = slashed.strip_prefix("//").and_then(|rest| rest.trim_start_matches('/').split_once('/'));
    let after_host = after_host.map_or_else(|| raw.to_owned(), |(_, rest)| format!("/{rest}"));
    // Tomcat ignores parameters, and IIS takes a backslash for a slash.
    let [plain, after_host] = [raw, &after_host].map(|path| path::normalise(&without_parameters(path)).into_owned());
    [by_segment, plain, after_host]
}

/// As a router reads it that ignores case and a final slash.
pub(crate) fn loose_readings(path: &str) -> [String; 2] {
    let path = path.to_lowercase();
    [path.strip_suffix('/').map_or_else(|| format!("{path}/"), str::to_owned), path]
}

/// Whether it has a `..` segment in any reading. No browser sends one, and no two origins resolve it alike.
pub(crate) fn climbs(raw: &str) -> bool {
    raw.contains(['.', '%'])
        && percent_decode_str(raw).decode_utf8_lossy().split(['/', '\\', ';']).any(|segment| segment == "..")
}

/// With backslashes as slashes, and without `;` and what follows it in each segment.
fn without_parameters(raw: &str) -> String {
    let path = raw.replace('\\', "/").replace("%5c", "/").replace("%5C", "/").replace("%3b", ";").replace("%3B", ";");
    Vec::from_iter(path.split('/').filter_map(|segment| segment.split(';').next())).join("/")
}
