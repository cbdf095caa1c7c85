//! The log's keys in Redis, and the commands on them. `epoch.lua` describes their layout.

use std::sync::LazyLock;
use std::time::Duration;

use redis::streams::StreamReadReply;
use redis::{RedisResult, Value};

use super::latency::Speed;
use super::roll_call::{Report, Roster};
use super::{Audience, LEASE, Position, Record};
use crate::{Redis, Script, ScriptInvocation};

static APPEND: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("epoch.lua"), include_str!("append.lua"))));
static RENEW: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("epoch.lua"), include_str!("renew.lua"))));
static LEAVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("leave.lua")));
static LEGACY: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("legacy.lua")));

/// How long others wait for a lease to expire. It is a little longer than its holder uses it, to allow for clock drift.
pub(super) const LEASE_WITH_MARGIN: Duration = LEASE.saturating_add(Duration::from_millis(20));
/// How long a read waits for a record.
pub(super) const BLOCK: Duration = Duration::from_millis(500);
const BATCH: usize = 1000;

#[derive(Clone)]
pub(super) struct Stream {
    records: String,
    state: String,
    members: String,
    reports: String,
}

pub(super) struct Appended {
    pub head: Position,
    /// Every node with a lease has applied the log up to here.
    pub acknowledged: Position,
    /// Redis's clock, in microseconds.
    pub now: u64,
}

/// What a member sends with a renewal.
pub(super) struct RenewalRequest {
    /// `None` for a member that only appends, and so wants no lease.
    pub speed: Option<Speed>,
    pub applied: Position,
    pub report: Option<Report>,
    pub roster_version: String,
}

pub(super) struct Renewal {
    pub head: Position,
    /// How many nodes hold a lease.
    pub nodes: u64,
    /// Redis's clock, in microseconds.
    pub now: u64,
    pub replication_id: String,
    pub has_lease: bool,
    /// What Redis itself still knew of the previous epoch.
    pub previous: Option<Report>,
    pub roster_version: String,
    /// `None` if the version is the one that was sent.
    pub roster: Option<Roster>,
}

impl Stream {
    pub(super) fn new(redis: &Redis, audience: Audience) -> Self {
        let slot = match audience {
            Audience::Gateways => "{gateways}",
            Audience::Backends => "{backends}",
        };
        let key = |name| redis.key(&format!("{slot}:{name}"));
        Self { records: key("log"), state: key("leases"), members: key("members"), reports: key("reports") }
    }

    fn prepare(&self, script: &'static Script, member: &str) -> ScriptInvocation<'static> {
        let mut call = script.key(&self.records);
        call.key(&self.state).key(&self.members).arg(LEASE_WITH_MARGIN.as_micros() as u64).arg(member);
        call
    }

    pub(super) async fn append(&self, redis: &Redis, member: &str, parts: &[String]) -> RedisResult<Appended> {
        let mut call = self.prepare(&APPEND, member);
        call.arg(redis.config().log_length).arg(parts);
        let (epoch, head, acknowledged, now) = call.invoke_async(&mut redis.clone()).await?;
        Ok(Appended { head: Position { epoch, seq: head }, acknowledged: Position { epoch, seq: acknowledged }, now })
    }

    pub(super) async fn renew(&self, redis: &Redis, member: &str, request: RenewalRequest) -> RedisResult<Renewal> {
        let RenewalRequest { speed, applied, report, roster_version: known_version } = request;
        let mut call = self.prepare(&RENEW, member);
        call.key(&self.reports).arg(speed.map_or("", Speed::name)).arg(applied.epoch).arg(applied.seq);
        call.arg(report.map(|report| report.to_string()).unwrap_or_default()).arg(&known_version);
        let (epoch, seq, nodes, now, replication_id, has_lease, previous, roster_version, roster) =
            call.invoke_async::<(_, _, _, _, _, _, String, String, Vec<(String, String)>)>(&mut redis.clone()).await?;
        let roster = (roster_version != known_version)
            .then(|| roster.into_iter().map(|(id, report)| (id, Report::parse(&report))).collect());
        let (head, previous) = (Position { epoch, seq }, Report::of_redis(epoch, &previous));
        Ok(Renewal { head, nodes, now, replication_id, has_lease, previous, roster_version, roster })
    }

    pub(super) async fn leave(&self, redis: &Redis, member: &str) -> RedisResult<()> {
        LEAVE.key(&self.state).key(&self.members).key(&self.reports).arg(member).invoke_async(&mut redis.clone()).await
    }

    pub(super) async fn has_legacy_lease(&self, redis: &Redis) -> RedisResult<bool> {
        LEGACY.key(&self.state).key(&self.members).invoke_async(&mut redis.clone()).await
    }

    /// Waits up to [`BLOCK`] for the records after `applied`. Given a `member`, it first acknowledges `applied`, in
    /// the same pipeline.
    pub(super) async fn read(
        &self,
        redis: &mut Redis,
        applied: Position,
        member: Option<&str>,
    ) -> RedisResult<Vec<(Position, Option<Record>)>> {
        let mut pipeline = redis::pipe();
        if let Some(member) = member {
            // `EVAL` and not `EVALSHA`, because a pipeline cannot pause to load a script that Redis does not have.
            pipeline.cmd("EVAL").arg(include_str!("acknowledge.lua")).arg(1).arg(&self.state);
            pipeline.arg(format!("lease:{member}")).arg(applied.epoch).arg(applied.seq).ignore();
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
