//! How far a database's log has got, and how far it has been purged. No I/O.

use serde::{Deserialize, Serialize};

/// A place in a database's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    /// Identifies the log. Positions in two logs, as before and after a failover, cannot be compared.
    pub log: String,
    pub position: u64,
    /// Each table's [digest](super::Table::digest).
    pub tables: Vec<String>,
}

/// Everything up to this place is purged. It is stored in Redis as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// A random number, which changes whenever the follower cannot resume and so starts anew.
    pub generation: u32,
    pub place: Place,
}

/// The end of the log at some moment, which the checkpoint has to reach.
#[derive(Clone, Debug)]
pub(super) struct Target {
    pub head: Place,
    /// A generation whose checkpoint was beyond the end of the log. The log has been reset or restored since, so that
    /// checkpoint proves nothing.
    pub void_generation: Option<u32>,
}

impl Target {
    /// `known` is the checkpoint from before the database was asked for `head`.
    pub(super) fn new(head: Place, known: Option<&Checkpoint>) -> Self {
        let void = known.filter(|known| known.place.log == head.log && known.place.position > head.position);
        Self { void_generation: void.map(|void| void.generation), head }
    }

    /// Whether following on from `checkpoint` leads here.
    pub(super) fn is_reachable_from(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.place.log == self.head.log
            && self.void_generation != Some(checkpoint.generation)
            && self.head.tables.iter().all(|table| checkpoint.place.tables.contains(table))
    }

    pub(super) fn is_reached_by(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.place.position >= self.head.position && self.is_reachable_from(checkpoint)
    }
}

impl Checkpoint {
    /// Redis can go back in time, after a restart or a failover.
    pub(super) fn is_ahead_of(&self, other: &Self) -> bool {
        self.generation == other.generation && self.place.position > other.place.position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(log: &str, position: u64, tables: &[&str]) -> Place {
        Place { log: log.into(), position, tables: tables.iter().map(|&table| table.into()).collect() }
    }

    #[test]
    fn a_target_is_reached_only_in_its_own_log_and_with_all_its_tables() {
        let target = Target::new(place("a", 10, &["t"]), None);
        let reaches = |place| target.is_reached_by(&Checkpoint { generation: 1, place });
        assert!(reaches(place("a", 10, &["t", "u"])));
        assert!(
            !reaches(place("a", 9, &["t"])) && !reaches(place("b", 11, &["t"])) && !reaches(place("a", 11, &["u"]))
        );
    }

    #[test]
    fn a_checkpoint_from_before_a_reset_of_the_log_reaches_nothing() {
        let old = Checkpoint { generation: 1, place: place("a", 500, &[]) };
        let target = Target::new(place("a", 10, &[]), Some(&old));
        assert!(!target.is_reached_by(&old));
        assert!(target.is_reached_by(&Checkpoint { generation: 2, place: place("a", 10, &[]) }));
    }
}
