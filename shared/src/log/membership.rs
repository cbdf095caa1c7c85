//! A process's registration in one log, and the report that it makes when the epoch changes.

use parking_lot::Mutex;
use redis::RedisResult;

use super::latency::Speed;
use super::roll_call::Report;
use super::stream::{Appended, Renewal, RenewalRequest, Stream};
use super::{Audience, Position};
use crate::Redis;

pub(super) struct Membership {
    pub id: String,
    pub stream: Stream,
    /// A connection for renewals only, so that they never queue behind large cache entries.
    redis: Redis,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The report that this member would make if the present epoch ended now, so its `old_epoch` is the present one.
    /// `None` until the member has reached Redis.
    draft: Option<Report>,
    report: Option<Report>,
    roster_version: String,
}

impl Membership {
    pub(super) fn new(redis: &Redis, audience: Audience) -> Self {
        let id = format!("{:016x}", rand::random::<u64>());
        Self { id, stream: Stream::new(redis, audience), redis: redis.dedicated(), state: Mutex::default() }
    }

    /// Renews the registration and sends the report. With a `speed` it also asks for a lease.
    pub(super) async fn renew(&self, speed: Option<Speed>, applied: Position) -> RedisResult<Renewal> {
        self.record_seen(applied);
        let (epoch, request) = {
            let state = self.state.lock();
            let (report, roster_version) = (state.report, state.roster_version.clone());
            (state.epoch(), RenewalRequest { speed, applied, report, roster_version })
        };
        let renewal = self.stream.renew(&self.redis, &self.id, request).await?;
        let mut state = self.state.lock();
        state.on_reply(epoch, renewal.head, renewal.now);
        state.roster_version.clone_from(&renewal.roster_version);
        Ok(renewal)
    }

    /// Appending registers the member too, in case its renewals are failing.
    pub(super) async fn append(&self, redis: &Redis, parts: &[String]) -> RedisResult<Appended> {
        let epoch = self.state.lock().epoch();
        let appended = self.stream.append(redis, &self.id, parts).await?;
        self.state.lock().on_reply(epoch, appended.head, appended.now);
        Ok(appended)
    }

    pub(super) fn is_in(&self, epoch: u64) -> bool {
        self.state.lock().epoch() == Some(epoch)
    }

    /// Call this before telling anybody that a purge is done. It returns false if the record's epoch has ended, because
    /// the report on that epoch may have gone out without it.
    pub(super) fn try_acknowledge(&self, record: Position) -> bool {
        let mut state = self.state.lock();
        let Some(draft) = state.draft.as_mut().filter(|draft| draft.old_epoch == record.epoch) else { return false };
        draft.acknowledged = draft.acknowledged.max(record.seq);
        true
    }

    pub(super) fn record_seen(&self, record: Position) {
        let State { draft, report, .. } = &mut *self.state.lock();
        for report in [draft, report].into_iter().flatten().filter(|report| report.old_epoch == record.epoch) {
            report.seen = report.seen.max(record.seq);
        }
    }

    /// If Redis is unreachable, the registration and the lease expire by themselves.
    pub(super) async fn leave(&self) {
        let _ = self.stream.leave(&self.redis, &self.id).await;
    }
}

impl State {
    fn epoch(&self) -> Option<u64> {
        self.draft.map(|draft| draft.old_epoch)
    }

    /// `epoch` is the member's epoch when the command was sent. If that has changed since, the reply may be a late one
    /// from the old server, and must not switch the member back.
    fn on_reply(&mut self, epoch: Option<u64>, head: Position, now: u64) {
        if self.epoch() == epoch && epoch != Some(head.epoch) {
            let ended = self.draft.replace(Report { old_epoch: head.epoch, ..Report::default() });
            self.report = ended.map(|ended| Report { new_epoch: head.epoch, ..ended });
        }
        if let Some(draft) = self.draft.as_mut().filter(|draft| draft.old_epoch == head.epoch) {
            (draft.seen, draft.heard_at) = (draft.seen.max(head.seq), draft.heard_at.max(now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RedisConfig;

    #[test]
    fn nothing_of_an_epoch_is_acknowledged_once_it_has_been_reported_on() {
        let member = Membership::new(&Redis::new(&RedisConfig::from_url("127.0.0.1:1")).unwrap(), Audience::Gateways);
        let reply = |sent_in, epoch, seq| member.state.lock().on_reply(sent_in, Position { epoch, seq }, 50);
        reply(None, 1, 5);
        assert!(member.try_acknowledge(Position { epoch: 1, seq: 4 }));
        reply(Some(1), 2, 0);
        reply(Some(1), 1, 6);
        assert!(!member.try_acknowledge(Position { epoch: 1, seq: 6 }));
        let report = Report { new_epoch: 2, old_epoch: 1, acknowledged: 4, seen: 5, heard_at: 50 };
        assert_eq!(member.state.lock().report, Some(report));
    }
}
