//! Takes a node from one epoch to the next: keeps its list of members, and holds the roll call. No I/O.

use std::collections::BTreeSet;
use std::time::Instant;

use super::Position;
use super::legacy::LegacyWatch;
use super::node::NodeState;
use super::roll_call::{RollCall, Roster, Verdict};
use super::stream::Renewal;

#[derive(Default)]
pub(super) struct EpochTracker {
    /// `redis.roll_call`.
    holds_roll_calls: bool,
    /// The replication id at the last renewal, and when that was.
    last_renewal: Option<(String, Instant)>,
    roster: Roster,
    /// The log's head when `roster` was read.
    roster_head: Position,
    /// Everybody who may have appended a record that this node has not applied.
    known: BTreeSet<String>,
    phase: Phase,
}

#[derive(Default)]
enum Phase {
    /// The node has no entries from an earlier epoch.
    #[default]
    Cold,
    /// With the time of the last renewal in the old epoch.
    Calling(RollCall, Instant),
    Warm(RollCall),
}

impl EpochTracker {
    pub(super) fn new(holds_roll_calls: bool) -> Self {
        Self { holds_roll_calls, ..Self::default() }
    }

    pub(super) fn is_calling(&self) -> bool {
        matches!(self.phase, Phase::Calling(..))
    }

    pub(super) fn on_renewal(&mut self, node: &NodeState, renewal: &mut Renewal, legacy: &LegacyWatch) {
        if renewal.head.epoch != node.position().epoch {
            self.begin_epoch(node, renewal);
        }
        self.last_renewal = Some((renewal.replication_id.clone(), Instant::now()));
        if let Some(roster) = renewal.roster.take() {
            self.known.extend(roster.keys().cloned());
            (self.roster, self.roster_head) = (roster, renewal.head);
        }
        // A member that has gone is forgotten only once the node has applied all that it can have appended.
        if self.known.len() > self.roster.len() && node.position().covers(self.roster_head) {
            self.known = self.roster.keys().cloned().collect();
        }

        let verdict = match &mut self.phase {
            Phase::Cold => return,
            Phase::Calling(_, since) if legacy.has_seen_one_since(*since) => {
                Verdict::Cold("a process of release 0.1 is running")
            }
            Phase::Calling(call, _) => call.verdict(&self.roster, renewal.previous, renewal.now, Instant::now()),
            Phase::Warm(call) => call.objection(&self.roster, renewal.previous).map_or(Verdict::Warm, Verdict::Cold),
        };
        self.phase = match (verdict, std::mem::take(&mut self.phase)) {
            (Verdict::Cold(reason), _) => {
                log_cold_start(reason);
                node.drop_earlier_epochs();
                Phase::Cold
            }
            (Verdict::Warm, Phase::Calling(call, _)) => {
                tracing::info!("the roll call shows that no purge was missed: caches stay warm");
                node.end_roll_call();
                Phase::Warm(call)
            }
            (_, phase) => phase,
        };
    }

    fn begin_epoch(&mut self, node: &NodeState, renewal: &Renewal) {
        let (new_epoch, expected) = (renewal.head.epoch, std::mem::take(&mut self.known));
        let reason = match (&self.last_renewal, std::mem::take(&mut self.phase)) {
            (None, _) => return node.begin_cold_epoch(new_epoch),
            _ if !self.holds_roll_calls => "`redis.roll_call` is off",
            // Operators delete the log in order to empty the caches, as after restoring a database.
            (Some((replication_id, _)), _) if *replication_id == renewal.replication_id => "its keys were deleted",
            (_, Phase::Calling(..)) => "the previous roll call had not ended",
            (Some((_, last_renewal)), _) => {
                tracing::warn!(
                    "the purge log has a new epoch, as after a Redis restart or failover: holding a roll call"
                );
                let (applied, leased_at) = node.begin_roll_call(new_epoch);
                let call = RollCall { began: Instant::now(), new_epoch, applied, leased_at, expected };
                return self.phase = Phase::Calling(call, *last_renewal);
            }
        };
        log_cold_start(reason);
        node.begin_cold_epoch(new_epoch);
    }
}

fn log_cold_start(reason: &str) {
    tracing::warn!("the purge log has a new epoch, and caches start cold: {reason}");
}
