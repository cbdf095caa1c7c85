//! Finds the most specific route for a request, using one trie of path segments for each host.
//!
//! An exact host beats a wildcard host, which beats a route without a host. Paths are then compared segment by segment
//! from the left: a literal beats `{name}.html`, which beats `{name}`, which beats `{*rest}`. For the same path, a route
//! with a scheme comes first, then one with extensions, then the one with the most conditions, and then the earlier one.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::config::RouteConfig;
use super::pattern::{Pattern, Segment};

/// Routes are identified by their index in the configuration.
#[derive(Default)]
pub struct RouteTable {
    /// Keyed by host name, or by `.suffix` for a wildcard.
    hosts: HashMap<String, TrieNode>,
    any_host: TrieNode,
}

#[derive(Default)]
struct TrieNode {
    literals: HashMap<String, TrieNode>,
    /// By the text before and after the parameter, the longest first.
    affixed: Vec<([String; 2], TrieNode)>,
    parameter: Option<Box<TrieNode>>,
    exact: Vec<Leaf>,
    catch_all: Vec<Leaf>,
}

struct Leaf {
    route: usize,
    /// In lower case, each with its dot.
    extensions: Vec<String>,
    scheme: Option<String>,
    condition_count: usize,
    conditions: String,
}

impl RouteTable {
    /// If another route already matches the same requests, the error is its index.
    pub(crate) fn add(&mut self, route: usize, config: &RouteConfig, pattern: &Pattern) -> Result<(), usize> {
        let dotted = |extension: &String| format!(".{}", extension.trim_start_matches('.').to_ascii_lowercase());
        let leaf = || Leaf {
            route,
            extensions: config.extensions.iter().map(dotted).collect(),
            scheme: config.scheme.clone(),
            condition_count: config.condition_count(),
            conditions: config.conditions(),
        };
        if config.host.is_empty() {
            return self.any_host.insert(&pattern.0, leaf());
        }
        config.host.iter().try_for_each(|host| {
            let node = self.hosts.entry(host.trim_start_matches('*').to_ascii_lowercase()).or_default();
            node.insert(&pattern.0, leaf())
        })
    }

    pub fn find<'a>(&self, scheme: &str, host_name: impl FnOnce() -> &'a str, path: &str) -> Option<usize> {
        self.find_with(scheme, host_name, path, |_| true)
    }

    /// `holds` says whether the conditions of a route that has any are met. It is asked in the order of precedence.
    pub(super) fn find_with<'a>(
        &self,
        scheme: &str,
        host_name: impl FnOnce() -> &'a str,
        path: &str,
        holds: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let matches = |leaf: &Leaf| leaf.matches(scheme, path) && (leaf.condition_count == 0 || holds(leaf.route));
        let segments = path.strip_prefix('/');
        if !self.hosts.is_empty() {
            let name = host_name().to_ascii_lowercase();
            let starts = std::iter::once(0).chain(name.match_indices('.').map(|(dot, _)| dot));
            let mut nodes = starts.filter_map(|start| self.hosts.get(&name[start..]));
            if let Some(route) = nodes.find_map(|node| node.find(segments, &matches)) {
                return Some(route);
            }
        }
        self.any_host.find(segments, &matches)
    }
}

impl TrieNode {
    fn insert(&mut self, segments: &[Segment], leaf: Leaf) -> Result<(), usize> {
        let leaves = match segments {
            [Segment::Literal(text), rest @ ..] => {
                return self.literals.entry(text.clone()).or_default().insert(rest, leaf);
            }
            [Segment::Affixed { prefix, suffix, .. }, rest @ ..] => {
                let affixes = [prefix.clone(), suffix.clone()];
                let index = self.affixed.iter().position(|(known, _)| *known == affixes).unwrap_or_else(|| {
                    let length = |[prefix, suffix]: &[String; 2]| prefix.len() + suffix.len();
                    let index = self.affixed.partition_point(|(known, _)| length(known) >= length(&affixes));
                    self.affixed.insert(index, (affixes, Self::default()));
                    index
                });
                return self.affixed[index].1.insert(rest, leaf);
            }
            [Segment::Parameter(_), rest @ ..] => return self.parameter.get_or_insert_default().insert(rest, leaf),
            [Segment::Rest(_), ..] => &mut self.catch_all,
            [] => &mut self.exact,
        };
        if let Some(other) = leaves.iter().find(|other| other.conflicts_with(&leaf)) {
            return Err(other.route);
        }
        leaves.push(leaf);
        leaves.sort_by_key(|leaf| (leaf.scheme.is_none(), leaf.extensions.is_empty(), Reverse(leaf.condition_count)));
        Ok(())
    }

