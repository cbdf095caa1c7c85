//! What one node stores, for whom and for how long.

mod collapsing;
mod conditions;
mod freshness;
mod invalidation;
#[cfg(target_os = "linux")]
mod large;
mod privacy;
mod stale;
mod tiers;
mod variants;
