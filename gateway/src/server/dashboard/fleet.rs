//! Shares the nodes' reports through Redis.

use std::sync::LazyLock;
use std::time::Duration;

use levee_shared::{Redis, Script};
use redis::RedisResult;

use super::history::{self, History};
use super::report::NodeSnapshot;

const MAX_NODES: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(1);

static PUBLISH: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("publish.lua")));
static READ_REPORTS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("read_reports.lua")));

pub(super) struct ReportStore {
    redis: Redis,
    keys: [String; 3],
}

impl ReportStore {
    pub(super) fn new(redis: &Redis) -> Self {
        // The number is the format's version. The braces keep the three keys in one Cluster slot.
        let keys = ["heard", "reports", "histories"].map(|name| redis.key(&format!("{{dashboard}}:1:{name}")));
        // Use a dedicated connection, so that a large fleet's reports never delay a lease renewal.
        Self { redis: redis.dedicated().with_timeout(TIMEOUT), keys }
    }

    pub(super) async fn publish(&self, own: &NodeSnapshot, with_history: bool) -> anyhow::Result<()> {
        let history = if with_history { own.history.encode()? } else { Vec::new() };
        let mut call = PUBLISH.key(&self.keys[..]);
        call.arg(&own.report.id).arg(serde_json::to_vec(&own.report)?).arg(history);
        call.arg(history::SPAN_MS).arg(MAX_NODES);
        Ok(call.invoke_async(&mut self.redis.clone()).await?)
    }

    /// Every node that has reported within the history's span. Reports that this version cannot parse are skipped.
    pub(super) async fn read_all(&self) -> RedisResult<Vec<NodeSnapshot>> {
        let found: Vec<(u64, Vec<u8>, Vec<u8>)> =
            READ_REPORTS.key(&self.keys[..]).invoke_async(&mut self.redis.clone()).await?;
        let snapshots = found.into_iter().filter_map(|(age, report, history)| {
            Some(NodeSnapshot {
                report: serde_json::from_slice(&report).ok()?,
                history: History::decode(&history),
                age: Duration::from_millis(age),
            })
        });
        Ok(snapshots.collect())
    }
}
