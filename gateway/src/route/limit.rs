//! Rate limits: a token bucket for each client, credential or item.

mod buckets;
mod config;
mod fleet;
mod rate;
mod settings;

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::Redis;

pub use self::buckets::Buckets;
pub use self::config::{By, Count, LimitConfig, Scope};
use self::fleet::FleetBuckets;
pub use self::rate::Rate;
use self::settings::IfAbsent;
pub(crate) use self::settings::LimitSettings;
use super::expiry_table::Key;
use super::guard::Ids;
use crate::app::http::Request;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Pass,
    /// Over the limit. The next token is available after this long.
    Wait(Duration),
    /// The bucket is in Redis, so call [`Limit::ask_fleet`] for the decision.
    AskFleet,
}

impl From<Result<(), Duration>> for Admission {
    fn from(token: Result<(), Duration>) -> Admission {
        token.map_or_else(Admission::Wait, |()| Admission::Pass)
    }
}

pub struct Limit {
    settings: LimitSettings,
    /// The node's own buckets. For a fleet-wide limit they mirror the last state seen in Redis. So a client that is
    /// over its limit causes no Redis calls, and the node continues from that state if Redis goes down.
    buckets: Arc<Buckets>,
    fleet: Option<Arc<FleetBuckets>>,
}

/// What a request is counted by. Each subject has its own bucket.
#[derive(Hash)]
enum Subject<'a> {
    Address(u128),
    Value(Cow<'a, [u8]>),
    Several(Vec<Subject<'a>>),
}

impl Limit {
    pub fn new(name: &str, config: &LimitConfig, redis: Option<Redis>) -> Limit {
        Self::with_settings(name, &config.clone().into(), redis)
    }

    pub(crate) fn with_settings(name: &str, settings: &LimitSettings, redis: Option<Redis>) -> Limit {
        let config = &settings.base;
        let fleet = redis.filter(|_| config.scope == Scope::Fleet).map(|redis| FleetBuckets::new(redis, name, config));
        let buckets = Buckets::new(config.rate.interval(), config.burst(), config.max_keys);
        Limit { settings: settings.clone(), buckets: Arc::new(buckets), fleet: fleet.map(Arc::new) }
    }

    pub fn config(&self) -> &LimitConfig {
        &self.settings.base
    }

    pub(crate) fn settings(&self) -> &LimitSettings {
        &self.settings
    }

    /// The path parameter that the limit counts by, if any. Callers pass its value to the other methods.
    pub fn parameter(&self) -> Option<&str> {
        match &self.config().by {
            By::Parameter(name) => Some(name),
            _ => None,
        }
    }

    /// Takes a token if the limit counts all requests. If it counts only "not found" responses, this just checks that a
    /// token is left.
    pub fn admit(&self, request: &Request, parameter: Option<&str>, now: Instant) -> Admission {
        let Some((_, key)) = self.subject(request, parameter) else { return Admission::Pass };
        match self.config().count {
            Count::NotFound => self.buckets.peek(key, now).into(),
            Count::All if self.reachable_fleet().is_none() => self.buckets.take(key, now).into(),
            Count::All => self.buckets.peek(key, now).map_or_else(Admission::Wait, |()| Admission::AskFleet),
        }
    }

    /// Takes a token from the bucket in Redis, or from the node's own if Redis fails. Never returns `AskFleet`.
    pub async fn ask_fleet(&self, request: &Request<'_>, parameter: Option<&str>) -> Admission {
        let Some((subject, key)) = self.subject(request, parameter) else { return Admission::Pass };
        let started = Instant::now();
        if let Some(fleet) = &self.fleet
            && let Ok(bucket) = fleet.take(subject.digest()).await
        {
            self.buckets.follow(key, started, bucket.full_in);
            return bucket.token.into();
        }
        self.buckets.take(key, Instant::now()).into()
    }

    /// Takes a token for a "not found" response, if the limit counts those.
    pub fn count_not_found(&self, request: &Request, parameter: Option<&str>, now: Instant) {
        if self.config().count != Count::NotFound {
            return;
        }
        let Some((subject, key)) = self.subject(request, parameter) else { return };
        self.buckets.charge(key, now);
        if let Some(fleet) = self.reachable_fleet() {
            let buckets = self.buckets.clone();
            fleet.charge_in_background(subject.digest(), move |full_in| buckets.follow(key, now, full_in));
        }
    }

    fn reachable_fleet(&self) -> Option<&Arc<FleetBuckets>> {
        self.fleet.as_ref().filter(|fleet| fleet.is_up())
    }

    /// Returns `None` for an exempt client. A request without the header or cookie is counted by its address
    /// unless `if_absent` says otherwise, so omitting it does not avoid the limit.
    fn subject<'a>(&self, request: &Request<'a>, parameter: Option<&'a str>) -> Option<(Subject<'a>, Key)> {
        if self.config().exempt.contains(request.client) {
            return None;
        }
        let subject_by = |by: &By| {
            let value = match by {
                By::Address => return Some(Subject::Address(network(request.client))),
                By::Header(name) if name.eq_ignore_ascii_case("authorization") => {
                    request.header(name).map(credential).map(Cow::from)
                }
                By::Header(name) => request.header(name).map(Cow::from),
                By::Cookie(name) => request.cookie(name).map(Cow::from),
                By::Parameter(_) => parameter.map(canonical_parameter),
            };
            let address =
                || (self.settings.if_absent == IfAbsent::Address).then(|| Subject::Address(network(request.client)));
            value.filter(|value| !value.is_empty()).map(Subject::Value).or_else(address)
        };
        let LimitSettings { base, also_by, .. } = &self.settings;
        let subject = if also_by.is_empty() {
            subject_by(&base.by)?
        } else {
            Subject::Several(also_by.iter().chain([&base.by]).map(subject_by).collect::<Option<_>>()?)
        };
        let key = self.buckets.key(&subject);
        Some((subject, key))
    }
}

impl Subject<'_> {
    /// A hash that is the same on every node. It is safe to store in Redis even if the value is a secret.
    fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        match self {
            Subject::Address(network) => hasher.update(b"a").update(&network.to_be_bytes()),
            Subject::Value(value) => hasher.update(b"v").update(value),
            Subject::Several(parts) => {
                parts.iter().fold(hasher.update(b"s"), |hasher, part| hasher.update(part.digest().as_bytes()))
            }
        }
        .finalize()
    }
}

/// Origins accept a token with or without `Bearer`, in any case and with any spaces, so all of those share a bucket.
fn credential(authorization: &[u8]) -> &[u8] {
    match authorization.trim_ascii().split_at_checked("bearer".len()) {
        Some((scheme, token @ [b' ' | b'\t', ..])) if scheme.eq_ignore_ascii_case(b"bearer") => token.trim_ascii(),
        _ => authorization.trim_ascii(),
    }
}

/// The canonical form of a path parameter, so that `7` and `007` share a bucket.
pub(super) fn canonical_parameter(parameter: &str) -> Cow<'_, [u8]> {
    match Ids::Integer.canonical(parameter).or_else(|| Ids::Text.canonical(parameter)).unwrap_or(parameter.into()) {
        Cow::Borrowed(id) => id.as_bytes().into(),
        Cow::Owned(id) => id.into_bytes().into(),
    }
}

/// An IPv4 address, or the /64 prefix of an IPv6 address, because a single host can use any address in its /64.
pub(super) fn network(address: IpAddr) -> u128 {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits() >> 64 << 64,
    }
}
