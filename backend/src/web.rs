//! HTTP helpers for all features: extractors, authentication, responses and request metrics.

mod auth;
mod cacheable;
mod ids;
mod input;
mod observe;
mod response;

pub use auth::{Admin, AuthConfig, ClientAddress};
pub use cacheable::{CacheableResponse, Freshness, revalidate};
pub use ids::id_list;
pub use input::{Json, PathId, Query, check_range, check_text, require};
pub use observe::{RequestMetrics, observe};
pub use response::ApiResponse;
