//! What one node stores, for whom and for how long.

mod budget;
mod codings;
mod collapsing;
mod conditions;
mod conversion;
mod failed_fetch;
mod freshness;
mod growing;
mod invalidation;
#[cfg(target_os = "linux")]
mod large;
mod metadata;
mod privacy;
mod reasons;
mod stale;
mod tiers;
mod variants;
