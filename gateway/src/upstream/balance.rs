//! Load balancing: round robin, or rendezvous hashing for sticky requests.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::HeaderName;
use serde::Deserialize;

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

#[derive(Default)]
pub(super) struct Balancer {
    round_robin: AtomicUsize,
}

impl Balancer {
    /// Picks one of the servers not yet tried, preferring up to down, and then primary to backup. A server that is
    /// marked down is a last resort, because it may have recovered.
    pub(super) fn pick(&self, servers: &[Arc<Server>], key: Option<u64>, tried: &[u64]) -> Option<Arc<Server>> {
        let mut best = smallvec::SmallVec::<[&Arc<Server>; 8]>::new();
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
        let chosen = match key {
            _ if best.len() <= 1 => best.first(),
            // Rendezvous hashing: adding or removing a server moves only the keys that map to that server.
            Some(key) => best.iter().max_by_key(|server| stable_hash(&(key ^ server.id).to_le_bytes())),
            None => best.get(self.round_robin.fetch_add(1, Ordering::Relaxed) % best.len()),
        };
        chosen.map(|&server| server.clone())
    }
}
