//! HTTP helpers for all features: extractors, authentication, responses, the API's description and request metrics.

mod auth;
mod cacheable;
mod guesses;
mod ids;
mod input;
mod language;
mod observe;
mod openapi;
mod response;
mod stream;

pub(crate) use auth::{Admin, AlsoForBuyers, AuthConfig, ClientAddress, subscriber};
pub(crate) use cacheable::{CacheableResponse, Freshness, revalidate};
pub(crate) use ids::id_list;
pub(crate) use input::{
    ExactQuery, Json, MAX_UPLOAD, PathId, Query, check_range, check_text, is_http_url, read_body, require,
};
pub(crate) use language::{language_of, translate};
pub(crate) use observe::{RequestMetrics, observe};
pub(crate) use openapi::{Routes, admin_writes, into_router, routes};
pub(crate) use response::{ApiResponse, without_nulls};
pub(crate) use stream::in_batches;
