//! Builds a bloom filter from a list of ids that arrives in chunks.
//!
//! A filter is sized from the number of ids, which is known only at the end. Until then the ids' fingerprints are
//! spooled: first in memory, and in a temporary file once there are many.

use std::hash::BuildHasher;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::time::Instant;

use foldhash::quality::RandomState;
use tempfile::SpooledTempFile;

use super::bloom::Bloom;
use super::id_set::Filter;
use super::ids::{self, Ids};

/// Enough for 131,072 fingerprints. It is kept small because the allocator may retain the memory that a larger buffer
/// used while growing.
const SPOOL_MEMORY: usize = 1 << 20;
const MAX_LINE: usize = 4 * ids::MAX_LENGTH;
/// The false-positive rate of a very small filter varies widely, so a filter is sized for at least this many ids.
const MIN_CAPACITY: usize = 1000;
/// How many ids are inserted at once.
const BATCH: usize = 128;

#[derive(Debug, thiserror::Error)]
pub(super) enum ListError {
    #[error("line {0} is not UTF-8; save the list as UTF-8")]
    Encoding(u64),
    #[error("line {0} is longer than an id can be ({max} bytes); the list needs one id a line", max = ids::MAX_LENGTH)]
    LongLine(u64),
    #[error("line {0} is {1:?}, not an integer; the list needs one id a line and nothing else, or ids = \"text\"")]
    NotInteger(u64, String),
    #[error("line {0} is {1:?}, which holds a control character; the list needs one id a line and nothing else")]
    NotText(u64, String),
    #[error("the list has more than {0} ids; raise max_ids")]
    TooMany(u64),
    #[error("cannot keep the ids in the temporary folder: {0}; point TMPDIR at one that is writable")]
    Spool(#[from] io::Error),
}

pub(super) struct FilterBuilder {
    kind: Ids,
    max_ids: u64,
    hasher: RandomState,
    spool: BufWriter<SpooledTempFile>,
    count: u64,
    line: Vec<u8>,
    line_number: u64,
    after_carriage_return: bool,
}

impl FilterBuilder {
    pub(super) fn new(kind: Ids, max_ids: u64, hasher: RandomState) -> FilterBuilder {
        let spool = BufWriter::new(SpooledTempFile::new(SPOOL_MEMORY));
        FilterBuilder {
            kind,
            max_ids,
            hasher,
            spool,
            count: 0,
            line: Vec::new(),
            line_number: 1,
            after_carriage_return: false,
        }
    }

    /// Parses the next chunk of the list. A line ends with LF, CRLF or CR.
    pub(super) fn feed(&mut self, mut bytes: &[u8]) -> Result<(), ListError> {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            self.extend_line(&bytes[..end])?;
            if !(self.after_carriage_return && bytes[end] == b'\n' && self.line.is_empty()) {
                self.end_line()?;
            }
            self.after_carriage_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
        self.extend_line(bytes)
    }

    pub(super) fn into_filter(mut self, false_positive_rate: f64) -> Result<Filter, ListError> {
        self.end_line()?;
        let mut spool = self.spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        spool.rewind()?;
        let mut spool = BufReader::new(spool);
        let capacity = MIN_CAPACITY.max(self.count as usize);
        let mut bloom = Bloom::new(capacity, false_positive_rate);
        let mut batch = [[0; 8]; BATCH];
        for done in (0..self.count as usize).step_by(BATCH) {
            let batch = &mut batch[..BATCH.min(self.count as usize - done)];
            spool.read_exact(batch.as_flattened_mut())?;
            bloom.insert(batch.iter().copied().map(u64::from_ne_bytes));
        }
        Ok(Filter { bloom, ids: self.count, built: Instant::now() })
    }

    fn extend_line(&mut self, bytes: &[u8]) -> Result<(), ListError> {
        if self.line.len() + bytes.len() > MAX_LINE {
            return Err(ListError::LongLine(self.line_number));
        }
        self.line.extend_from_slice(bytes);
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), ListError> {
        let number = self.line_number;
        let text = ids::trim(str::from_utf8(&self.line).map_err(|_| ListError::Encoding(number))?);
        if !text.is_empty() {
            let excerpt = || text.chars().take(40).collect();
            let id = self.kind.canonical(text).ok_or_else(|| match self.kind {
                _ if text.len() > ids::MAX_LENGTH => ListError::LongLine(number),
                Ids::Integer => ListError::NotInteger(number, excerpt()),
                Ids::Text => ListError::NotText(number, excerpt()),
            })?;
            if self.count == self.max_ids {
                return Err(ListError::TooMany(self.max_ids));
            }
            self.spool.write_all(&self.hasher.hash_one(&*id).to_ne_bytes())?;
            self.count += 1;
        }
        self.line.clear();
        self.line_number += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(kind: Ids, bytes: &[u8], chunk_size: usize, hasher: &RandomState) -> Result<Filter, ListError> {
        let mut builder = FilterBuilder::new(kind, 100, hasher.clone());
        bytes.chunks(chunk_size).try_for_each(|chunk| builder.feed(chunk))?;
        builder.into_filter(0.001)
    }

    #[test]
    fn a_bad_list_is_refused_with_its_line() {
        let cases: [(Ids, &[u8], &str); 6] = [
            (Ids::Integer, b"1\r\n\r\n2,3\r\n", "line 3 is \"2,3\", not an integer"),
            (Ids::Integer, b"1\r1.5E+11", "line 2 is \"1.5E+11\", not an integer"),
            (Ids::Text, b"a\nb\tc\n", "line 2 is \"b\\tc\", which holds a control character"),
            (Ids::Text, b"\xff\xfea\0\n\0", "line 1 is not UTF-8"),
            (Ids::Text, &[b'a'; 5000], "line 1 is longer than an id can be"),
            (Ids::Integer, &b"1\n".repeat(101), "the list has more than 100 ids"),
        ];
        for (kind, bytes, expected) in cases {
            let error = read(kind, bytes, 1, &RandomState::default()).err().unwrap().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_filter_holds_all_of_a_long_list_and_little_else() {
        let hasher = RandomState::default();
        let mut builder = FilterBuilder::new(Ids::Integer, u64::MAX, hasher.clone());
        (0..100_000).for_each(|id| builder.feed(format!("{id}\n").as_bytes()).unwrap());
        let filter = builder.into_filter(0.001).unwrap();
        let holds = |id: &u32| filter.bloom.contains(hasher.hash_one(id.to_string().as_str()));
        assert_eq!((0..100_000).filter(holds).count(), 100_000);
        let false_positives = (100_000..200_000).filter(holds).count();
        assert!(false_positives < 200, "{false_positives}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_id_is_found_however_the_list_is_saved_and_split(
            lines in prop::collection::vec(("[ \t]{0,2}", any::<u64>(), " ?(\n|\r\n|\r){1,3}"), 0..40),
            bom in "\u{feff}?",
            ends_with_line_break: bool,
            chunk_size in 1..64usize,
        ) {
            let text = lines.iter().fold(bom, |text, (before, id, after)| format!("{text}{before}{id}{after}"));
            let text = if ends_with_line_break { &text } else { text.trim_end() };
            let hasher = RandomState::default();
            let filter = read(Ids::Integer, text.as_bytes(), chunk_size, &hasher).unwrap();
            prop_assert_eq!(filter.ids, lines.len() as u64);
            for (_, id, _) in lines {
                prop_assert!(filter.bloom.contains(hasher.hash_one(id.to_string().as_str())));
            }
        }
    }
}
