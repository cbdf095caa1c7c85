//! Appends purges to the purge log, and retries a write's purge until Redis accepts it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::{Group, PurgeError, PurgeLog, Record, restart_on_panic};
use parking_lot::Mutex;

use crate::app::observe::Observer;

/// When more groups than this are waiting for a retry, everything is purged instead.
const MAX_GROUPS: usize = 10_000;
/// When this many guard ids are waiting, further ones are dropped. The guard's next rebuild picks them up.
const MAX_IDS: usize = 100_000;
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct Purger {
    log: PurgeLog,
    observer: Arc<Observer>,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    groups: HashSet<Group>,
    added: HashSet<(String, String)>,
    is_retrying: bool,
}

impl Purger {
    pub fn new(log: PurgeLog, observer: Arc<Observer>) -> Arc<Self> {
        Arc::new(Self { log, observer, pending: Mutex::default() })
    }

    /// Returns once no node serves what the record purges.
    pub(crate) async fn purge(&self, record: &Record) -> Result<(), PurgeError> {
        let began = Instant::now();
        let purged = self.log.purge(record).await;
        self.observer.purged(purged.is_ok(), began.elapsed());
        purged.map(drop)
    }

    /// Returns whether the purge was acknowledged. If it was not, it is retried in the background.
    pub(crate) async fn purge_or_retry(self: &Arc<Self>, record: Record) -> bool {
        let Err(error) = self.purge(&record).await else { return true };
        let mut pending = self.pending.lock();
        pending.add(record);
        if !std::mem::replace(&mut pending.is_retrying, true) {
            tracing::warn!(%error, "a write's purge failed, and is tried again until Redis takes it");
            let purger = self.clone();
            tokio::spawn(restart_on_panic("retrying purges", move || purger.clone().retry()));
        }
        false
    }

    pub(crate) fn has_pending(&self) -> bool {
        self.pending.lock().is_retrying
    }

    async fn retry(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RETRY_INTERVAL).await;
            let record = {
                let mut pending = self.pending.lock();
                let record =
                    Record { groups: pending.groups.drain().collect(), added: pending.added.drain().collect() };
                if record.is_empty() {
                    *pending = Pending::default();
                    return tracing::info!("the pending purges are done");
                }
                record
            };
            if self.log.purge(&record).await.is_err() {
                self.pending.lock().add(record);
            }
        }
    }
}

impl Pending {
    fn add(&mut self, record: Record) {
        self.groups.extend(record.groups);
        let room = MAX_IDS - self.added.len();
        if record.added.len() > room || self.groups.len() > MAX_GROUPS || self.groups.contains(&Group::ALL) {
            self.groups = HashSet::from([Group::ALL]);
        }
        self.added.extend(record.added.into_iter().take(room));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflowing_queue_purges_everything() {
        let mut pending = Pending::default();
        let record = |from: usize, to: usize| Record {
            groups: (from..to).map(|number| Group::named(number.to_string())).collect(),
            added: Vec::new(),
        };
        pending.add(record(0, MAX_GROUPS));
        assert_eq!(pending.groups.len(), MAX_GROUPS);
        pending.add(record(MAX_GROUPS, MAX_GROUPS + 1));
        pending.add(record(0, 5));
        assert_eq!(pending.groups, HashSet::from([Group::ALL]));
    }
}
