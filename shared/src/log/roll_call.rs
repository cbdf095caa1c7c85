//! The roll call, which decides whether a node may keep its entries when Redis has begun a new epoch. No I/O.
//!
//! Redis may have lost purges, but the processes that made them have not. So each member reports how far the old epoch
//! had got, and a node that had applied that much has missed nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use super::stream::LEASE_WITH_MARGIN;
use super::{LEASE, Position};

/// How long a node waits for the members that it knew.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The registered members by id, each with its latest report.
pub(super) type Roster = BTreeMap<String, Option<Report>>;

/// What one member knows of the epoch that it has left.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Report {
    pub new_epoch: u64,
    pub old_epoch: u64,
    /// The last record whose purge this member reported to a caller as done.
    pub acknowledged: u64,
    /// The last record that it knows to exist. Its purge may or may not have been acknowledged.
    pub seen: u64,
    /// When it last heard from Redis, in microseconds by Redis's clock.
    pub heard_at: u64,
}

impl Report {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let [new_epoch, old_epoch, acknowledged, seen, heard_at] = numbers(text)?;
        Some(Self { new_epoch, old_epoch, acknowledged, seen, heard_at })
    }

    /// Reads the field `previous` of `epoch.lua`. Its time is when a lease last expired: no purge can have been
    /// acknowledged without a node whose lease did not. An old snapshot of Redis only makes the report say less.
    pub(super) fn of_redis(new_epoch: u64, previous: &str) -> Option<Self> {
        let [old_epoch, seen, heard_at] = numbers(previous)?;
        Some(Self { new_epoch, old_epoch, acknowledged: 0, seen, heard_at })
    }
}

/// Ignores further numbers, which a later release may add.
fn numbers<const N: usize>(text: &str) -> Option<[u64; N]> {
    text.split(':').take(N).map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { new_epoch, old_epoch, acknowledged, seen, heard_at } = self;
        write!(f, "{new_epoch}:{old_epoch}:{acknowledged}:{seen}:{heard_at}")
    }
}

/// One node's roll call.
pub(super) struct RollCall {
    pub began: Instant,
    pub new_epoch: u64,
    /// How far the node had applied the old epoch.
    pub applied: Position,
    /// When Redis granted the last lease that the node used there, by Redis's clock.
    pub leased_at: Option<u64>,
    /// The members that it knew there, and that have not reported yet.
    pub expected: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Undecided,
    Warm,
    /// With the reason, for the log.
    Cold(&'static str),
}

impl RollCall {
    /// `redis_now` is the time of the reply that brought `roster` and `previous`.
    pub(super) fn verdict(
        &mut self,
        roster: &Roster,
        previous: Option<Report>,
        redis_now: u64,
        now: Instant,
    ) -> Verdict {
        if let Some(objection) = self.objection(roster, previous) {
            return Verdict::Cold(objection);
        }
        // After one lease, every running member has met the new epoch, including those that this node never knew of.
        let is_old_enough = redis_now.saturating_sub(self.new_epoch) >= LEASE_WITH_MARGIN.as_micros() as u64;
        let has_reported =
            |id: &String| roster.get(id).copied().flatten().is_some_and(|it| it.new_epoch == self.new_epoch);
        self.expected.retain(|id| !has_reported(id));
        if is_old_enough && self.expected.is_empty() {
            Verdict::Warm
        } else if now.saturating_duration_since(self.began) > TIMEOUT {
            Verdict::Cold("a member has not reported")
        } else {
            Verdict::Undecided
        }
    }

    /// Why the entries cannot be kept, going by the reports so far. A report can also arrive after the verdict.
    pub(super) fn objection(&self, roster: &Roster, previous: Option<Report>) -> Option<&'static str> {
        // An epoch's number is the time at which it began. Redis names an earlier one if it has loaded an old snapshot.
        let previous = previous.filter(|previous| previous.old_epoch >= self.applied.epoch);
        let reports = roster.values().flatten().chain(&previous).filter(|report| report.new_epoch == self.new_epoch);
        reports.into_iter().find_map(|report| {
            if report.old_epoch != self.applied.epoch {
                Some("a member comes from another epoch")
            } else {
                self.may_have_missed_a_purge(report).then_some("this node has missed a purge")
            }
        })
    }

