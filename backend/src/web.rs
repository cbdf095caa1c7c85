//! HTTP helpers for all features: extractors, authentication, responses and request metrics.

mod auth;
mod cacheable;
mod ids;
mod input;
mod observe;
mod response;

pub(crate) use auth::{Admin, AuthConfig, ClientAddress};
pub(crate) use cacheable::{CacheableResponse, Freshness, revalidate};
pub(crate) use ids::id_list;
pub(crate) use input::{Json, PathId, Query, check_range, check_text, require};
pub(crate) use observe::{RequestMetrics, observe};
pub(crate) use response::ApiResponse;
