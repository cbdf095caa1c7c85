//! Load balancing: round robin or least connections, and rendezvous hashing for sticky requests. All heed weights.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::HeaderName;
use serde::Deserialize;
use smallvec::SmallVec;

use super::request::OutboundRequest;
use super::server::{Server, stable_hash};

/// What is hashed to pin a request to a server: `"address"`, `"url"`, `{ header = "x-user" }` or
/// `{ cookie = "session" }`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Sticky {
    Address,
    Url,
    #[serde(deserialize_with = "header_name")]
    Header(HeaderName),
    Cookie(String),
}

fn header_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<HeaderName, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

impl Sticky {
    /// The hash that selects the server, or `None` if the request lacks the header or cookie.
    pub(super) fn key(&self, request: &OutboundRequest, client: IpAddr) -> Option<u64> {
        let lines = |name| request.headers().filter(move |header| header.name.eq_ignore_ascii_case(name));
        match (self, client) {
            (Self::Address, IpAddr::V4(ip)) => Some(stable_hash(&ip.octets())),
            (Self::Address, IpAddr::V6(ip)) => Some(stable_hash(&ip.octets())),
            (Self::Url, _) => Some(stable_hash(request.target())),
            (Self::Header(name), _) => lines(name.as_str()).next().map(|header| stable_hash(header.value)),
            (Self::Cookie(name), _) => {
                let mut pairs = lines("cookie").flat_map(|line| line.value.split(|&byte| byte == b';'));
                pairs
                    .find_map(|pair| pair.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
                    .map(stable_hash)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Balance {
    RoundRobin,
    LeastConnections,
}

pub(super) struct Balancer {
    method: Balance,
    round_robin: AtomicUsize,
}

impl Balancer {
    pub(super) fn new(method: Balance) -> Self {
        Self { method, round_robin: AtomicUsize::new(0) }
    }

    /// Picks one of the servers not yet tried, preferring up to down, and then primary to backup. A server that is
    /// marked down is a last resort, because it may have recovered.
    pub(super) fn pick(&self, servers: &[Arc<Server>], key: Option<u64>, tried: &[u64]) -> Option<Arc<Server>> {
        let mut best = SmallVec::<[&Arc<Server>; 8]>::new();
        let mut best_rank = (true, true);
        for server in servers.iter().filter(|server| !tried.contains(&server.id)) {
            if !server.backup && server.take_trial() {
                return Some(server.clone());
            }
            let rank = (!server.is_up(), server.backup);
            if rank < best_rank {
                best.clear();
                best_rank = rank;
            }
            if rank == best_rank {
                best.push(server);
            }
        }
        let chosen = match (key, self.method) {
            _ if best.len() <= 1 => best.first().copied(),
            (Some(key), _) => by_hash(&best, key),
            (None, Balance::RoundRobin) => in_turn(&best, self.round_robin.fetch_add(1, Ordering::Relaxed)),
            (None, Balance::LeastConnections) => less_busy_of_two(&best),
        };
        chosen.cloned()
    }
}

/// Weighted rendezvous hashing: adding or removing a server moves only the keys that map to that server.
fn by_hash<'a>(servers: &[&'a Arc<Server>], key: u64) -> Option<&'a Arc<Server>> {
    let score = |server: &Server| {
        let share = stable_hash(&(key ^ server.id).to_le_bytes()) as f64 / u64::MAX as f64;
        share.ln() / server.weight as f64
    };
    let scored = servers.iter().map(|&server| (score(server), server));
    scored.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, server)| server)
}

/// Each server owns as many places as its weight. The turns step over them by a stride that visits each place once in a
/// round, so that a heavy server does not get all of its requests in a row.
fn in_turn<'a>(servers: &[&'a Arc<Server>], turn: usize) -> Option<&'a Arc<Server>> {
    let places = total_weight(servers);
    if places == servers.len() {
        return Some(servers[turn % places]);
    }
    let stride = (places * 5 / 8..).find(|&stride| greatest_common_divisor(stride, places) == 1)?;
    owner_of(servers, turn % places * stride % places)
}

/// Comparing two random servers avoids the herd that forms when every thread and node picks the same idlest one.
fn less_busy_of_two<'a>(servers: &[&'a Arc<Server>]) -> Option<&'a Arc<Server>> {
    let random = |servers: &[&'a Arc<Server>]| owner_of(servers, rand::random_range(0..total_weight(servers)));
    let first = random(servers)?;
    let others: SmallVec<[_; 8]> = servers.iter().copied().filter(|other| !Arc::ptr_eq(other, first)).collect();
    let second = random(&others)?;
    Some(if second.active() * first.weight < first.active() * second.weight { second } else { first })
}

fn total_weight(servers: &[&Arc<Server>]) -> usize {
    servers.iter().map(|server| server.weight).sum()
}

fn owner_of<'a>(servers: &[&'a Arc<Server>], place: usize) -> Option<&'a Arc<Server>> {
    let mut end = 0;
    servers.iter().copied().find(|server| {
        end += server.weight;
        place < end
    })
}

fn greatest_common_divisor(one: usize, other: usize) -> usize {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}
