//! The log's two keys in Redis, and the commands on them. `epoch.lua` describes their layout.

use std::sync::LazyLock;
use std::time::Duration;

use redis::streams::StreamReadReply;
use redis::{RedisResult, Script, ScriptInvocation, Value};

use super::{Audience, LEASE, Position, Record};
use crate::Redis;

static APPEND: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("epoch.lua"), include_str!("append.lua"))));
static RENEW: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("epoch.lua"), include_str!("renew.lua"))));

/// How long others wait for a lease to expire. It is a little longer than its holder uses it, to allow for clock drift.
pub(super) const LEASE_WITH_MARGIN: Duration = LEASE.saturating_add(Duration::from_millis(20));
/// How long a read waits for a record.
pub(super) const BLOCK: Duration = Duration::from_millis(500);
const BATCH: usize = 1000;

#[derive(Clone)]
pub(super) struct Stream {
    records: String,
    state: String,
}

pub(super) struct Appended {
    pub head: Position,
    /// Every node with a lease has applied the log up to here.
    pub acknowledged: Position,
}

impl Stream {
    pub(super) fn new(redis: &Redis, audience: Audience) -> Self {
        let slot = match audience {
            Audience::Gateways => "{gateways}",
            Audience::Backends => "{backends}",
        };
        Self { records: redis.key(&format!("{slot}:log")), state: redis.key(&format!("{slot}:leases")) }
    }

    fn prepare(&self, script: &'static Script) -> ScriptInvocation<'static> {
        let mut call = script.key(&self.records);
        call.key(&self.state).arg(LEASE_WITH_MARGIN.as_micros() as u64);
        call
    }

    pub(super) async fn append(&self, redis: &Redis, parts: &[String]) -> RedisResult<Appended> {
        let mut call = self.prepare(&APPEND);
        call.arg(redis.config().log_length).arg(parts);
        let (epoch, head, acknowledged) = call.invoke_async(&mut redis.clone()).await?;
        Ok(Appended { head: Position { epoch, seq: head }, acknowledged: Position { epoch, seq: acknowledged } })
    }

    /// Renews the lease if `wants_lease`. Returns the log's head, and how many nodes hold a lease.
    pub(super) async fn renew(
        &self,
        redis: &mut Redis,
        lease_id: &str,
        wants_lease: bool,
        applied: Position,
    ) -> RedisResult<(Position, u64)> {
        let mut call = self.prepare(&RENEW);
        call.arg(lease_id).arg(wants_lease).arg(applied.epoch).arg(applied.seq);
        let (epoch, seq, nodes) = call.invoke_async(redis).await?;
        Ok((Position { epoch, seq }, nodes))
    }

    pub(super) async fn release(&self, redis: &mut Redis, lease_id: &str) -> RedisResult<()> {
        redis::cmd("HDEL").arg(&self.state).arg(lease_id).exec_async(redis).await
    }

    /// Waits up to [`BLOCK`] for the records after `applied`. Given a `lease_id`, it first acknowledges `applied`, in
    /// the same pipeline.
    pub(super) async fn read(
        &self,
        redis: &mut Redis,
        applied: Position,
        lease_id: Option<&str>,
    ) -> RedisResult<Vec<(Position, Option<Record>)>> {
        let mut pipeline = redis::pipe();
        if let Some(lease_id) = lease_id {
            // `EVAL` and not `EVALSHA`, because a pipeline cannot pause to load a script that Redis does not have.
            pipeline.cmd("EVAL").arg(include_str!("acknowledge.lua")).arg(1).arg(&self.state);
            pipeline.arg(lease_id).arg(applied.epoch).arg(applied.seq).ignore();
        }
        pipeline.cmd("XREAD").arg("COUNT").arg(BATCH).arg("BLOCK").arg(BLOCK.as_millis() as u64);
        pipeline.arg("STREAMS").arg(&self.records).arg(format!("{}-{}", applied.epoch, applied.seq));
        let (reply,): (Option<StreamReadReply>,) = pipeline.query_async(redis).await?;
        let entries = reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids);
        let records = entries.filter_map(|entry| {
            let (epoch, seq) = entry.id.split_once('-')?;
            let record = match entry.map.get("record") {
                Some(Value::BulkString(part)) => Record::decode(part),
                _ => None,
            };
            Some((Position { epoch: epoch.parse().ok()?, seq: seq.parse().ok()? }, record))
        });
        Ok(records.collect())
    }
}
