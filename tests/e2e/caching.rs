//! What one node stores, for whom and for how long.

mod collapsing;
mod conditions;
mod freshness;
mod invalidation;
mod privacy;
mod stale;
mod tiers;
mod variants;
