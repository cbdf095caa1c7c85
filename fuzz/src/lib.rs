//! The parsers that are fuzzed. Most checks are in their crate's `fuzzing` module, because they use private items.

use futures::FutureExt;
use levee::fuzzing::{entry, esi, exchange, purge, request, response};
use levee_shared::cdc::fuzzing::{pgoutput, statement};
use levee_shared::{Group, PurgeLog, Record, Stamp};

/// Returns `None` for an input that the parser refuses, and panics if the input breaks an invariant.
pub type Check = fn(&[u8]) -> Option<()>;

pub const PARSERS: [(&str, Check); 9] = [
    ("request", request),
    ("exchange", exchange),
    ("response", response),
    ("entry", entry),
    ("record", record),
    ("esi", esi),
    ("purge", purge),
    ("pgoutput", pgoutput),
    ("statement", statement),
];

/// Any record that decodes must invalidate the entries that it names, even after it is split into parts.
fn record(input: &[u8]) -> Option<()> {
    let record = Record::decode(input)?;
    let log = PurgeLog::in_memory(drop);
    let before = log.position();
    for part in record.encode() {
        let part = Record::decode(part.as_bytes()).expect("a part decodes");
        log.purge(&part).now_or_never().expect("a log in memory does not wait").expect("nor does it fail");
    }
    let added = record.added.iter().map(|(guard, id)| Group::guard_id(guard, id));
    assert!(record.groups.iter().copied().chain(added).all(|group| !log.is_valid(&Stamp::new(before), &[group])));
    Some(())
}

#[cfg(test)]
mod tests {
    /// A seed that its parser refuses would give the fuzzer no useful starting point.
    #[test]
    fn every_seed_passes_its_check() {
        for (name, check) in super::PARSERS {
            for seed in std::fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
                let path = seed.unwrap().path();
                assert!(check(&std::fs::read(&path).unwrap()).is_some(), "{} is refused", path.display());
            }
        }
    }
}
