//! The bytes of a file: a header, then a description in postcard's encoding, then the bodies.
//!
//! The header has the versions, a checksum of everything after that checksum, and the description's length.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::app::cache::entry::Stored;
use crate::app::cache::format;
use crate::app::http::slices::Slices;

/// A file that begins otherwise is a miss. Raise the 1 with any change to this layout, or to the size of a slice.
const VERSIONS: [u8; 8] = [b'l', b'e', b'v', b'e', b'e', 0, 1, format::VERSION];
/// Where the bytes that the checksum covers begin.
pub(super) const CHECKED_FROM: usize = VERSIONS.len() + blake3::OUT_LEN;
pub(super) const HEADER_SIZE: usize = CHECKED_FROM + size_of::<u32>();
const MAX_DESCRIPTION: usize = 16 << 20;

/// What a file holds.
#[derive(Clone)]
pub(super) enum Value {
    Stored(Stored),
    Slice(Bytes),
}

#[derive(Deserialize, Serialize)]
struct Description<'a> {
    key: &'a [u8],
    /// An entry without its bodies, as Redis would hold it, and when it is to be dropped. A slice has none.
    #[serde(borrow)]
    stored: Option<(&'a [u8], SystemTime)>,
    slices: Option<Arc<Slices>>,
    body_lengths: Vec<u32>,
}

/// A file's description, read back.
pub(super) struct Described {
    /// `None` for a slice. An entry's bodies are empty.
    pub stored: Option<Stored>,
    /// Where the bodies are in the file: the uncompressed one first.
    pub bodies: Vec<Range<u64>>,
    expiry: Option<SystemTime>,
}

impl Described {
    pub(super) fn has_expired(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry < SystemTime::now())
    }

    /// Where `part` of the first body is in the file.
    pub(super) fn place_of(&self, part: &Range<u64>) -> Option<Range<u64>> {
        let body = self.bodies.first().filter(|body| body.start + part.end <= body.end)?;
        Some(body.start + part.start..body.start + part.end)
    }
}

/// A file that is ready to be written.
pub(super) struct Record {
    description: Vec<u8>,
    bodies: Vec<Bytes>,
}

impl Value {
    /// Its estimated size in memory.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Stored(stored) => stored.size(),
            Self::Slice(bytes) => bytes.len(),
        }
    }
}

impl Record {
    pub(super) fn new(key: &[u8], value: &Value) -> Option<Self> {
        let (stored, slices, bodies) = match value {
            Value::Slice(bytes) => (None, None, vec![bytes.clone()]),
            Value::Stored(Stored::Entry(entry)) => {
                let bodies = entry.content.responses().map(|response| response.body.clone()).collect();
                let emptied = entry.with_bodies(std::iter::repeat(Bytes::new()));
                (Some(Stored::Entry(emptied.into())), entry.content.slices.clone(), bodies)
            }
            Value::Stored(index) => (Some(index.clone()), None, Vec::new()),
        };
        let now = Instant::now();
        let encoded = match stored.map(|stored| (stored.retention_left(now), stored)) {
            Some((ttl, stored)) => Some((format::encode(&stored, ttl, now)?, SystemTime::now().checked_add(ttl)?)),
            None => None,
        };
        let stored = encoded.as_ref().map(|(bytes, expiry)| (bytes.as_slice(), *expiry));
        let body_lengths = bodies.iter().map(|body| body.len() as u32).collect();
        let description = postcard::to_stdvec(&Description { key, stored, slices, body_lengths }).ok()?;
        (description.len() <= MAX_DESCRIPTION).then_some(Self { description, bodies })
    }

    pub(super) fn size(&self) -> u64 {
        (HEADER_SIZE + self.description.len() + self.bodies.iter().map(Bytes::len).sum::<usize>()) as u64
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let length = (self.description.len() as u32).to_le_bytes();
        let mut hasher = blake3::Hasher::new();
        self.bodies.iter().fold(hasher.update(&length).update(&self.description), |hasher, body| hasher.update(body));
        out.write_all(&[&VERSIONS[..], hasher.finalize().as_bytes(), &length, &self.description].concat())?;
        self.bodies.iter().try_for_each(|body| out.write_all(body))
    }
}

/// The checksum, and where the bodies begin. `None` for a file of another version.
pub(super) fn parse_header(start: &[u8]) -> Option<(blake3::Hash, usize)> {
    let (checksum, rest) = start.strip_prefix(&VERSIONS)?.split_first_chunk()?;
    let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
    (length <= MAX_DESCRIPTION).then_some((blake3::Hash::from_bytes(*checksum), HEADER_SIZE + length))
}

/// `start` has at least the header and the description of a file of `size` bytes. `None` if that is not a file for
/// `key`, or has expired.
pub(super) fn describe(start: &[u8], size: u64, key: &[u8]) -> Option<Described> {
    let (_, bodies_start) = parse_header(start)?;
    let description: Description<'_> = postcard::from_bytes(start.get(HEADER_SIZE..bodies_start)?).ok()?;
    let mut end = bodies_start as u64;
    let bodies = Vec::from_iter(description.body_lengths.iter().map(|&length| {
        end += u64::from(length);
        end - u64::from(length)..end
    }));
    let mut stored = match description.stored {
        _ if description.key != key || end != size => return None,
        Some((bytes, expiry)) => Some(format::decode_without_bodies(
            bytes,
            Some(expiry.duration_since(SystemTime::now()).ok()?),
            Instant::now(),
        )?),
        None => None,
    };
    let expected = match &mut stored {
        Some(Stored::Entry(entry)) => {
            Arc::get_mut(entry)?.content.slices = description.slices;
            entry.content.responses().count()
        }
        Some(Stored::VaryIndex(_)) => 0,
        None => 1,
    };
    (bodies.len() == expected).then_some(Described { stored, bodies, expiry: description.stored.map(|(_, at)| at) })
}

/// Writes an entry and reads it back. `damage` may change the bytes between, and then nothing may panic.
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) fn round_trip(stored: Stored, damage: impl FnOnce(&mut Vec<u8>)) -> Option<Stored> {
    let mut bytes = Vec::new();
    Record::new(b"key", &Value::Stored(stored))?.write(&mut bytes).ok()?;
    damage(&mut bytes);
    let Described { stored, bodies, .. } = describe(&bytes, bytes.len() as u64, b"key")?;
    let Some(Stored::Entry(entry)) = &stored else { return stored };
    let bodies = bodies.iter().map(|body| Bytes::copy_from_slice(&bytes[body.start as usize..body.end as usize]));
    Some(Stored::Entry(entry.with_bodies(bodies).into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::app::cache::Entry;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_entry_comes_back_whole_unless_it_is_cut_short_or_of_another_version(body: Vec<u8>, at: prop::sample::Index) {
            let entry = Entry::example(body, "a", Instant::now());
            let stored = || Stored::Entry(entry.clone());
            let Some(Stored::Entry(back)) = round_trip(stored(), |_| ()) else { panic!() };
            prop_assert_eq!(format!("{:?}", back.content), format!("{:?}", entry.content));
            prop_assert_eq!(back.stamp.position(), entry.stamp.position());
            prop_assert!(round_trip(stored(), |bytes| bytes.truncate(at.index(bytes.len()))).is_none());
            prop_assert!(round_trip(stored(), |bytes| bytes[at.index(VERSIONS.len())] ^= 1).is_none());
        }
    }
}
