//! What the features share.

use std::sync::Arc;

use levee_shared::Redis;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{cache::Caches, db::Db, metrics::Metrics, outbox::Outbox, time::TimeZones, web::AuthConfig};

/// One for the process, in an `Arc`.
pub struct App {
    pub db: Db,
    pub redis: Redis,
    pub zones: TimeZones,
    pub caches: Caches,
    pub outbox: Outbox,
    pub metrics: Metrics,
    pub auth: Arc<AuthConfig>,
    /// Background tasks. Shutdown gives them a few seconds to end once `stopping` is cancelled.
    pub tasks: TaskTracker,
    /// Cancelled when the last request has been answered.
    pub stopping: CancellationToken,
}

impl App {
    /// Runs a task that may be dropped at any point, until the backend stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }
}