    /// `rest` is the path after the next slash, or `None` where the path has ended.
    fn find(&self, rest: Option<&str>, matches: &impl Fn(&Leaf) -> bool) -> Option<usize> {
        let first = |leaves: &[Leaf]| leaves.iter().find(|leaf| matches(leaf)).map(|leaf| leaf.route);
        let deeper = match rest {
            None => first(&self.exact),
            Some(_) if self.literals.is_empty() && self.affixed.is_empty() && self.parameter.is_none() => None,
            Some(rest) => {
                let (segment, rest) =
                    rest.split_once('/').map_or((rest, None), |(segment, rest)| (segment, Some(rest)));
                let parameter = || self.parameter.as_ref().filter(|_| !segment.is_empty())?.find(rest, matches);
                let affixed = || {
                    self.affixed.iter().find_map(|([prefix, suffix], node)| {
                        // As the value of a parameter, `..` could take a rewritten target out of its folder.
                        let value = segment.strip_prefix(prefix)?.strip_suffix(suffix)?;
                        if matches!(value, "" | "." | "..") { None } else { node.find(rest, matches) }
                    })
                };
                self.literals.get(segment).and_then(|node| node.find(rest, matches)).or_else(affixed).or_else(parameter)
            }
        };
        deeper.or_else(|| first(&self.catch_all))
    }
}

impl Leaf {
    fn matches(&self, scheme: &str, path: &str) -> bool {
        let ends_in = |extension: &String| {
            path.len()
                .checked_sub(extension.len())
                .is_some_and(|at| path.as_bytes()[at..].eq_ignore_ascii_case(extension.as_bytes()))
        };
        self.scheme.as_ref().is_none_or(|only| only == scheme)
            && (self.extensions.is_empty() || self.extensions.iter().any(ends_in))
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        self.scheme == other.scheme
            && self.conditions == other.conditions
            && (self.extensions == other.extensions || self.extensions.iter().any(|one| other.extensions.contains(one)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(routes: &[&str]) -> Result<RouteTable, usize> {
        let mut table = RouteTable::default();
        for (index, keys) in routes.iter().enumerate() {
            let config: RouteConfig = toml::from_str(keys).unwrap();
            table.add(index, &config, &Pattern::parse(&config.path).unwrap())?;
        }
        Ok(table)
    }

    #[test]
    fn the_most_specific_route_wins_whatever_the_order() {
        let table = table(&[
            "",
            "path = '/api/{*rest}'",
            "path = '/api/{id}'",
            "path = '/api/metrics'",
            "extensions = ['css']",
            "host = '*.shop.test'\npath = '/api/{*rest}'",
            "host = 'a.shop.test'\npath = '/api/metrics'",
            "scheme = 'https'",
            "path = '/api/{id}.json'",
            "path = '/api/v{id}.json'",
        ])
        .unwrap();
        for (host, path, route) in [
            ("x", "/", 0),
            ("x", "/apis", 0),
            ("x", "/api", 1),
            ("x", "/api/", 1),
            ("x", "/api/metrics/a.css", 1),
            ("x", "/api/7", 2),
            ("x", "/api/7.json", 8),
            ("x", "/api/v7.json", 9),
            ("x", "/api/v.json", 8),
            ("x", "/api/...json", 2),
            ("shop.test", "/api/metrics", 3),
            ("a.shop.test", "/a/b.CSS", 4),
            ("a.shop.test", "/api/7", 5),
            ("A.Shop.test", "/api/metrics", 6),
        ] {
            assert_eq!(table.find("http", || host, path), Some(route), "{host}{path}");
        }
        assert_eq!(table.find("https", || "x", "/"), Some(7));
    }

    #[test]
    fn two_routes_for_the_same_requests_conflict() {
        assert_eq!(table(&["", "path = '/a/{id}'", "path = '/a/{name}'"]).err(), Some(1));
    }
}
