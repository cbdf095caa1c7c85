//! Shares the nodes' reports through Redis.

use std::sync::LazyLock;
use std::time::Duration;

use levee_shared::Redis;
use redis::{RedisResult, Script};

use super::history::{self, History};
use super::report::Report;

const MAX_NODES: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(1);
/// A node that has not been heard for this long no longer counts as running.
const SILENCE: Duration = Duration::from_secs(6);

static PUBLISH: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("publish.lua")));
static MEMBERS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("read_reports.lua")));

/// What is known of one node.
pub(crate) struct Member {
    pub report: Report,
    pub history: History,
    /// The time since the report was made.
    pub age: Duration,
}

impl Member {
    pub(crate) fn is_running(&self) -> bool {
        !self.report.has_left && self.age < SILENCE
    }

    /// How far its clock is behind one that now says this.
    pub(crate) fn behind_ms(&self, clock_ms: u64) -> i64 {
        clock_ms.wrapping_sub(self.age.as_millis() as u64).wrapping_sub(self.report.clock_ms).cast_signed()
    }
}

pub(super) struct Fleet {
    redis: Redis,
    keys: [String; 3],
}

impl Fleet {
    pub(super) fn new(redis: &Redis) -> Self {
        // The number is the format's version. The braces keep the three keys in one Cluster slot.
        let keys = ["heard", "reports", "histories"].map(|name| redis.key(&format!("{{dashboard}}:1:{name}")));
        // A connection of its own, so that a large fleet's reports never queue in front of a lease's renewal.
        Self { redis: redis.dedicated().with_timeout(TIMEOUT), keys }
    }

    pub(super) async fn publish(&self, own: &Member, with_history: bool) -> anyhow::Result<()> {
        let history = if with_history { postcard::to_stdvec(&own.history)? } else { Vec::new() };
        let mut call = PUBLISH.key(&self.keys[..]);
        call.arg(&own.report.id).arg(serde_json::to_vec(&own.report)?).arg(history);
        call.arg(history::SPAN_MS).arg(MAX_NODES);
        Ok(call.invoke_async(&mut self.redis.clone()).await?)
    }

    /// Every node that was heard within the history's span, but for those whose report this version cannot read.
    pub(super) async fn members(&self) -> RedisResult<Vec<Member>> {
        let found: Vec<(u64, Vec<u8>, Vec<u8>)> =
            MEMBERS.key(&self.keys[..]).invoke_async(&mut self.redis.clone()).await?;
        let members = found.into_iter().filter_map(|(age, report, history)| {
            Some(Member {
                report: serde_json::from_slice(&report).ok()?,
                history: postcard::from_bytes(&history).unwrap_or_default(),
                age: Duration::from_millis(age),
            })
        });
        Ok(members.collect())
    }
}
