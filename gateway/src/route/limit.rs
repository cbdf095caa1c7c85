//! Rate limits: a token bucket for each client, credential or item.

mod buckets;
mod config;
mod fleet;
mod rate;

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::Redis;

pub use self::buckets::Buckets;
pub use self::config::{By, Count, LimitConfig, Scope};
use self::fleet::Fleet;
pub use self::rate::Rate;
use super::expiry_table::Key;
use super::guard::Ids;
use crate::app::http::Request;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Pass,
    /// Refused; a token is due after this long.
    Wait(Duration),
    /// Only Redis knows: call [`Limit::ask_fleet`].
    AskFleet,
}

impl From<Result<(), Duration>> for Admission {
    fn from(token: Result<(), Duration>) -> Admission {
        token.map_or_else(Admission::Wait, |()| Admission::Pass)
    }
}

pub struct Limit {
    config: LimitConfig,
    /// For a fleet-wide limit, these follow what Redis last said. So a client that is over its limit costs Redis
    /// nothing, and the node carries on from there when Redis is down.
    buckets: Arc<Buckets>,
    fleet: Option<Arc<Fleet>>,
}

/// Whose bucket a request draws on.
#[derive(Hash)]
enum Subject<'a> {
    Address(u128),
    Value(Cow<'a, [u8]>),
}

impl Limit {
    pub fn new(name: &str, config: &LimitConfig, redis: Option<Redis>) -> Limit {
        let fleet = redis.filter(|_| config.scope == Scope::Fleet).map(|redis| Fleet::new(redis, name, config));
        let buckets = Buckets::new(config.rate.interval(), config.burst(), config.max_keys);
        Limit { config: config.clone(), buckets: Arc::new(buckets), fleet: fleet.map(Arc::new) }
    }

    pub fn config(&self) -> &LimitConfig {
        &self.config
    }

    /// The path parameter whose value the other methods need.
    pub fn parameter(&self) -> Option<&str> {
        match &self.config.by {
            By::Parameter(name) => Some(name),
            _ => None,
        }
    }

    /// Takes a token if the limit counts all requests, and otherwise only looks whether one is left.
    pub fn admit(&self, request: &Request, parameter: Option<&str>, now: Instant) -> Admission {
        let Some((_, key)) = self.subject(request, parameter) else { return Admission::Pass };
        match self.config.count {
            Count::NotFound => self.buckets.peek(key, now).into(),
            Count::All if self.reachable_fleet().is_none() => self.buckets.take(key, now).into(),
            Count::All => self.buckets.peek(key, now).map_or_else(Admission::Wait, |()| Admission::AskFleet),
        }
    }

    /// Takes a token from the fleet's bucket, or from the node's if Redis does not answer. Never says `AskFleet`.
    pub async fn ask_fleet(&self, request: &Request<'_>, parameter: Option<&str>) -> Admission {
        let Some((subject, key)) = self.subject(request, parameter) else { return Admission::Pass };
        let asked = Instant::now();
        if let Some(fleet) = &self.fleet
            && let Ok(bucket) = fleet.take(subject.digest()).await
        {
            self.buckets.follow(key, asked, bucket.full_in);
            return bucket.token.into();
        }
        self.buckets.take(key, Instant::now()).into()
    }

    /// Charges for a request that was answered "not found", if that is what the limit counts.
    pub fn count_not_found(&self, request: &Request, parameter: Option<&str>, now: Instant) {
        if self.config.count != Count::NotFound {
            return;
        }
        let Some((subject, key)) = self.subject(request, parameter) else { return };
        self.buckets.charge(key, now);
        if let Some(fleet) = self.reachable_fleet() {
            let buckets = self.buckets.clone();
            fleet.charge_in_background(subject.digest(), move |full_in| buckets.follow(key, now, full_in));
        }
    }

    fn reachable_fleet(&self) -> Option<&Arc<Fleet>> {
        self.fleet.as_ref().filter(|fleet| fleet.is_up())
    }

    /// `None` for an exempt client. Leaving out the header or cookie is no way round: then the address counts.
    fn subject<'a>(&self, request: &Request<'a>, parameter: Option<&'a str>) -> Option<(Subject<'a>, Key)> {
        if self.config.exempt.contains(request.client) {
            return None;
        }
        let value = match &self.config.by {
            By::Address => None,
            By::Header(name) => request.header(name).map(Cow::from),
            By::Cookie(name) => request.cookie(name).map(Cow::from),
            By::Parameter(_) => parameter.map(one_spelling),
        };
        let subject = match value {
            Some(value) if !value.is_empty() => Subject::Value(value),
            _ => Subject::Address(network(request.client)),
        };
        let key = self.buckets.key(&subject);
        Some((subject, key))
    }
}

impl Subject<'_> {
    /// The same on every node, and safe to store although the value may be a secret.
    fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        match self {
            Subject::Address(network) => hasher.update(b"a").update(&network.to_be_bytes()),
            Subject::Value(value) => hasher.update(b"v").update(value),
        }
        .finalize()
    }
}

fn one_spelling(parameter: &str) -> Cow<'_, [u8]> {
    match Ids::Integer.canonical(parameter).or_else(|| Ids::Text.canonical(parameter)).unwrap_or(parameter.into()) {
        Cow::Borrowed(id) => id.as_bytes().into(),
        Cow::Owned(id) => id.into_bytes().into(),
    }
}

/// An IPv4 address, or the /64 of an IPv6 one: a single host can pick any address in that.
fn network(address: IpAddr) -> u128 {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits() >> 64 << 64,
    }
}
