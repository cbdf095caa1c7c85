//! The records in the purge log, and the cache groups that they name.

use serde::{Deserialize, Serialize};

/// A set of entries that are purged together, identified by a hash of its name. A hash collision can only purge too
/// much, never too little.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group(u64);

impl Group {
    /// The group that every entry belongs to implicitly.
    pub const ALL: Self = Self(0);

    /// Add this to a record whose other groups release 0.1 does not give to its entries. Such a node would acknowledge
    /// the record and purge nothing. With this, it cannot decode the record, and so purges everything.
    #[doc(hidden)]
    pub const UNKNOWN_TO_0_1: Self = Self(1);

    /// The group of this name in every upstream.
    pub fn named(name: impl AsRef<[u8]>) -> Self {
        Self::hash(b'n', b"", name.as_ref())
    }

    pub fn of_upstream(upstream: impl AsRef<[u8]>, name: impl AsRef<[u8]>) -> Self {
        Self::hash(b'u', upstream.as_ref(), name.as_ref())
    }

    /// Every variant of one URL, under both schemes.
    pub fn url(host: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Self {
        Self::hash(b'l', host.as_ref(), target.as_ref())
    }

    /// Every URL of a host whose path is in `folder`, which ends in a slash.
    #[doc(hidden)]
    pub fn folder(host: impl AsRef<[u8]>, folder: impl AsRef<[u8]>) -> Self {
        Self::hash(b'f', host.as_ref(), folder.as_ref())
    }

    /// The entries that become wrong when this id is added to this guard, such as a cached "not found".
    pub fn guard_id(guard: impl AsRef<[u8]>, id: impl AsRef<[u8]>) -> Self {
        Self::hash(b'g', guard.as_ref(), id.as_ref())
    }

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub const fn to_bits(self) -> u64 {
        self.0
    }

    fn hash(kind: u8, scope: &[u8], name: &[u8]) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[kind]).update(&(scope.len() as u64).to_le_bytes()).update(scope).update(name);
        let mut bits = [0; 8];
        hasher.finalize_xof().fill(&mut bits);
        Self(u64::from_le_bytes(bits))
    }
}

/// One purge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Record {
    pub groups: Vec<Group>,
    /// New ids, each with the name of its guard. Adding an id also purges its `Group::guard_id`.
    pub added: Vec<(String, String)>,
}

/// A large record is split into parts of about this many bytes, so that limiting the log's length also limits its size.
const PART_SIZE: usize = 512;
/// Written only with [`Group::UNKNOWN_TO_0_1`]. A part of a later version cannot be decoded.
const VERSION: u8 = 2;
const GROUP_SIZE: usize = "18446744073709551615,".len();

impl Record {
    /// Among the [`added`](Self::added) ids, this one stands for any. No real id has a control character.
    #[doc(hidden)]
    pub const ANY_ID: &str = "\0";

    /// Makes a guard let every id through until it has reloaded, because ids were added that cannot be named.
    #[doc(hidden)]
    pub fn open_guard(&mut self, guard: &str) {
        self.added.push((guard.into(), Self::ANY_ID.into()));
        self.groups.push(Group::UNKNOWN_TO_0_1);
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.added.is_empty()
    }

    pub(super) fn purged(&self) -> impl Iterator<Item = Group> {
        self.groups.iter().copied().chain(self.added.iter().map(|(guard, id)| Group::guard_id(guard, id)))
    }

    /// The record as JSON, in one or more parts. Each part becomes one entry of the stream.
    pub fn encode(&self) -> Vec<String> {
        let part = |groups: &[Group], added: &[(String, String)]| {
            let mut part = serde_json::json!({ "groups": groups, "added": added });
            if groups.contains(&Group::UNKNOWN_TO_0_1) {
                part["version"] = VERSION.into();
            }
            part.to_string()
        };
        let longest = self.added.iter().map(|(guard, id)| guard.len() + id.len()).max().unwrap_or(0);
        let added =
            self.added.chunks((PART_SIZE / (longest + r#"["",""],"#.len())).max(1)).map(|added| part(&[], added));
        added.chain(self.groups.chunks(PART_SIZE / GROUP_SIZE).map(|groups| part(groups, &[]))).collect()
    }

    pub fn decode(part: &[u8]) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct Part {
            groups: Vec<Group>,
            added: Vec<(String, String)>,
            version: u8,
        }
        let Part { groups, added, version } = serde_json::from_slice(part).ok()?;
        (version <= VERSION).then_some(Self { groups, added })
    }
}

/// What a node learns from the log besides purges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Added {
        guard: String,
        id: String,
    },
    /// Records were missed, so any id may have been added.
    Gap,
}

/// Which log to use. Gateways and backends have separate logs, so that a write can purge the backends' caches before
/// the gateways refill from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Gateways,
    Backends,
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_parts_of_a_name_do_not_run_into_each_other() {
        let mut groups = vec![
            Group::ALL,
            Group::named("ab"),
            Group::of_upstream("", "ab"),
            Group::of_upstream("a", "b"),
            Group::url("a", "b"),
            Group::url("ab", ""),
            Group::guard_id("a", "b"),
            Group::folder("a", "b"),
        ];
        groups.sort();
        groups.dedup();
        assert_eq!(groups.len(), 8);
    }

    #[test]
    fn release_0_1_cannot_decode_a_record_that_it_could_not_apply() {
        // That release decodes a part as `Record` itself does with serde.
        let is_read_by_0_1 = |record: &Record| serde_json::from_str::<Record>(&record.encode()[0]).is_ok();
        let mut record = Record { groups: vec![Group::folder("a", "/")], added: Vec::new() };
        assert!(is_read_by_0_1(&record));
        record.groups.push(Group::UNKNOWN_TO_0_1);
        assert!(!is_read_by_0_1(&record));
        assert_eq!(Record::decode(record.encode()[0].as_bytes()), Some(record));
        assert_eq!(Record::decode(br#"{"groups":[],"version":3}"#), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_parts_of_a_record_add_up_to_it(
            groups in vec(any::<u64>().prop_map(Group), 0..100),
            added in vec(("[a-z]{1,8}", "\\PC{0,40}"), 0..40),
        ) {
            let record = Record { groups, added };
            let mut sum = Record::default();
            for part in record.encode() {
                prop_assert!(part.len() <= 2 * PART_SIZE);
                let part = Record::decode(part.as_bytes()).unwrap();
                sum.groups.extend(part.groups);
                sum.added.extend(part.added);
            }
            prop_assert_eq!(sum, record);
        }
    }
}
