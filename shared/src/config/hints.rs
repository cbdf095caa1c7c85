//! Turns the parser's messages into advice, and spots values that are valid but misleading.

/// A longer list of the valid keys hides more than it shows.
const MAX_LISTED: usize = 8;
/// How alike, from 0 to 1, a valid key has to be for it to be suggested.
const MIN_LIKENESS: f64 = 0.6;
/// The ends of the names of keys that hold a duration.
const DURATIONS: [&str; 11] = [
    "ttl",
    "timeout",
    "interval",
    "delay",
    "revalidate",
    "if_error",
    "unreachable",
    "cut_off",
    "max_age",
    "every",
    "window",
];
const FROM_NGINX: [(&str, &str); 6] = [
    ("proxy_pass", "upstream"),
    ("location", "path"),
    ("server_name", "host"),
    ("ip_hash", "sticky"),
    ("least_conn", "balance"),
    ("auth_basic", "auth"),
];

pub(super) fn improve(message: &str) -> String {
    if let Some(better) = unknown_key(message) {
        better
    } else if message.contains("expected a duration") {
        format!("{message} with its unit, such as \"300s\", \"5m\" or \"1h\"")
    } else if message.contains("invalid socket address") {
        "expected an address such as \"127.0.0.1:8080\", \"0.0.0.0:80\" or \"[::]:80\"".into()
    } else if message.contains("invalid type: boolean `false`") {
        "`false` here only turns off a value from [defaults], and there is none: leave the key out".into()
    } else {
        message.into()
    }
}

fn unknown_key(message: &str) -> Option<String> {
    let (key, list) = message.strip_prefix("unknown field `")?.split_once("`, expected")?;
    let valid: Vec<_> = list.split('`').skip(1).step_by(2).collect();
    let likeness = |other: &str| {
        let is_part = key.len() > 3 && other.len() > 2 && (other.contains(key) || key.contains(other));
        strsim::normalized_damerau_levenshtein(key, other).max(if is_part { MIN_LIKENESS } else { 0.0 })
    };
    if let Some((_, ours)) = FROM_NGINX.iter().find(|(theirs, ours)| *theirs == key && valid.contains(ours)) {
        return Some(format!("unknown field `{key}`: did you mean `{ours}`?"));
    }
    let nearest = valid.iter().rev().max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
    let advice = match nearest.filter(|nearest| likeness(nearest) >= MIN_LIKENESS) {
        _ if key.starts_with("weight") && valid.contains(&"servers") => {
            "a weight follows its server, as in servers = [\"10.0.0.1:80 weight=9\"]".into()
        }
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if valid.len() > MAX_LISTED => "the manual's configuration.md lists this table's keys".into(),
        None => return None,
    };
    Some(format!("unknown field `{key}`: {advice}"))
}

/// What will happen with this text as the key's value, if that is probably a surprise.
pub(super) fn doubt(key: &str, text: &str) -> Option<String> {
    let number = text.trim().strip_suffix('M')?.trim_end().parse::<u64>().ok()?;
    let is_duration = DURATIONS.iter().any(|end| key.ends_with(end));
    is_duration.then(|| format!("a capital M means months. For minutes, write \"{number}m\""))
}
