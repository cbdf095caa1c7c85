//! proxy

pub mod coalescing;
pub mod explain;
pub mod fill;
pub mod hit_for_miss;
pub mod miss;
pub mod node;
pub mod origin;
pub mod origin_response;
pub mod pass_through;
pub mod pending;
pub mod pipeline;
pub mod repeat;
pub mod snapshot;
pub mod threads;