    fn may_have_missed_a_purge(&self, report: &Report) -> bool {
        // A purge is acknowledged without this node only after its lease has expired. If the member lost Redis at about
        // the same time as this node, then a record that only the member saw was still waiting, and will be retried.
        let half_a_lease = LEASE.as_micros() as u64 / 2;
        let lost_redis_together = self.leased_at.is_some_and(|leased_at| report.heard_at <= leased_at + half_a_lease);
        report.acknowledged > self.applied.seq || report.seen > self.applied.seq && !lost_redis_together
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECOND: u64 = 1_000_000;
    const OLD: u64 = 10 * SECOND;
    const LEASED_AT: u64 = 20 * SECOND;
    const NEW: u64 = 30 * SECOND;
    const LEVEL: Report = Report { new_epoch: NEW, old_epoch: OLD, acknowledged: 7, seen: 7, heard_at: LEASED_AT };

    /// The verdict of a node that has applied record 7 and knows member `a`, this long after the new epoch began.
    fn verdict(reports: &[(&str, Report)], previous: &str, millis: u64) -> Verdict {
        let (began, applied) = (Instant::now(), Position { epoch: OLD, seq: 7 });
        let mut call =
            RollCall { began, new_epoch: NEW, applied, leased_at: Some(LEASED_AT), expected: ["a".into()].into() };
        let roster = reports.iter().map(|&(id, report)| (id.to_owned(), Some(report))).collect();
        call.verdict(
            &roster,
            Report::of_redis(NEW, previous),
            NEW + 1000 * millis,
            began + Duration::from_millis(millis),
        )
    }

    fn is_cold(verdict: Verdict) -> bool {
        matches!(verdict, Verdict::Cold(_))
    }

    #[test]
    fn nothing_is_kept_until_the_epoch_is_a_lease_old() {
        assert_eq!(verdict(&[("a", LEVEL)], "", 900), Verdict::Undecided);
        assert_eq!(verdict(&[("a", LEVEL)], "", 1100), Verdict::Warm);
    }

    #[test]
    fn every_known_member_has_to_report_in_this_epoch_within_five_seconds() {
        for reports in [[("b", LEVEL)], [("a", Report { new_epoch: OLD, ..LEVEL })]] {
            assert_eq!(verdict(&reports, "", 4900), Verdict::Undecided);
            assert!(is_cold(verdict(&reports, "", 5100)));
        }
    }

    #[test]
    fn a_member_may_leave_once_it_has_reported() {
        let (began, applied) = (Instant::now(), Position { epoch: OLD, seq: 7 });
        let mut call = RollCall { began, new_epoch: NEW, applied, leased_at: None, expected: ["a".into()].into() };
        assert_eq!(call.verdict(&[("a".into(), Some(LEVEL))].into(), None, NEW, began), Verdict::Undecided);
        assert_eq!(call.verdict(&Roster::new(), None, NEW + 2 * SECOND, began), Verdict::Warm);
    }

    #[test]
    fn every_report_has_to_name_the_same_epoch() {
        for old_epoch in [OLD - 1, OLD + 1] {
            assert!(is_cold(verdict(&[("a", LEVEL), ("b", Report { old_epoch, ..LEVEL })], "", 1100)));
        }
    }

    #[test]
    fn no_report_may_have_acknowledged_more_than_the_node_applied() {
        assert!(is_cold(verdict(&[("a", LEVEL), ("b", Report { acknowledged: 8, ..LEVEL })], "", 1100)));
    }

    #[test]
    fn a_record_that_was_only_seen_counts_if_the_node_lost_redis_first() {
        let ahead = |heard_at| verdict(&[("a", Report { seen: 8, heard_at, ..LEVEL })], "", 1100);
        assert_eq!(ahead(LEASED_AT + SECOND / 5), Verdict::Warm);
        assert!(is_cold(ahead(LEASED_AT + SECOND * 4 / 5)));
    }

    #[test]
    fn what_redis_kept_counts_unless_it_is_from_an_earlier_epoch() {
        let with = |epoch, head| verdict(&[("a", LEVEL)], &format!("{epoch}:{head}:{}", LEASED_AT + 2 * SECOND), 1100);
        assert_eq!((with(OLD, 7), with(OLD - 1, 99)), (Verdict::Warm, Verdict::Warm));
        assert!(is_cold(with(OLD, 8)) && is_cold(with(OLD + 1, 0)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_report_round_trips_as_text([new_epoch, old_epoch, acknowledged, seen, heard_at] in any::<[u64; 5]>()) {
            let report = Report { new_epoch, old_epoch, acknowledged, seen, heard_at };
            prop_assert_eq!(Report::parse(&report.to_string()), Some(report));
            prop_assert_eq!(Report::parse(&format!("{report}:1")), Some(report));
        }
    }
}
