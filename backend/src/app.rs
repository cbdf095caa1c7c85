//! The connections and services that every feature is built from.

use std::sync::Arc;

use levee_shared::Redis;

use crate::{cache::Caches, db::Db, metrics::Metrics, outbox::Outbox, tasks::Tasks, time::TimeZones, web::AuthConfig};

/// Created once at start-up, and shared in an `Arc`.
pub(crate) struct App {
    pub db: Db,
    pub redis: Redis,
    pub zones: TimeZones,
    pub caches: Caches,
    pub outbox: Arc<Outbox>,
    pub metrics: Metrics,
    pub auth: Arc<AuthConfig>,
    pub tasks: Tasks,
}
